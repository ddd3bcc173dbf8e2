"""Episodes and wall time until the built-in banana world is solved, and the final greedy return.

    banana.py state|compare|pixels|tune [SEED ...]

Each time is measured from the start of the command to its "Solved" line.
"""

import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

import sb3_banana
from common import (
    SEEDS,
    build_cli_command,
    build_python_command,
    run_evaluate_command,
    set_up_benchmark,
)

from rover_dqn.utils.dds_isolation import generate_private_namespace

BUILT_IN_FLAGS = ["--env-args", "{build: built-in}"]


def measure_time_to_solve(label, command):
    """Run `command` to its end. Return the seconds until its "Solved" line, or infinity."""
    start_time, episode_count, solved_seconds = time.monotonic(), math.inf, math.inf
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as trainer:
        for line in trainer.stderr:
            if match := re.match(r"Solved in (\d+)", line):
                episode_count, solved_seconds = int(match[1]), time.monotonic() - start_time
    assert trainer.returncode == 0, f"The trainer exited with status {trainer.returncode}."
    print(
        f"{label}: {episode_count} episodes at {solved_seconds:.1f} s; "
        f"ended at {time.monotonic() - start_time:.0f} s",
        flush=True,
    )
    return solved_seconds


def measure_default_training(task_name, seed):
    with tempfile.TemporaryDirectory() as run_directory:
        flags = ["--env", task_name, *BUILT_IN_FLAGS, "--seed", seed, "--out", run_directory]
        seconds = measure_time_to_solve(f"seed {seed}, ours", build_cli_command("train", *flags))
        summary = run_evaluate_command(run_directory, seed, 300, *BUILT_IN_FLAGS)
    print(f"  greedy: {summary['mean_return']:.2f}", flush=True)
    return seconds


def measure_short_training(seed, in_process):
    """Time the first 70,000 steps. Schedules depend on steps, so they equal the default run's."""
    with tempfile.TemporaryDirectory() as run_directory:
        arguments = ["train", "--env", "banana", *BUILT_IN_FLAGS, "--seed", seed]
        arguments += ["--out", run_directory, "--steps", 70_000, "--validation.episodes", 0]
        if not in_process:
            arguments += ["--namespace", generate_private_namespace()]
        mode = "in-process" if in_process else "through ROS"
        return measure_time_to_solve(f"seed {seed}, ours {mode}", build_cli_command(*arguments))


def measure_baseline(preset, seed):
    command = build_python_command(sb3_banana.__file__, preset, seed)
    return measure_time_to_solve(f"seed {seed}, Stable-Baselines3 {preset}", command)


MEASUREMENTS = {
    "state": [partial(measure_default_training, "banana"), partial(measure_baseline, "course")],
    "compare": [
        partial(measure_short_training, in_process=False),
        partial(measure_short_training, in_process=True),
        partial(measure_baseline, "like-ours-unstacked"),
    ],
    "pixels": [partial(measure_default_training, "visual-banana")],
    "tune": [partial(measure_baseline, preset) for preset in sb3_banana.PRESETS],
}


def main(mode, *seeds):
    set_up_benchmark()
    seeds = seeds or {"pixels": SEEDS, "tune": [100]}.get(mode, range(1, 6))
    seconds = [[measure(seed) for measure in MEASUREMENTS[mode]] for seed in seeds]
    medians = map(statistics.median, zip(*seconds, strict=True))
    print("Medians:", *(f"{median:.1f} s" for median in medians))


if __name__ == "__main__":
    main(*sys.argv[1:])
