"""The gRPC connection to a player or the editor, and the lifetime of a player's process."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rover_dqn import UNITY_ID
from rover_dqn.envs.banana.player import connect_to_trainer
from rover_dqn.envs.unity import schema
from rover_dqn.errors import RoverError
from tests.support.processes import (
    find_child_processes,
    have_processes_exited,
    start_process,
    wait_until,
)
from tests.support.unity_players import open_unity_env, write_player_script


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no libGL; exit 3", r"(?s)exited with status 3.*no libGL"),
        ("echo loading; sleep 987", r"(?s)sent no message for 1 s.*loading"),
    ],
)
def test_failing_player_raises_an_error_with_its_log(script, message, tmp_path):
    build = tmp_path / "player"
    build.write_text(f"#!/bin/sh\n{script}\n")
    build.chmod(0o755)
    with pytest.raises(RoverError, match=message):
        open_unity_env(build, timeout=1)
    assert not find_child_processes(psutil.Process(), "987")


def test_build_that_cannot_be_executed_raises_an_error(tmp_path):
    build = tmp_path / "player"
    with pytest.raises(RoverError, match="no such file"):
        open_unity_env(build)
    build.write_bytes(b"MZ")
    with pytest.raises(RoverError, match=r"chmod \+x"):
        open_unity_env(build)
    build.chmod(0o755)
    with pytest.raises(RoverError, match="complete Linux build"):
        open_unity_env(build)


def test_editor_connects_to_an_exclusively_bound_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(RoverError, match=f"Port {port} is in use"):
            open_unity_env(None, port=port)
    with ThreadPoolExecutor() as pool:
        env_future = pool.submit(open_unity_env, None, 4, port=port)
        command = [write_player_script(tmp_path / "player", "1.5.0"), "--mlagents-port", port]
        with start_process(command, tmp_path / "log") as editor:
            with env_future.result() as env:
                assert env.reset(seed=1)[0].shape == (1, 37)
            assert editor.wait(5) == 0


def send_masks(port, masks):
    """Act as an editor with branches (2, 3) and an agent for each of `masks`."""
    action_spec = {"discrete_size": 2, "branch_sizes": [2, 3]}
    brains = [schema.BrainParameters(name="B", action_spec=action_spec).SerializeToString()]
    observations = [{"shape": [1], "floats": {"values": [0]}}]
    agents = [
        {"id": index, "observations": observations, "action_mask": mask}
        for index, mask in enumerate(masks)
    ]
    with connect_to_trainer(port, "1.5.0") as exchange:
        wait_until(lambda: exchange({"initialization": {"version": "1.5.0"}}), 10)
        exchange({})
        behaviors = [{"name": "B", "agents": {"values": agents}}]
        exchange({"initialization": {"brains": brains}, "step": {"behaviors": behaviors}})


def receive_masks(masks):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with ThreadPoolExecutor() as pool:
        pool.submit(send_masks, port, masks)
        with open_unity_env(None, port=port, timeout=10) as env:
            return env.reset()[1]["action_mask"].tolist()


def test_action_masks_of_a_player_appear_in_info():
    masks = [[True, False, False, True, False], []]
    assert receive_masks(masks) == [[0, 0, 0, 1, 0, 1], [1] * 6]
    with pytest.raises(RoverError, match="action_mask has 2 entries, expected 5"):
        receive_masks([[True, False]])


@pytest.mark.parametrize("is_killed", [False, True])
def test_player_exits_with_a_parent_that_never_closes_it(is_killed, tmp_path):
    program = (
        f"import gymnasium, rover_dqn, sys; env = gymnasium.make({UNITY_ID!r}, build=sys.argv[1]); "
        "print('ready', flush=True); input()"
    )
    command = [sys.executable, "-c", program, write_player_script(tmp_path / "player", "API-4")]
    log_path = tmp_path / "log"
    with start_process(command, log_path, stdin=subprocess.PIPE) as parent:
        wait_until(lambda: "ready" in log_path.read_text())
        children = parent.children(recursive=True)
        if is_killed:
            parent.kill()
        parent.communicate(b"\n", 10)
        assert parent.returncode == (-9 if is_killed else 0)
    wait_until(lambda: have_processes_exited(children), 10)
