"""The lifetime of the simulator's processes, and their failures."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from rover_dqn.errors import RoverError, SimulatorCrashError
from tests.support.processes import (
    find_child_processes,
    have_processes_exited,
    start_process,
    wait_until,
)
from tests.support.rover_envs import (
    FORWARD_ACTION,
    ROTATE_ACTION,
    ROVER_ID,
    find_server_processes,
    open_rover_env,
    requires_xvfb,
)


@pytest.mark.parametrize(
    ("signal_number", "expected_message"),
    [(signal.SIGSTOP, "no frames for 1 s"), (signal.SIGKILL, "Gazebo stopped")],
)
def test_step_raises_when_the_server_hangs_or_exits(signal_number, expected_message):
    with open_rover_env(1, timeout=1) as env:
        env.reset(seed=0)
        [server] = find_server_processes()
        server.send_signal(signal_number)
        with pytest.raises(RoverError, match=expected_message):
            env.step(np.zeros(1, int))
        assert have_processes_exited([server])


@requires_xvfb
def test_frames_are_unchanged_after_xvfb_is_killed():
    def collect_frames(kill_xvfb):
        other_displays = set(find_child_processes(psutil.Process(), "Xvfb"))
        with open_rover_env(2) as env:
            env.reset(seed=0)
            [xvfb] = set(find_child_processes(psutil.Process(), "Xvfb")) - other_displays
            if kill_xvfb:
                xvfb.kill()
            actions = np.array([FORWARD_ACTION, ROTATE_ACTION])
            return np.array([env.step(actions)[0]["image"] for _ in range(30)])

    assert (collect_frames(kill_xvfb=True) == collect_frames(kill_xvfb=False)).all()


def test_crash_during_restart_keeps_the_renderer_and_leaves_no_socket():
    def list_x11_sockets():
        return set(Path("/tmp/.X11-unix").glob("*"))

    initial_sockets = list_x11_sockets()
    with open_rover_env(1) as env, ThreadPoolExecutor() as executor:
        env.reset(seed=0)
        [old_server], expected_renderer = find_server_processes(), env.metadata["renderer"]
        assert list_x11_sockets() <= initial_sockets
        restart = executor.submit(env.reset, seed=1)
        [new_server] = wait_until(lambda: set(find_server_processes()) - {old_server})
        new_server.kill()
        with pytest.raises(SimulatorCrashError):
            restart.result()
        env.reset(seed=1)
        assert env.metadata["renderer"] == expected_renderer


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_children_and_temporary_files_are_removed_when_the_parent_exits(signal_number, tmp_path):
    program = f"""
import gymnasium, rover_dqn
env = gymnasium.make("{ROVER_ID}")
env.reset()
print("ready", flush=True)
while True:
    env.step({ROTATE_ACTION})
"""
    temporary_directory, log_path = tmp_path / "temporary é", tmp_path / "log"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": temporary_directory}
    with start_process([sys.executable, "-c", program], log_path, env=environment) as parent:
        wait_until(lambda: "ready" in log_path.read_text().split())
        children = parent.children(recursive=True)
        assert len(children) >= 2 and any(temporary_directory.iterdir())
        parent.send_signal(signal_number)
        wait_until(
            lambda: have_processes_exited(children) and not any(temporary_directory.iterdir()), 10
        )
