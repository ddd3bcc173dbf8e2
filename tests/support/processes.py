"""Helpers that start, find and wait for processes."""

import contextlib
import subprocess
import sys
import time

import psutil

CLI_COMMAND = [sys.executable, "-m", "rover_dqn.cli"]


def run_cli(*arguments, **options):
    """Run `rover-dqn` to completion and capture its output. `options` go to subprocess.run."""
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def wait_until(condition, timeout_seconds=60, between_polls=lambda: time.sleep(0.05)):
    """Poll `condition`, and return its first true result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition still false after {timeout_seconds} s"
        between_polls()
    return result


@contextlib.contextmanager
def start_process(command, log_path, **options):
    """Run `command` in its own process group, as a shell does, with its output in `log_path`.

    On exit, print the log and kill the process if it is still running.
    """
    with log_path.open("w") as file:
        process = psutil.Popen(
            list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        print(log_path.read_text())
        if process.poll() is None:
            process.kill()
            process.wait()


def have_processes_exited(processes):
    def is_running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_running, processes))


def find_child_processes(process, substring):
    """Return the descendants of `process` whose command line contains `substring`."""
    matches = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if substring in " ".join(child.cmdline()):
                matches.append(child)
    return matches
