"""The time that each feature takes at small and large sizes, through Python, the CLI and ROS.

interfaces.py fleet    frames per second of environments, in-process and through the env node
interfaces.py run      start-up and exit of the commands, and saving and restoring a run
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import rclpy
from common import (
    SEEDS,
    format_durations,
    make_random_workload,
    measure_command,
    measure_seconds,
    set_up_benchmark,
)
from frames import measure_frame_rates, start_remote_env

from rover_dqn.config.resolution import resolve_config
from rover_dqn.training.run import Runner, train

# (rover count, image width, image height)
SIZES = [(1, 32, 24), (8, 32, 24), (128, 32, 24), (32, 160, 120), (1, 640, 480), (16, 640, 480)]
ARENA_SETTINGS = {"env": "rover", "rover.world": "arenas", "rover.arenas": 1, "rover.faults": False}
ENV_SETTINGS = {
    **{
        f"{count} at {width}x{height}": ARENA_SETTINGS
        | {"num_envs": count, "rover.image_size": f"[{width}, {height}]"}
        for count, width, height in SIZES
    },
    **{
        f"32 of {task_name}": {"env": task_name, "num_envs": 32}
        for task_name in ("CartPole-v1", "banana", "visual-banana")
    },
}


def run_env_benchmark():
    rclpy.init()
    for label, env_settings in ENV_SETTINGS.items():
        settings = env_settings | {"validation.episodes": 0}
        with (
            start_remote_env(settings) as remote_env,
            closing(resolve_config(settings).make_training_env()) as local_env,
        ):
            start_time = time.perf_counter()
            step_local_env = make_random_workload(local_env, SEEDS[0])
            startup_seconds = time.perf_counter() - start_time
            workloads = [step_local_env, make_random_workload(remote_env, SEEDS[0])]
            local_rate, remote_rate = measure_frame_rates(workloads, interval_count=4)
        print(
            f"{label}: start {startup_seconds:.1f} s, {local_rate:.0f} frames/s, "
            f"through ROS {remote_rate:.0f} ({remote_rate / local_rate:.0%})",
            flush=True,
        )


def measure_commands(task_name, run_directory):
    """Return the seconds of a training of one step, of its resumption, and of evaluations."""
    flags = ["--env", task_name, "--steps", 32, "--validation.episodes", 0]
    settings = {"env": task_name, "steps": 32, "validation.episodes": 0}
    evaluate_arguments = ["evaluate", "random", "--env", task_name, "--episodes"]
    return {
        "train, command": measure_command("train", *flags, "--out", run_directory),
        "train, Python": measure_seconds(train, **settings, out=f"{run_directory}-in-process"),
        "resume": measure_command("train", "--resume", "--steps", 64, "--out", run_directory),
        "evaluate 1": measure_command(*evaluate_arguments, 1),
        "evaluate 100": measure_command(*evaluate_arguments, 100),
    }


def measure_persistence(runner):
    """Return the seconds of each way to save or restore the run."""
    return {
        "checkpoint": measure_seconds(runner.state.save_checkpoint),
        "export": measure_seconds(runner.state.export_policy),
        "all artifacts": measure_seconds(runner.save_artifacts),
        "restore": measure_seconds(runner.state.restore),
    }


def fill_replay_buffers(agent):
    """Fill the learner's buffer with copies of one real step."""
    [steps] = agent.env_adapter.step(np.zeros(agent.task_spec.env_count, int))
    processed_steps = agent.preprocessor.process_steps(steps)
    for _ in range(10_000):
        agent.buffers["replay"].add(processed_steps)


def run_command_benchmark():
    output_directory = Path(tempfile.mkdtemp())
    print(f"--help: {measure_command('--help'):.2f} s")
    for task_name in ("CartPole-v1", "rover"):
        durations = measure_commands(task_name, output_directory / task_name)
        print(f"{task_name}, one step: {format_durations(durations)}", flush=True)

    config = resolve_config({"out": output_directory / "rover", "resume": True, "steps": 96})
    with closing(config.make_training_env()) as env:
        runner = Runner(config, env, None)
        runner.run_training()
        print(f"small replay buffer: {format_durations(measure_persistence(runner))}")
        fill_replay_buffers(runner.agent)
        print(f"full replay buffer: {format_durations(measure_persistence(runner))}")


if __name__ == "__main__":
    set_up_benchmark()
    {"fleet": run_env_benchmark, "run": run_command_benchmark}[sys.argv[1]]()
