"""Complete training runs on toy environments: their files, resuming and failures."""

import csv
import json
import logging
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext
from threading import Event

import gymnasium
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.errors import RoverError, SimulatorCrashError
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.evaluation.metrics import summarize_episodes
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from rover_dqn.training.run import Runner, train
from rover_dqn.training.run_directory import RunDirectory
from rover_dqn.utils import serialization
from tests.support import toy_envs
from tests.support.paths import STORED
from tests.support.processes import CLI_COMMAND

SMALL_SETTINGS = {
    "env": "Lamp-v0",
    "num_envs": 4,
    "learner": {
        "warmup_steps": 40,
        "replay_size": 200,
        "batch_size": 8,
        "trace": 4,
        "burn_in": 2,
        "steps_per_update": 3,
        "epsilon_steps": 500,
        "hidden": [8],
        "convolutions": [[4, 4, 4], [4, 3, 1]],
    },
    "validation": {"episodes": 4, "first_steps": 100},
}


# Rainbow has the state of each of these, so they need no resume test of their own.
RAINBOW_COMPONENTS = {"double", "dueling", "prioritized", "multistep", "c51", "noisy"}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def load_flat_state(path):
    directory = RunDirectory(path)
    return serialization.flatten_tree(
        [
            checkpoint.load_state(directory.checkpoint)["agent"],
            checkpoint.load_state(directory.replay),
        ]
    )


@pytest.fixture
def run_directory(tmp_path):
    return train(**SMALL_SETTINGS, steps=400, out=tmp_path / "<b>run")


@pytest.mark.parametrize(
    ("env_class", "agent"),
    [
        (toy_envs.RestorableVectorEnv, None),
        *(
            (toy_envs.RestorableImageVectorEnv, agent)
            for agent in [None, *AGENT_PRESETS]
            if agent not in RAINBOW_COMPONENTS
        ),
    ],
)
def test_resumed_run_equals_uninterrupted_run(env_class, agent, tmp_path, monkeypatch):
    monkeypatch.setattr("rover_dqn.training.report.write_report", lambda *_: None)  # It is slow.
    initial_settings = SMALL_SETTINGS | {
        "agent": agent,
        "learner.padding": True,
        "learner.background": not agent,
    }

    def run_training(**settings):
        Runner(resolve_config(settings), env_class(), env_class()).run_training()

    run_training(**initial_settings, steps=440, out=tmp_path / "uninterrupted")
    run_training(**initial_settings, steps=228, out=tmp_path / "resumed")
    run_training(resume=True, steps=440, out=tmp_path / "resumed")
    np.testing.assert_equal(
        load_flat_state(tmp_path / "resumed"), load_flat_state(tmp_path / "uninterrupted")
    )


def test_run_directory_contains_best_policy_metrics_and_report(run_directory):
    with (run_directory / "metrics.csv").open() as file:
        scores = [
            float(row["validation_return"])
            for row in csv.DictReader(file)
            if row["validation_return"]
        ]
    assert len(scores) >= 2 and Policy.load(run_directory).spec.validation_score == max(scores)
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("validation_return")] == scores
    html = (run_directory / "report.html").read_text()
    assert "&lt;b&gt;run" in html and "<b>" not in html and "http" not in html
    assert html.count("data:image/png") == 3


def test_run_logs_each_line_once_with_a_root_handler(tmp_path, capsys, monkeypatch):
    class LoggingEnv(toy_envs.RestorableVectorEnv):
        def reset(self, **arguments):
            self.metadata = self.metadata | {"renderer": "Ogre"}
            logging.getLogger("rover_dqn.envs.gazebo.rover_env").info("Rendering with Ogre")
            return super().reset(**arguments)

    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    config = resolve_config(SMALL_SETTINGS | {"steps": 40, "out": tmp_path, "device": "cpu"})
    assert Runner(config, LoggingEnv(), LoggingEnv()).run_training()
    output = capsys.readouterr().err
    for text in ("Training on cpu", "Rendering with", "Validation at step 40", "Saved at step 40"):
        assert output.count(text) == 1, output


