"""Frames per second of the default training's fleet, beside that of commit d1f5d88.

    training_frames.py CHECKOUT_OF_D1F5D88

Each fleet acts at random, in a process of its own, with its checkout's defaults and then with one
server. Measurements are interleaved, so that a change in the machine's speed affects both alike.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import SEEDS, build_python_command, set_up_benchmark

from rover_dqn.config.resolution import resolve_config

INTERVAL_COUNT = 5
# It uses only the documented environment, which every release has.
WORKER = """
import json, sys, time, gymnasium, rover_dqn
arguments, seed = json.loads(sys.argv[1]), int(sys.argv[2])
env = gymnasium.make_vec("rover_dqn/Rover-v0", **arguments)
env.reset(seed=seed)
env.action_space.seed(seed)
for _ in sys.stdin:
    start_time, frame_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < 1:
        frame_count += len(env.step(env.action_space.sample())[1])
    print(frame_count / (time.perf_counter() - start_time), flush=True)
env.close()
"""
# The default training of commit d1f5d88, on two cores.
BASELINE_ARGUMENTS = {"num_envs": 32, "world": "varied", "faults": True, "arenas": 160} | {
    "image_size": (96, 40),
    "servers": 1,
}


def start_worker(checkout, arguments, seed):
    command = build_python_command("-P", "-c", WORKER, json.dumps(arguments), seed)
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, bufsize=1, **pipes)


def measure_frame_rate(worker):
    worker.stdin.write("\n")
    return float(worker.stdout.readline())


def main(baseline_checkout):
    set_up_benchmark()
    config, checkout = resolve_config({}), Path(__file__).parents[1]
    arguments = config.env_arguments | {"num_envs": config.num_envs}
    for seed in SEEDS:
        workers = [
            start_worker(Path(baseline_checkout).absolute(), BASELINE_ARGUMENTS, seed),
            start_worker(checkout, arguments, seed),
            start_worker(checkout, arguments | {"servers": 1}, seed),
        ]
        rates = [[*map(measure_frame_rate, workers)] for _ in range(1 + INTERVAL_COUNT)]
        baseline, ours, single = np.mean(rates[1:], axis=0)
        print(
            f"seed {seed}: baseline {baseline:.0f}, ours {ours:.0f} ({ours / baseline:.1f}x), "
            f"with one server {single:.0f} ({single / baseline:.1f}x)",
            flush=True,
        )
        for worker in workers:
            worker.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
