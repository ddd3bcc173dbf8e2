"""Shutdown signals, and child processes that exit with their parent even if it is killed."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from threading import Event

from rover_dqn.errors import RoverError
from rover_dqn.utils.shared_memory import remove_openmp_markers

SHUTDOWN_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SHUTDOWN_EVENT = Event()  # Set by a signal, only after `install_shutdown_handlers`.
LOG_TAIL_LINE_COUNT = 15
TERMINATION_TIMEOUT_SECONDS = 2
XVFB_START_TIMEOUT_SECONDS = 30
# `read` returns when the parent's end of the pipe closes, which the kernel does on any exit.
# This needs no signal handler and, unlike PR_SET_PDEATHSIG, is not tied to a thread.
_GUARD_SCRIPT = 'trap "" TERM; read _; kill -TERM 0; sleep 1; rm -rf "$0"; kill -KILL 0'


def install_shutdown_handlers(signals: Sequence[signal.Signals] = SHUTDOWN_SIGNALS) -> Event:
    """Make each of `signals` set SHUTDOWN_EVENT, and return that event."""
    for signal_number in signals:
        signal.signal(signal_number, lambda *_: SHUTDOWN_EVENT.set())
    return SHUTDOWN_EVENT


def build_python_path() -> str:
    """Return the PYTHONPATH with which a child process imports the same modules as this one."""
    return os.pathsep.join(map(os.path.abspath, sys.path))


class ProcessGroup:
    """Child processes that do not receive the terminal's Ctrl-C, and their temporary directory.

    `close()` terminates the processes and removes the directory. So does garbage collection of
    this object, or any exit of this process.
    """

    def __init__(self) -> None:
        self.temporary_directory = Path(tempfile.mkdtemp(prefix="rover_dqn-"))
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD_SCRIPT, self.temporary_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._members: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(
            self, _close_group, os.getpid(), self._guard, self._members, self.temporary_directory
        )

    def start_process(
        self,
        name: str,
        command: Sequence[str],
        env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        cwd: Path | None = None,
    ) -> subprocess.Popen[bytes]:
        """Start `command` in this group, with its output in the log file for `name`."""
        with self._get_log_path(name).open("wb") as log_file:
            process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                pass_fds=pass_fds,
                cwd=cwd,
                process_group=self._guard.pid,
            )
        self._members.append(process)
        return process

    def start_and_wait_until_ready(
        self,
        name: str,
        build_command: Callable[[str], list[str]],
        env: Mapping[str, str],
        timeout_seconds: float,
    ) -> str:
        """Start a server, and return the line that it writes to a pipe when it is ready.

        `build_command` receives the number of the file descriptor that the server must write to.
        """
        read_fd, write_fd = os.pipe()
        with os.fdopen(read_fd) as pipe:
            with os.fdopen(write_fd, "w"):
                self.start_process(name, build_command(str(write_fd)), env, [write_fd])
            line = pipe.readline().strip() if wait([read_fd], timeout_seconds) else ""
        if not line:
            raise RoverError(f"{name} did not start:\n{self.read_log_tail(name)}")
        return line

    def read_log_tail(self, name: str) -> str:
        """Return the last lines of output of the process that was started as `name`."""
        text = self._get_log_path(name).read_text(errors="replace")
        return "\n".join(text.splitlines()[-LOG_TAIL_LINE_COUNT:])

    def _get_log_path(self, name: str) -> Path:
        return self.temporary_directory / f"{name}.log"


def start_xvfb(group: ProcessGroup, screen: str = "64x64x24") -> str:
    """Start Xvfb with `screen` as WIDTHxHEIGHTxDEPTH, and return the value for DISPLAY.

    It gets a random display number and only an abstract socket. By default it would replace the
    socket file of a display that is mounted into a container, and leave a stale one when killed.
    """
    flags = [f":{1000 + secrets.randbelow(10**8)}", "-screen", "0", screen, "-noreset"]
    flags += ["-nolisten", "tcp", "-nolisten", "unix", "-listen", "local"]
    return ":" + group.start_and_wait_until_ready(
        "Xvfb",
        lambda ready_fd: ["Xvfb", "-displayfd", ready_fd, *flags],
        os.environ,
        XVFB_START_TIMEOUT_SECONDS,
    )


def _close_group(
    owner_pid: int,
    guard: subprocess.Popen[bytes],
    members: list[subprocess.Popen[bytes]],
    temporary_directory: Path,
) -> None:
    if os.getpid() != owner_pid:  # A fork of the owning process is exiting.
        return
    os.killpg(guard.pid, signal.SIGTERM)
    for member in members:
        with contextlib.suppress(subprocess.TimeoutExpired):
            member.wait(TERMINATION_TIMEOUT_SECONDS)
    os.killpg(guard.pid, signal.SIGKILL)
    for process in (*members, guard):
        process.communicate()
    shutil.rmtree(temporary_directory, ignore_errors=True)
    remove_openmp_markers()
