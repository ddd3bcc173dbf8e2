"""Training and evaluation in the banana worlds, from the command line."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from rover_dqn import UNITY_ID
from rover_dqn.config.resolution import resolve_config
from rover_dqn.learning.export import write_policy_metadata
from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from rover_dqn.training.episode_returns import EpisodeReturns
from rover_dqn.training.run import train
from tests.support.paths import ROOT, STORED
from tests.support.processes import (
    CLI_COMMAND,
    find_child_processes,
    have_processes_exited,
    run_cli,
    start_process,
    wait_until,
)
from tests.support.unity_players import write_player_script

BUILT_IN_WORLD = "the built-in banana world"
BANANA_BUILD = Path("unity_envs/Banana_Linux/Banana.x86_64")
VISUAL_BANANA_BUILD = Path("unity_envs/VisualBanana_Linux/Banana.x86_64")


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unity_envs").mkdir()


def run_cli_checked(*arguments, **options):
    result = run_cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_default_settings_solve_the_built_in_world_and_report_its_name():
    arguments = ["--env", "banana", "--seed", 100, "--steps", 70_000, "--out", "run"]
    stderr = run_cli_checked("train", *arguments).stderr
    with Path("run/scores.csv").open() as file:
        rows = [list(map(float, row.values())) for row in csv.DictReader(file)]
    episodes, returns, mean_returns = np.array(rows).T
    assert mean_returns[-1] == pytest.approx(returns[-100:].mean())
    solved_message = f"Solved in {episodes[99:][mean_returns[99:] >= 13][0]:.0f} episodes"
    for text in (stderr, Path("run/report.html").read_text()):
        assert solved_message in text and BUILT_IN_WORLD in text
    assert Policy.load("run").spec.world == BUILT_IN_WORLD
    assert cv2.imread("run/scores.png").std() > 0
    summary = json.loads(run_cli_checked("evaluate", "run", "--json", "--video", "v.mp4").stdout)
    assert summary["world"] == BUILT_IN_WORLD and summary["mean_return"] > 13
    assert cv2.VideoCapture("v.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3 * 301


def test_commands_use_an_installed_build_and_report_its_removal():
    write_player_script(BANANA_BUILD, "1.5.0")
    world = f"{BUILT_IN_WORLD}, as a player on 1.5.0"
    flags = ["--steps", 620, "--num-envs", 2, "--validation.episodes", 1, "--out", "run"]
    training = run_cli_checked("train", "--env", "banana", "--learner.warmup-steps", 400, *flags)
    assert world in training.stderr
    assert Policy.load("run").spec.world == world and world in Path("run/report.html").read_text()
    assert len(Path("run/scores.csv").read_text().splitlines()) == 3
    assert world in run_cli_checked("evaluate", "run", "--episodes", 1).stdout

    BANANA_BUILD.unlink()
    BANANA_BUILD.parent.rmdir()
    assert "no such file" in run_cli("train", "--resume", "--out", "run").stderr
    evaluation = run_cli_checked("evaluate", "run", "--episodes", 1)
    assert world in evaluation.stderr and f"in {BUILT_IN_WORLD}\n" in evaluation.stdout


def test_training_and_validation_use_an_installed_build_with_a_camera():
    write_player_script(VISUAL_BANANA_BUILD, "API-4", "--camera")
    settings = {"validation.episodes": 1, "learner.warmup_steps": 200}
    run_directory = train(env="visual-banana", steps=310, num_envs=1, out="run", **settings)
    spec = Policy.load(run_directory).spec
    assert spec.world == f"{BUILT_IN_WORLD}, as a player on API-4"
    assert (
        spec.validation_score is not None and "Camera frames" in Path("run/report.html").read_text()
    )
    assert len(Path("run/scores.csv").read_text().splitlines()) == 2


def test_training_restarts_a_crashed_player(tmp_path):
    write_player_script(BANANA_BUILD, "API-4")
    arguments = ["--env", "banana", "--num-envs", 1, "--validation.episodes", 0, "--out", "run"]
    log_path = tmp_path / "log"
    with start_process([*CLI_COMMAND, "train", *arguments], log_path) as trainer:
        wait_until(lambda: "left," in log_path.read_text())
        assert not find_child_processes(trainer, "nodes.env")
        children = trainer.children(recursive=True)
        [player] = find_child_processes(trainer, "banana.player")
        player.kill()
        wait_until(lambda: set(find_child_processes(trainer, "banana.player")) - {player})
        trainer.terminate()
        assert trainer.wait(20) and "exited with status -9" in log_path.read_text()
    assert Policy.load("run").spec.steps > 0
    wait_until(lambda: have_processes_exited(children), 5)


def test_training_exits_on_sigint_while_waiting_for_the_editor(tmp_path):
    Path("unity_envs/editor.yaml").write_text(f"build: editor\nport: {20000 + os.getpid() % 9999}")
    log_path = tmp_path / "log"
    with start_process([*CLI_COMMAND, "train", "--env", "editor"], log_path) as trainer:
        wait_until(lambda: "Press Play" in log_path.read_text())
        trainer.send_signal(signal.SIGINT)
        assert trainer.wait(15) == 130


def test_evaluation_requests_a_window_and_real_time_with_gui():
    player = write_player_script(Path("player").absolute(), "API-4")
    write_player_script(BANANA_BUILD, "API-4").write_text(
        f'#!/bin/sh\necho "$@" >flags; exec {player} "$@" >log'
    )
    arguments = ["random", "--env", "banana", "--gui", "--env-args", "{max_episode_steps: 2}"]
    evaluation = run_cli_checked("evaluate", *arguments, env=os.environ | {"DISPLAY": ":987"})
    assert "over 3 episodes" in evaluation.stdout
    assert "-nographics" not in Path("flags").read_text() and "real time" in Path("log").read_text()


def test_evaluation_ignores_an_executable_named_in_the_policy_file():
    model_bytes = (STORED / "format_1/policy.onnx").read_bytes()
    build = str(write_player_script(Path("player").absolute(), "1.5.0"))
    changes = {"env": UNITY_ID, "env_args": {"build": build}}
    spec = Policy(model_bytes).spec.model_copy(update=changes)
    Path("policy.onnx").write_bytes(write_policy_metadata(model_bytes, spec))
    assert "'build' is missing" in run_cli("evaluate", "policy.onnx").stderr


def test_explicit_time_limit_replaces_the_default_step_limit():
    assert resolve_config({"env": "banana", "minutes": 9}).steps is None


def test_solving_episode_requires_a_full_window_and_counts_every_episode():
    assert EpisodeReturns.from_returns([20] * 99, 99).find_solving_episode(13) is None
    assert EpisodeReturns.from_returns([0] * 50 + [20] * 90, 140).find_solving_episode(13) == 115
    assert EpisodeReturns.from_returns([20] * 100, 400).find_solving_episode(13) == 400


def test_training_runs_in_process_and_saves_on_sigint_without_ros_or_gazebo(tmp_path):
    program = (
        "import sys; sys.modules.update(rclpy=None, gz=None); from rover_dqn import cli; cli.main()"
    )
    arguments = ["--env", "banana", "--out", "run", "--minutes", 5]
    log_path = tmp_path / "log"
    with start_process([sys.executable, "-c", program, "train", *arguments], log_path) as trainer:
        wait_until(lambda: "left," in log_path.read_text())
        trainer.send_signal(signal.SIGINT)
        assert trainer.wait(20) == 130
    replay_state = checkpoint.load_state(Path("run/replay.safetensors"))
    assert replay_state["steps"] == Policy.load("run").spec.steps


def test_dqn_example_learns_in_100_episodes():
    command = [sys.executable, ROOT / "examples/banana_dqn.py", "100"]
    stdout = subprocess.run(command, capture_output=True, text=True).stdout
    assert float(stdout.split()[-1]) > 1