def test_validation_keeps_policy_when_later_snapshot_scores_lower(tmp_path):
    def run_training(reward, **settings):
        validation_env = gymnasium.make_vec("Forever-v0", 2, reward=reward)
        Runner(
            resolve_config(settings | {"out": tmp_path}),
            gymnasium.make_vec("Forever-v0", 2),
            validation_env,
        ).run_training()
        return Policy.load(tmp_path).spec.steps

    assert run_training(2, env="Forever-v0", steps=10) == 10
    assert run_training(1, resume=True, steps=20) == 10
    assert run_training(2, resume=True, steps=30) == 30


KILL_AFTER_VALIDATION_SCRIPT = """
import json, os, signal, sys, tests.support.toy_envs
from rover_dqn.config.resolution import resolve_config
from rover_dqn.training.run import train_in_process

def kill_after_validation(row):
    if "validation_return" in row:
        os.kill(os.getpid(), signal.SIGKILL)

train_in_process(resolve_config(json.loads(sys.argv[1])), publish=kill_after_validation)
"""


def test_report_describes_policy_file_after_kill_before_checkpoint(tmp_path):
    settings = json.dumps(SMALL_SETTINGS | {"minutes": 5, "out": str(tmp_path)})
    process = subprocess.run(
        [sys.executable, "-c", KILL_AFTER_VALIDATION_SCRIPT, settings], timeout=120
    )
    assert process.returncode == -signal.SIGKILL
    policy_steps, stop_event = Policy.load(tmp_path).spec.steps, Event()
    config = resolve_config({"resume": True, "out": tmp_path, "minutes": 1e-9})
    env, validation_env = (gymnasium.make_vec("Lamp-v0", 4) for _ in range(2))
    runner = Runner(config, env, validation_env, stop_event)
    # Stop at the first step, so that no newer policy replaces the stored one.
    runner.agent.step = stop_event.set
    runner.run_training()
    assert Policy.load(tmp_path).spec.steps == policy_steps
    assert f"the policy from step {policy_steps:,}." in (tmp_path / "report.html").read_text()


def test_newest_selects_latest_run_for_evaluate_and_init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_directory = train(**SMALL_SETTINGS, steps=100)
    newest_summary, explicit_summary = (
        run_evaluation(EvaluateConfig.parse_values({"policy": policy, "episodes": 4}))
        for policy in ("newest", str(run_directory))
    )
    assert newest_summary == explicit_summary
    assert resolve_config({"init": "newest"}).init == run_directory / "policy.onnx"


def test_existing_run_is_never_overwritten(run_directory):
    expected_files = read_files(run_directory)
    with pytest.raises(RoverError, match=r"already holds a run.*--resume"):
        train(**SMALL_SETTINGS, steps=100, out=run_directory)
    with pytest.raises(RoverError, match=r"keeps its settings, and 'learner.gamma' was 0.99"):
        train(resume=True, out=run_directory, learner={"gamma": 0.5})
    with (
        RunDirectory(run_directory).acquire_lock(resume=True),
        pytest.raises(RoverError, match="Another run"),
    ):
        train(resume=True, out=run_directory)
    assert read_files(run_directory) == expected_files


def test_moved_run_resumes_without_replay_file(run_directory, tmp_path):
    moved_directory = run_directory.rename(tmp_path / "moved")
    (moved_directory / "replay.safetensors").unlink()
    update_count = checkpoint.load_state(moved_directory / "checkpoint.safetensors")["agent"][
        "learner"
    ]["updates"]
    train(resume=True, steps=600, out=moved_directory)
    agent = checkpoint.load_state(moved_directory / "checkpoint.safetensors")["agent"]
    assert agent["collector"]["steps"] == 600 and agent["learner"]["updates"] > update_count


def test_stopped_run_saves_checkpoint_replay_and_policy(tmp_path):
    stop_event = Event()
    config = resolve_config(SMALL_SETTINGS | {"minutes": 5, "out": tmp_path, "validation": {}})
    env, validation_env = toy_envs.RestorableVectorEnv(), toy_envs.RestorableVectorEnv()
    assert not Runner(
        config, env, validation_env, stop_event, lambda _: stop_event.set()
    ).run_training()
    steps = checkpoint.load_state(tmp_path / "checkpoint.safetensors")["agent"]["collector"][
        "steps"
    ]
    assert steps == checkpoint.load_state(tmp_path / "replay.safetensors")["steps"] > 0
    assert Policy.load(tmp_path).spec.steps == steps


