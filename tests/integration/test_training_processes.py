"""The train, evaluate and drive commands, with real node processes."""

import json
import os
import pty
import re
import signal
import subprocess
import termios
import time
from pathlib import Path

import cv2
import pytest

from rover_dqn.utils.dds_isolation import generate_private_namespace
from tests.support.processes import (
    CLI_COMMAND,
    find_child_processes,
    have_processes_exited,
    run_cli,
    start_process,
    wait_until,
)
from tests.support.toy_envs import IMAGE_BANDIT_LEARNER_OPTIONS

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import CameraInfo

from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from rover_dqn.training.run import train

SMALL_ROVER_FLAGS = ["--num-envs", 4, "--rover.arenas", 4, "--validation.episodes", 0]
# For the tests of process lifetimes, to which the learner and the scenes make no difference.
MINIMAL_ROVER_FLAGS = [
    *(*SMALL_ROVER_FLAGS, "--env", "rover", "--world", "arenas", "--checkpoint-seconds", 0.5),
    *("--learner.range-finder", "[2, 2, 2, 2]", "--learner.hidden", "[4]"),
    *("--learner.batch-size", 8, "--learner.range-steps-per-update", 200),
]


def read_checkpoint_steps(run_directory):
    path = run_directory / "checkpoint.safetensors"
    return checkpoint.load_state(path)["agent"]["collector"]["steps"] if path.exists() else 0


def wait_for_steps(run_directory, step_count):
    target_step_count = read_checkpoint_steps(run_directory) + step_count
    wait_until(
        lambda: read_checkpoint_steps(run_directory) > target_step_count,
        between_polls=lambda: time.sleep(0.5),  # Each poll loads the checkpoint.
    )


