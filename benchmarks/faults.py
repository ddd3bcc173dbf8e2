"""Kills the trainer, the env node, Gazebo, Xvfb and a Unity player at random times.

    faults.py [KILLS_PER_PROCESS]

Checkpoints are written five times per second, and every second kill of the trainer waits for a
write. Every fourth kill of a simulator is repeated on its replacement, while that starts. The
player is ours, and serves the built-in banana world over Unity's protocol.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from banana_speed import write_player_script
from common import PLAIN_CONFIG, SEEDS, build_cli_command, set_up_benchmark

from rover_dqn.training.checkpoint import load_state

SHARED_FLAGS = [
    *("--validation.episodes", 0, "--checkpoint-seconds", 0.2, "--minutes", 60),
    *("--learner.replay-size", 5000, "--learner.warmup-steps", 200),
]
ROVER_FLAGS = ["--config", PLAIN_CONFIG, "--num-envs", 4, "--rover.arenas", 4]
BANANA_FLAGS = ["--env", "banana", "--num-envs", 1]
# Each target is a substring of the command line of a process that the training starts.
TRAINER, ENV_NODE, GAZEBO, XVFB = "nodes.trainer", "nodes.env", "gazebo.backend.server", "Xvfb"
PLAYER = "banana.player"
LOG_PATH = Path("log")


def wait_until(condition, timeout_seconds=60, poll_seconds=0.05):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition is false after {timeout_seconds} s."
        time.sleep(poll_seconds)
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def list_temporary_files():
    """Return the paths that we, Xvfb, OpenMP or Fast DDS may have created in shared directories."""
    return {
        *Path("/dev/shm").iterdir(),
        *Path(tempfile.gettempdir()).glob("rover_dqn-*"),
        *Path("/tmp/.X11-unix").glob("X*"),
    }


class TrainingProcess:
    """A `rover-dqn train` command, resumed whenever a kill ends it."""

    def __init__(self, run_directory, flags):
        self._run_directory, self._descendants = run_directory, set()
        self._checkpoint_path = run_directory / "checkpoint.safetensors"
        self._start_command(*flags, *SHARED_FLAGS)

    def kill_target(self, target, kill_index):
        """Kill `target` for the `kill_index`-th time, and wait until the training progresses.

        Return the checkpoint's age in seconds at the kill.
        """
        [process, *_] = self._find_processes(target)
        if target == TRAINER and kill_index % 2:  # A write in progress has a hidden file.
            wait_until(lambda: any(self._run_directory.glob(".*")), poll_seconds=0)
        process.kill()
        checkpoint_age_seconds = time.time() - self._checkpoint_path.stat().st_mtime
        if target in (TRAINER, ENV_NODE):
            assert self._wait_for_exit(), f"The command exited with status 0 without {target}."
            self._start_command("--resume")
            return checkpoint_age_seconds
        if target == XVFB:  # Gazebo continues without it, and only a new Gazebo starts another.
            self._wait_for_progress()
            self._find_processes(GAZEBO)[0].kill()
        if kill_index % 4 == 0:
            replacements = wait_until(lambda: set(self._find_processes(target)) - {process})
            time.sleep(kill_index / 20)
            replacements.pop().kill()
        self._wait_for_progress()
        return checkpoint_age_seconds

    def close(self):
        with suppress(psutil.NoSuchProcess):
            self._process.terminate()
            self._wait_for_exit()

    def _start_command(self, *flags):
        command = build_cli_command("train", *flags, "--out", self._run_directory)
        with LOG_PATH.open("a") as log_file:
            self._process = psutil.Popen(command, stderr=log_file)
        self._wait_for_progress()

    def _find_processes(self, target):
        processes = []
        for process in self._process.children(recursive=True):
            with suppress(psutil.Error):
                if target in " ".join(process.cmdline()):
                    processes.append(process)
        return processes

    def _read_step_count(self):
        if not self._checkpoint_path.exists():
            return 0
        return load_state(self._checkpoint_path)["agent"]["collector"]["steps"]

    def _wait_for_progress(self):
        step_count = self._read_step_count() + 500
        wait_until(lambda: self._process.poll() is not None or self._read_step_count() > step_count)
        assert self._process.poll() is None, LOG_PATH.read_text()[-2000:]
        self._descendants |= set(self._process.children(recursive=True))

    def _wait_for_exit(self):
        """Wait for the command and all its descendants, and return its exit status."""
        exit_status = self._process.wait(60)
        wait_until(lambda: not any(map(is_alive, self._descendants)), 30)
        return exit_status


def main(kills_per_target=20):
    set_up_benchmark()
    os.chdir(tempfile.mkdtemp())
    write_player_script(Path("unity_envs/Banana_Linux/Banana.x86_64"), "API-4")
    rng, initial_files = np.random.default_rng(SEEDS[0]), list_temporary_files()
    kill_counts, max_age_seconds = Counter(), 0
    for name, flags, targets in [
        ("rover", ROVER_FLAGS, [TRAINER, ENV_NODE, GAZEBO, XVFB]),
        ("banana", BANANA_FLAGS, [PLAYER]),
    ]:
        training = TrainingProcess(Path(name), flags)
        try:
            for target in rng.permutation(targets * kills_per_target).tolist():
                time.sleep(rng.random())
                age_seconds = training.kill_target(target, kill_counts[target])
                kill_counts[target] += 1
                if target == TRAINER:
                    max_age_seconds = max(max_age_seconds, age_seconds)
        finally:
            training.close()
            print(dict(kill_counts), flush=True)
    print(f"maximum checkpoint age at a kill of the trainer: {max_age_seconds:.2f} s")
    print(f"leaked files: {sorted(map(str, list_temporary_files() - initial_files))}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
