"""Training with Ray actors while actors, the learner or Ray itself fail."""

import json
import os
import signal
from importlib.util import find_spec
from ipaddress import ip_address

import pytest

from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from tests.support import toy_envs
from tests.support.processes import (
    CLI_COMMAND,
    find_child_processes,
    have_processes_exited,
    run_cli,
    start_process,
    wait_until,
)

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")

SETTINGS = {
    "env": "tests.support.toy_envs:Ledger-v0",
    "num_envs": 4,
    "learner": {
        "hidden": [8],
        "steps_per_update": 64,
        "warmup_steps": 200,
        "trace": 4,
        "burn_in": 2,
    },
    "checkpoint_seconds": 0.3,
    "validation": {"episodes": 0},
}


def start_training(run_directory, log_path, **overrides):
    config_path = run_directory.with_suffix(".yaml")
    config_path.write_text(json.dumps(SETTINGS | overrides))
    command = [*CLI_COMMAND, "train", "--config", config_path, "--out", run_directory]
    return start_process(command, log_path)


def read_checkpoint_step_count(run_directory):
    path = run_directory / "checkpoint.safetensors"
    return checkpoint.load_state(path)["agent"]["collector"]["steps"] if path.exists() else 0


def wait_for_progress(run_directory, step_count=1000):
    target_step_count = read_checkpoint_step_count(run_directory) + step_count
    wait_until(lambda: read_checkpoint_step_count(run_directory) > target_step_count, 90)


def assert_sockets_use_loopback(process):
    for socket in process.net_connections() if not have_processes_exited([process]) else ():
        address = ip_address(socket.laddr.ip)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, socket


def test_training_recovers_when_the_learner_and_the_actors_are_killed(tmp_path):
    run_directory, log_path = tmp_path / "run", tmp_path / "log"
    with start_training(run_directory, log_path, agent="agent57", actors=2) as training:
        wait_for_progress(run_directory)
        children = training.children(recursive=True)
        for process in (training, *children):
            assert_sockets_use_loopback(process)
        training.kill()
        wait_until(lambda: have_processes_exited(children), 30)

    resume_command = [*CLI_COMMAND, "train", "--resume", "--out", run_directory]
    with start_process(resume_command, log_path) as training:
        wait_for_progress(run_directory)
        for actor_process in find_child_processes(training, "ray::Actor"):
            actor_process.kill()
        wait_until(lambda: log_path.read_text().count("being replaced") == 2)
        wait_for_progress(run_directory, 3000)
        children = training.children(recursive=True)
        os.killpg(training.pid, signal.SIGHUP)
        training.wait(60)
        wait_until(lambda: have_processes_exited(children), 30)

    agent_state = checkpoint.load_state(run_directory / "checkpoint.safetensors")["agent"]
    step_count = agent_state["collector"]["steps"]
    assert Policy.load(run_directory).spec.steps == step_count
    assert 0 <= step_count / 64 - agent_state["learner"]["updates"] < 12
    replay_state = checkpoint.load_state(run_directory / "replay.safetensors")["replay"]
    assert toy_envs.verify_replay_transitions(replay_state) > 3000


def test_run_is_saved_when_the_raylet_is_killed(tmp_path):
    run_directory, log_path = tmp_path / "run", tmp_path / "log"
    with start_training(run_directory, log_path, actors=1) as training:
        wait_for_progress(run_directory)
        children = training.children(recursive=True)
        running_children = (child for child in children if not have_processes_exited([child]))
        [raylet] = [child for child in running_children if child.name() == "raylet"]
        raylet.kill()
        assert training.wait(60) == 1
        wait_until(lambda: have_processes_exited(children), 30)

    step_count = read_checkpoint_step_count(run_directory)
    assert Policy.load(run_directory).spec.steps == step_count
    assert checkpoint.load_state(run_directory / "replay.safetensors")["steps"] == step_count
    last_line = log_path.read_text().splitlines()[-1]
    assert "raylet" in last_line and "--resume" in last_line


def test_actor_start_failure_reports_its_cause_without_a_traceback(tmp_path):
    arguments = ["--env", "CartPole-v1", "--env-args", "{wheels: 3}", "--validation.episodes", 0]
    result = run_cli("train", *arguments, "--actors", 1, cwd=tmp_path)
    assert result.returncode == 1 and "An actor could not start" in result.stderr
    assert "wheels" in result.stderr and "Traceback" not in result.stderr
