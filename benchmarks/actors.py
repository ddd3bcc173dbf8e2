"""Actors on a private Ray cluster, with the rover's defaults and `--agent apex`.

actors.py speed    frames per second of one Gazebo actor, of two, and of two synthetic ones
actors.py kills    a training in which actors are killed ten times, and a check of its replay buffer
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event
from unittest.mock import patch

import numpy as np
import psutil
import torch
from common import (
    SEEDS,
    build_cli_command,
    make_random_workload,
    measure_rate,
    run_evaluate_command,
    set_up_benchmark,
    step_agent,
)

from rover_dqn.config.resolution import resolve_config
from rover_dqn.distributed.actor import Actor
from rover_dqn.distributed.cluster import connect_to_cluster
from rover_dqn.evaluation.metrics import format_summary
from rover_dqn.learning.agent import Agent
from rover_dqn.policy.frozen import Policy
from rover_dqn.tasks.registry import get_task
from rover_dqn.training.checkpoint import load_state
from rover_dqn.utils.allocator import tune_allocator

ENVS_PER_ACTOR = 32
INTERVAL_COUNT, INTERVAL_SECONDS, FLEET_INTERVAL_SECONDS = 3, 8, 3
KILL_COUNT, TRAINING_STEP_COUNT = 10, 60_000
NO_UPDATE_OPTIONS = {"steps_per_update": 1e12, "range_steps_per_update": 1e12}


class SyntheticActor(Actor):
    """Collects one real rollout fragment, and returns it for every request."""

    _fragment = None

    def collect_fragment(self, *arguments):
        if self._fragment is None:
            self._fragment = super().collect_fragment(*arguments)
            self.close()
        return self._fragment


def start_agent(exit_stack, make_env, options, actor_count, actor_type=Actor):
    """Return an agent that has received a fragment from each of its `actor_count` actors."""
    from rover_dqn.distributed import actor_pool  # Ray must be imported after it is configured.

    with patch.object(actor_pool, "Actor", actor_type):
        pool = actor_pool.ActorPool(make_env, actor_count, options, 1, Event())
    agent = Agent(exit_stack.enter_context(closing(pool)), options, device="cpu")
    while not agent.replay.state_dict()["written"].all():
        agent.step()
    return agent


def measure_collection_rate(agent):
    """Return frames per second, without the queued fragments. The actors are idle afterward."""
    for _ in range(3 * agent.task_spec.env_count // ENVS_PER_ACTOR):
        agent.step()
    rate = measure_rate(partial(step_agent, agent), INTERVAL_SECONDS)
    time.sleep(2)
    return rate


def run_speed_benchmark():
    tune_allocator()
    torch.set_num_threads(1)
    settings = {
        "env": "rover",
        "agent": "apex",
        "actors": 1,
        "rover.arenas": 32,
        "learner": NO_UPDATE_OPTIONS,
    }
    config = resolve_config(settings)
    make_env = partial(get_task("rover").make_env, ENVS_PER_ACTOR, config.training_env_arguments)
    with connect_to_cluster(None, 5), ExitStack() as exit_stack:
        agents = [
            start_agent(exit_stack, make_env, config.learner_options, actor_count, actor_type)
            for actor_count, actor_type in [(1, Actor), (2, Actor), (2, SyntheticActor)]
        ]
        step_fleet = make_random_workload(exit_stack.enter_context(closing(make_env())), SEEDS[0])
        for _ in range(INTERVAL_COUNT):
            one_actor_rate, two_actor_rate, synthetic_rate = map(measure_collection_rate, agents)
            fleet_rate = measure_rate(step_fleet, FLEET_INTERVAL_SECONDS)
            print(
                f"one actor {one_actor_rate:.0f}, two {two_actor_rate:.0f} "
                f"({two_actor_rate / one_actor_rate:.2f}x), synthetic {synthetic_rate:.0f} "
                f"({synthetic_rate / fleet_rate:.0f}x the {fleet_rate:.0f} of a fleet alone)",
                flush=True,
            )


def check_replay_buffer(run_directory):
    """Print the counts of stored transitions, of corrupt ones, and of sampleable partial ones."""
    buffer = load_state(run_directory / "replay.safetensors")["replay"]
    commands, columns = buffer["observations"]["commands"], buffer["columns"]
    written_mask = np.arange(1, len(commands))[:, None] < buffer["written"]
    transition_mask = written_mask & ~columns["first"][1:]
    # A row's command history must be its action's command, followed by the previous row's history.
    velocities = np.float32(Policy.load(run_directory).spec.drive.actions)
    latest_commands = velocities[columns["action"][1:], None]
    expected_commands = np.concatenate([latest_commands, commands[:-1, :, :-1]], axis=2)
    mismatch_mask = (commands[1:] != expected_commands).any(axis=(2, 3))
    sampleable_mask = buffer["weights"].reshape(len(commands), -1)[:-1] > 0
    print(
        f"{transition_mask.sum()} transitions, {(mismatch_mask & transition_mask).sum()} corrupt, "
        f"{(sampleable_mask & ~transition_mask).sum()} incomplete but sampleable"
    )


def run_kill_benchmark():
    run_directory, rng = Path(tempfile.mkdtemp()), np.random.default_rng(SEEDS[0])
    flags = ["--agent", "apex", "--actors", 2, "--rover.arenas", 32, "--validation.episodes", 0]
    flags += ["--steps", TRAINING_STEP_COUNT, "--seed", SEEDS[0], "--out", run_directory]
    training = psutil.Popen(build_cli_command("train", *flags))
    while training.poll() is None and not (run_directory / "config.yaml").exists():
        time.sleep(0.5)
    for _ in range(KILL_COUNT):
        time.sleep(rng.uniform(10, 20))
        descendants = training.children(recursive=True)
        actors = [process for process in descendants if process.name().startswith("ray::Actor")]
        min(actors, key=psutil.Process.create_time).kill()
    if training.wait():
        raise subprocess.CalledProcessError(training.returncode, training.args)
    check_replay_buffer(run_directory)
    print(format_summary(run_evaluate_command(run_directory, SEEDS[0], 100)))


if __name__ == "__main__":
    set_up_benchmark()
    {"speed": run_speed_benchmark, "kills": run_kill_benchmark}[sys.argv[1]]()
