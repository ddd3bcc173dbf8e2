"""The default training's wall time, peak memory and success rate in the test rooms.

Usage: training.py [OUTPUT_DIRECTORY]
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import (
    SEEDS,
    build_cli_command,
    get_resident_bytes,
    run_evaluate_command,
    set_up_benchmark,
)

from rover_dqn.evaluation.metrics import format_summary

EPISODE_COUNT = 20  # One in each room.


def measure_training(run_directory, seed):
    """Run the default training. Return its seconds and its peak resident bytes."""
    start_time, peak_bytes = time.monotonic(), 0
    process = psutil.Popen(build_cli_command("train", "--seed", seed, "--out", run_directory))
    while process.poll() is None:
        peak_bytes = max(peak_bytes, get_resident_bytes(process))
        time.sleep(0.25)
    assert process.returncode == 0, f"The training exited with status {process.returncode}."
    return time.monotonic() - start_time, peak_bytes


def main(output_directory=None):
    set_up_benchmark()
    output_directory = Path(output_directory or tempfile.mkdtemp())
    for seed in SEEDS:
        run_directory = output_directory / f"seed_{seed}"
        seconds, peak_bytes = measure_training(run_directory, seed)
        print(f"seed {seed}: {seconds:.0f} s, peak {peak_bytes / 1e9:.2f} GB")
        summary = run_evaluate_command(run_directory, seed, EPISODE_COUNT, "--world", "rooms")
        print(f"seed {seed}, rooms: {format_summary(summary)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
