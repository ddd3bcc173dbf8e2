"""Memory and speed of long-running processes: soak.py training [MINUTES] | deploy [FRAMES].

The machine's speed varies, so at the end the old process is also compared with a new one.
Shared pages are not counted, since the kernel can evict those of libraries at any time.
"""

import csv
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from common import SEEDS, build_cli_command, get_resident_bytes, set_up_benchmark
from deploy_harness import DeployNodeHarness, initialize_ros

from rover_dqn.config.resolution import resolve_config
from rover_dqn.envs.gazebo.robot import Robot

SEGMENT_COUNT = 4
TRAINING_INTERVAL_COUNT, INTERVAL_SECONDS, WARMUP_MINUTES = 48, 10, 2
DEPLOY_INTERVAL_COUNT, FRAMES_PER_INTERVAL = 200, 50


@contextmanager
def start_training(run_directory, minutes):
    """Yield the process of a default training, and wait for it to succeed."""
    flags = ["--seed", SEEDS[0], "--minutes", minutes, "--out", run_directory]
    with psutil.Popen(build_cli_command("train", *flags)) as process:
        yield process
    assert process.wait() == 0, f"The training exited with status {process.returncode}."


def read_progress(run_directory):
    """Return the seconds and the step counts of metrics.csv, shape (2, rows)."""
    with (run_directory / "metrics.csv").open() as file:
        rows = [(row["seconds"], row["steps"]) for row in csv.DictReader(file) if row["updates"]]
    return np.array(rows, float).reshape(-1, 2).T


def compute_median_step_rate(run_directory, start_seconds, end_seconds):
    """Return the median steps per second, which excludes the irregular pauses to build worlds."""
    seconds, step_counts = read_progress(run_directory)
    boundaries = np.arange(start_seconds, end_seconds, INTERVAL_SECONDS)
    return np.median(np.diff(np.interp(boundaries, seconds, step_counts))) / INTERVAL_SECONDS


def measure_concurrent_step_rates(run_directories):
    """Return steps per second, shape (intervals, runs), without intervals that built worlds."""
    samples = []
    for _ in range(TRAINING_INTERVAL_COUNT + 1):
        samples.append([read_progress(directory)[:, -1] for directory in run_directories])
        time.sleep(INTERVAL_SECONDS)
    seconds, step_counts = np.diff(samples, axis=0).transpose(2, 0, 1)
    uninterrupted_mask = (abs(seconds - INTERVAL_SECONDS) < INTERVAL_SECONDS / 2).all(axis=1)
    return step_counts[uninterrupted_mask] / seconds[uninterrupted_mask]


def run_training_soak(minutes=None):
    config, output_directory = resolve_config({}), Path(tempfile.mkdtemp())
    old_run, new_run = output_directory / "old", output_directory / "new"
    minutes = float(minutes or 10 * config.minutes)
    comparison_minutes = WARMUP_MINUTES + TRAINING_INTERVAL_COUNT * INTERVAL_SECONDS / 60
    samples = []  # (seconds, step count, private bytes)
    with start_training(old_run, minutes + comparison_minutes) as process:
        while not samples or samples[-1][0] < 60 * minutes:
            time.sleep(5)
            assert process.poll() is None, f"The training exited with status {process.returncode}."
            if (old_run / "config.yaml").exists() and (progress := read_progress(old_run)).size:
                private_bytes = get_resident_bytes(process, include_shared=False)
                samples.append((*progress[:, -1], private_bytes))
        with start_training(new_run, comparison_minutes):
            time.sleep(60 * WARMUP_MINUTES)
            rates = measure_concurrent_step_rates([old_run, new_run])
    full_buffer_samples = [sample for sample in samples if sample[1] > config.learner.replay_size]
    for segment in np.array_split(full_buffer_samples, SEGMENT_COUNT):
        seconds, step_counts, private_bytes = segment.T
        print(
            f"minutes {seconds[0] / 60:.0f} to {seconds[-1] / 60:.0f}, "
            f"step {step_counts[-1]:,.0f}: {np.median(private_bytes) / 1e9:.3f} GB, "
            f"{compute_median_step_rate(old_run, seconds[0], seconds[-1]):.0f} steps/s"
        )
    lower_quartile, median, upper_quartile = np.percentile(rates[:, 0] / rates[:, 1], [25, 50, 75])
    print(
        f"old over new, in {len(rates)} intervals: {median:.1%}, "
        f"quartiles {lower_quartile:.1%} and {upper_quartile:.1%}"
    )
    print(f"The runs are in {output_directory}")


def measure_frame_rate(harness, images, frame_count):
    """Send `frame_count` of `images` to the node of `harness`. Return the frames per second."""
    start_time = time.perf_counter()
    for _ in range(frame_count):
        harness.step(next(images), np.zeros(3), np.zeros(2))
    return frame_count / (time.perf_counter() - start_time)


def run_deploy_soak(frame_count=1_000_000):
    os.sched_setaffinity(0, {0})  # The core that a node is scheduled on changes its speed by 1/6.
    initialize_ros()
    harness_arguments, rng = (Robot(), (160, 120), {}), np.random.default_rng(SEEDS[0])
    images = cycle(rng.integers(0, 256, (64, 12, 16, 3), np.uint8).repeat(10, 1).repeat(10, 2))
    frames_per_segment = int(frame_count) // SEGMENT_COUNT
    with DeployNodeHarness(*harness_arguments) as old_harness:
        old_harness.start_episode(next(images), np.zeros(3))
        for segment_number in range(1, SEGMENT_COUNT + 1):
            measure_frame_rate(old_harness, images, frames_per_segment)
            megabytes = get_resident_bytes(old_harness.process, include_shared=False) / 1e6
            print(f"{segment_number * frames_per_segment:,}: {megabytes:.1f} MB", flush=True)
        with DeployNodeHarness(*harness_arguments) as new_harness:
            new_harness.start_episode(next(images), np.zeros(3))
            harnesses = (old_harness, new_harness)
            rates = [
                [measure_frame_rate(harness, images, FRAMES_PER_INTERVAL) for harness in harnesses]
                for _ in range(DEPLOY_INTERVAL_COUNT)
            ]
    old_rate, new_rate = np.median(rates, axis=0)
    print(f"interleaved: old {old_rate:.0f} frames/s, new {new_rate:.0f}")


if __name__ == "__main__":
    set_up_benchmark()
    {"training": run_training_soak, "deploy": run_deploy_soak}[sys.argv[1]](*sys.argv[2:])