@pytest.mark.parametrize("agent", [None, "rainbow"])
def test_non_finite_weights_are_never_saved(agent, tmp_path):
    settings = SMALL_SETTINGS | {
        "env": "Forever-v0",
        "agent": agent,
        "env_args": {"reward": np.nan},
    }
    with pytest.raises(RoverError, match="no longer finite"):
        train(**settings, steps=90, out=tmp_path)
    arrays = serialization.flatten_tree(
        checkpoint.load_state(tmp_path / "checkpoint.safetensors")["agent"]["learner"]
    )[1]
    assert all(np.isfinite(array).all() for array in arrays.values())


def test_non_finite_loss_keeps_previous_policy_and_replay(tmp_path):
    train(**SMALL_SETTINGS | {"env": "Forever-v0"}, steps=90, out=tmp_path)
    paths = [tmp_path / "policy.onnx", tmp_path / "replay.safetensors"]
    expected_contents = [path.read_bytes() for path in paths]
    config = resolve_config({"resume": True, "minutes": 1, "out": tmp_path})
    with pytest.raises(RoverError, match="no longer finite"):
        Runner(config, gymnasium.make_vec("Forever-v0", 4, reward=np.inf), None).run_training()
    assert [path.read_bytes() for path in paths] == expected_contents


FULL_DISK_SCRIPT = r"""
mkdir disk; mount -t tmpfs -o size=8m tmpfs disk
"$@" --env tests.support.toy_envs:Lamp-v0 --config c.yaml \
    --minutes 60 --checkpoint-seconds 1 2>log &
until [ -e disk/config.yaml ]; do sleep 0.1; done
cat /dev/zero >disk/filler
wait $!; echo $?
cp -r disk full; rm full/filler
"""


def test_full_disk_keeps_last_checkpoint(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    (tmp_path / "c.yaml").write_text(json.dumps(SMALL_SETTINGS | {"validation": {"episodes": 0}}))
    command = [*unshare, "sh", "-c", FULL_DISK_SCRIPT, "sh", *CLI_COMMAND, "train", "--out", "disk"]
    assert subprocess.check_output(command, cwd=tmp_path, timeout=120) == b"1\n"
    output = (tmp_path / "log").read_text()
    assert "No space left" in output and "Traceback" not in output, output
    assert not list((tmp_path / "full").glob(".*"))
    train(resume=True, steps=10**5, minutes=0.001, out=tmp_path / "full")
    assert Policy.load(tmp_path / "full")


@pytest.mark.parametrize(("steps_until_crash", "completes"), [(150, True), (20, False)])
def test_simulator_restarts_unless_it_crashes_repeatedly(steps_until_crash, completes, tmp_path):
    class CrashingEnv(toy_envs.RestorableVectorEnv):
        def reset(self, **arguments):
            self.remaining_steps = steps_until_crash
            return super().reset(**arguments)

        def step(self, actions):
            if not self.remaining_steps:
                raise SimulatorCrashError("The simulator crashed.")
            self.remaining_steps -= 1
            return super().step(actions)

    config = resolve_config(
        SMALL_SETTINGS | {"steps": 4400, "out": tmp_path, "learner.steps_per_update": 99}
    )
    with nullcontext() if completes else pytest.raises(RoverError, match="5 restarts in a row"):
        Runner(config, CrashingEnv(), None).run_training()
    assert Policy.load(tmp_path).spec.steps == (4400 if completes else 6 * 20 * 4)


def test_pickle_in_checkpoint_file_is_not_executed(run_directory):
    marker = run_directory / "executed"
    (run_directory / "checkpoint.safetensors").write_bytes(f"cos\nmkdir\n(V{marker}\ntR.".encode())
    with pytest.raises(RoverError, match="damaged"):
        train(resume=True, steps=500, out=run_directory)
    assert not marker.exists()


@pytest.mark.parametrize(
    "name", ["format_1", "format_1_grey", "format_1_rainbow", "format_1_scores", "format_1_agent57"]
)
def test_stored_run_evaluates_and_resumes(name, tmp_path):
    run_directory = shutil.copytree(STORED / name, tmp_path / "run")
    policy = Policy.load(run_directory)
    episodes = evaluate_policy(policy, gymnasium.make_vec(policy.spec.env, 2), 4, seed=0)
    assert summarize_episodes(episodes)["mean_return"] == 10
    train(resume=True, steps=2100, out=run_directory)
    assert (
        checkpoint.load_state(run_directory / "checkpoint.safetensors")["metrics"][-1]["return"] > 8
    )