def run_evaluate_command(*arguments):
    result = run_cli("evaluate", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.timeout(800)  # It needs 200 s of one core, and shares the cores with other tests.
def test_short_training_learns_to_drive(tmp_path):
    run_directory = tmp_path / "run é 1"
    reduced_flags = ["--steps", 14_000, "--rover.arenas", 32, "--validation.episodes", 8]
    # These make each step faster.
    reduced_flags += ["--env", "rover", "--world", "arenas", "--learner.estimator", "none"]
    reduced_flags += ["--learner.range-steps-per-update", 40]
    result = run_cli("train", *reduced_flags, "--seed", 7, "--out", run_directory)
    assert result.returncode == 0, result.stderr
    output = result.stderr
    assert "leaked" not in output
    assert "Rendering with Ogre" in output and "\r" not in output
    assert re.search(r"\d+%  \d\d:\d\d left, [\d,]+ steps, return", output)
    assert re.search(r"return \S+, success \d+%, [\d,]+ steps/s", output)
    assert (run_directory / "report.html").read_text().count("data:image/png") == 11

    trained = run_evaluate_command(
        run_directory / "policy.onnx", "--episodes", 32, "--video", tmp_path / "video.mp4"
    )
    random = run_evaluate_command("random", "--episodes", 8)
    assert trained["episodes"] == 32 and trained["clean_share"] >= 0.75 and trained["metres"] > 500
    assert random["clean_share"] <= 0.25 and random["contacts"] > 4

    video = cv2.VideoCapture(str(tmp_path / "video.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) > 300 and video.read()[1].std() > 10


def test_shipped_policy_drives_through_a_doorway(tmp_path):
    flags = ["--world", "dev-rooms", "--start=0.6,0.95,0.9", "--goal=-2.3,1.3", "--episodes", 1]
    summary = run_evaluate_command("shipped-goal", *flags, "--video", tmp_path / "a.mp4")
    assert summary["goal_share"] == 1 and summary["metres"] > 2


def test_drive_command_publishes_only_in_its_namespace(make_node, rclpy, tmp_path):
    user_node, received_commands, topics = make_node(), [], set()
    user_node.create_subscription(TwistStamped, "/cmd_vel", received_commands.append, 10)

    def poll_topics():
        rclpy.spin_once(user_node, timeout_sec=0.1)
        topics.update(
            topic
            for topic, _ in user_node.get_topic_names_and_types()
            if user_node.count_publishers(topic)
        )

    log_path, camera_infos = tmp_path / "log", []
    namespace = f"/rover_dqn_{os.getpid()}"
    user_node.create_subscription(
        CameraInfo, f"{namespace}/camera/camera_info", camera_infos.append, 1
    )
    command = [*CLI_COMMAND, "drive", "--headless", "--seconds", 10, "--namespace", namespace]
    with start_process(command, log_path) as drive:
        wait_until(lambda: drive.poll() is not None, 90, poll_topics)
    distance, contact_count = re.search(
        r"Drove ([\d.]+) m in 10 s, contacts: (\d+)", log_path.read_text()
    ).groups()
    assert drive.returncode == 0 and float(distance) > 2 and contact_count == "0"
    info = camera_infos[-1]
    assert (info.header.frame_id, info.distortion_model) == ("camera_optical_frame", "plumb_bob")
    assert list(info.d) == [0] * 5 and list(info.r) == [1, 0, 0, 0, 1, 0, 0, 0, 1]
    assert info.k[0] > 0 and list(info.p) == [*info.k[:3], 0, *info.k[3:6], 0, *info.k[6:], 0]
    assert not received_commands and any(topic.endswith("/cmd_vel") for topic in topics)
    assert {topic for topic in topics if not topic.startswith("/rover_dqn_")} <= {
        "/rosout",
        "/parameter_events",
    }


def test_concurrent_trainings_are_isolated_and_deterministic(tmp_path):
    def start_training(name):
        command = [
            *CLI_COMMAND,
            "train",
            *SMALL_ROVER_FLAGS,
            *("--steps", 240, "--learner.warmup-steps", 80),
            "--out",
            tmp_path / name,
        ]
        return start_process(command, tmp_path / f"{name}.log")

    with start_training("a") as first, start_training("b") as second:
        assert (first.wait(200), second.wait(200)) == (0, 0)
    assert (tmp_path / "a/policy.onnx").read_bytes() == (tmp_path / "b/policy.onnx").read_bytes()


def test_training_survives_simulator_crashes_saves_on_ctrl_c_and_resumes(
    make_node, rclpy, tmp_path
):
    run_directory, node, progress = tmp_path / "run", make_node(), []
    node.create_subscription(DiagnosticStatus, "progress", progress.append, 10)
    command = [
        *CLI_COMMAND,
        "train",
        *MINIMAL_ROVER_FLAGS,
        *("--out", run_directory, "--namespace", node.get_namespace()),
    ]
    with start_process(command, tmp_path / "log") as training:
        wait_until(lambda: progress, between_polls=lambda: rclpy.spin_once(node, timeout_sec=0.1))
        sockets = [socket for child in training.children() for socket in child.net_connections()]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        for killed_process in ("gazebo.backend.server", "Xvfb", None):
            wait_for_steps(run_directory, 440)
            for process in find_child_processes(training, killed_process) if killed_process else ():
                process.kill()
        children = training.children(recursive=True)
        assert not [topic for topic, _ in node.get_topic_names_and_types() if "cmd_vel" in topic]
        os.killpg(training.pid, signal.SIGINT)
        assert training.wait(30) == 130 and have_processes_exited(children)
    assert "Starting the simulator again. Gazebo stopped" in (tmp_path / "log").read_text()
    steps = read_checkpoint_steps(run_directory)
    assert steps >= int(progress[0].values[0].value) > 0
    assert (
        checkpoint.load_state(run_directory / "replay.safetensors")["steps"]
        == Policy.load(run_directory).spec.steps
        == steps
    )

    assert (
        run_cli("train", "--resume", "--out", run_directory, "--steps", steps + 40).returncode == 0
    )
    assert read_checkpoint_steps(run_directory) == steps + 40


@pytest.mark.parametrize("killed_process", ["rover_dqn.cli", "nodes.env", "nodes.trainer"])
def test_killed_process_leaves_checkpoint_and_no_processes_or_locks(killed_process, tmp_path):
    run_directory = tmp_path / "run"
    command = [*CLI_COMMAND, "train", *MINIMAL_ROVER_FLAGS, "--out", run_directory]
    with start_process(command, tmp_path / "log") as training:
        steps = wait_until(lambda: read_checkpoint_steps(run_directory))
        children = training.children(recursive=True)
        open_paths = [Path(file.path) for child in children for file in child.open_files()]
        [process] = find_child_processes(training, killed_process) or [training]
        process.kill()
        assert training.wait(30) != 0
        wait_until(lambda: have_processes_exited(children), 30)
    assert read_checkpoint_steps(run_directory) >= steps
    locks = [path for path in open_paths if path.match("/dev/shm/*_el") and "port" not in path.name]
    assert locks and not any(map(Path.exists, locks))
    assert (run_directory / "replay.safetensors").exists() or killed_process == "nodes.trainer"


def test_training_through_nodes_equals_training_in_process(tmp_path):
    settings = {
        "env": "tests.support.toy_envs:Quiz-v0",
        "agent": "agent57",  # It depends on the most fields of a step.
        "steps": 400,
        "learner": IMAGE_BANDIT_LEARNER_OPTIONS,
    }
    (tmp_path / "c.yaml").write_text(json.dumps(settings))
    flags = ["--config", tmp_path / "c.yaml", "--namespace", generate_private_namespace()]
    result = run_cli("train", *flags, "--out", tmp_path / "nodes")
    assert result.returncode == 0, result.stderr
    in_process_directory = train(**settings, out=tmp_path / "in_process")
    assert (tmp_path / "nodes/policy.onnx").read_bytes() == (
        in_process_directory / "policy.onnx"
    ).read_bytes()


def test_training_shows_progress_bar_on_terminal(tmp_path):
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [*CLI_COMMAND, "train", "--env", "CartPole-v1", "--minutes", "0.05"]
    subprocess.run(command, stderr=terminal, cwd=tmp_path, check=True)
    assert re.search(
        r"\r *\d+% \|.+\| 00:0\d left, [\d,]+ steps, return", os.read(reader, 9999).decode()
    )
    assert len(list(tmp_path.glob("runs/CartPole-v1-*/policy.onnx"))) == 1


def test_training_continues_after_gui_is_closed(display, tmp_path):
    run_directory, env = tmp_path / "run", os.environ | {"DISPLAY": display}

    def find_gui_windows():
        search = ["xdotool", "search", "--onlyvisible", "--name", "Gazebo"]
        return subprocess.run(search, env=env, capture_output=True).stdout

    command = [*CLI_COMMAND, "train", "--gui", *MINIMAL_ROVER_FLAGS, "--out", run_directory]
    with start_process(command, tmp_path / "log", env=env) as training:
        wait_until(find_gui_windows, 120)
        for gui in find_child_processes(training, "gui.config"):
            gui.kill()
        wait_until(lambda: not find_gui_windows())
        wait_for_steps(run_directory, 400)
        training.terminate()
        training.wait(30)


def test_gui_is_rejected_without_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "DISPLAY is not set" in run_cli("train", "--gui").stderr
