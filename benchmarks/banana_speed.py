"""Steps per second of the built-in banana world, and of our gRPC client and the official one."""

import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np

from rover_dqn import BANANA_ID, UNITY_ID, VISUAL_BANANA_ID

OFFICIAL_PYTHON = Path(sys.prefix) / "official/bin/python"
# The official client listens on every interface, so it runs in a loopback-only network namespace.
NETWORK_NAMESPACE_PREFIX = [
    *("unshare", "--map-root-user", "--net"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
CLIENT_STEP_COUNT, REPETITION_COUNT = 900, 5


def measure_step_rate(env, step_count):
    """Return the environment steps per second, with the actions of official_client.py."""
    env.reset()
    actions = np.tile([[0], [0], [0], [2]], env.num_envs)
    env.step(actions[0])
    start_time = time.perf_counter()
    for step_index in range(step_count):
        env.step(actions[step_index % 4])
    return step_count * env.num_envs / (time.perf_counter() - start_time)


def measure_official_client(build_path):
    script_path = Path(__file__).with_name("official_client.py")
    command = [OFFICIAL_PYTHON, script_path, build_path, str(CLIENT_STEP_COUNT)]
    output = subprocess.check_output([*NETWORK_NAMESPACE_PREFIX, *command], text=True)
    return float(output.splitlines()[-1])


def measure_our_client(build_path):
    with closing(gymnasium.make_vec(UNITY_ID, 1, build=build_path)) as env:
        return measure_step_rate(env, CLIENT_STEP_COUNT)


def write_player_script(path, protocol, *flags):
    """Write an executable that starts our player in place of a Unity build. Return `path`."""
    command = [sys.executable, "-m", "rover_dqn.envs.banana.player", "--protocol", protocol, *flags]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
    return path


def compare_clients():
    with tempfile.TemporaryDirectory() as directory:
        api_4_build, current_build = (
            write_player_script(Path(directory, protocol), protocol, "--camera")
            for protocol in ("API-4", "1.5.0")
        )
        rates = [
            (
                measure_official_client(current_build),
                measure_our_client(current_build),
                measure_our_client(api_4_build),
            )
            for _ in range(REPETITION_COUNT)
        ]
    labels = ("Official client", "Ours on 1.5.0", "Ours on API-4")
    for label, samples in zip(labels, zip(*rates, strict=True), strict=True):
        print(f"{label}, with images: {statistics.median(samples):,.0f}")


def main():
    for env_id in (BANANA_ID, VISUAL_BANANA_ID):
        for env_count in (1, 4, 32, 1024):
            env = gymnasium.make_vec(env_id, env_count)
            rate = measure_step_rate(env, max(20_000 // env_count, 300))
            print(f"{env_id} x {env_count}: {rate:,.0f}", flush=True)
    compare_clients()


if __name__ == "__main__":
    main()
