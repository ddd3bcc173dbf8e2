"""Gazebo stays on loopback, whatever the shell exports."""

import shlex
import subprocess
import sys

import pytest

from tests.support.network_namespace import run_in_network_namespace

PROGRAM = """
import subprocess, gymnasium, rover_dqn
env = gymnasium.make("rover_dqn/Rover-v0", arenas=1)
env.reset(seed=0)
subprocess.run(["ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp"], check=True)
env.close()
"""


def run_server_in_namespace(variables):
    """Return the addresses on which it listens, and its count of packets sent to the LAN."""
    command = shlex.join([sys.executable, "-c", PROGRAM])
    output = run_in_network_namespace(f"{command}; count_sent_packets", variables)
    *socket_lines, packet_count = output.splitlines()
    return {line.split()[4].rpartition(":")[0] for line in socket_lines}, int(packet_count)


def test_server_listens_and_sends_on_loopback_only():
    variables = {
        "GZ_IP": "192.0.2.1",
        "GZ_RELAY": "192.0.2.2",
        "GZ_TRANSPORT_IMPLEMENTATION": "zenoh",
        "GZ_DISCOVERY_MULTICAST_IP": "192.0.2.2",
    }
    addresses, packet_count = run_server_in_namespace(variables)
    assert packet_count == 0
    assert addresses == {"127.0.0.1", "0.0.0.0%lo"}


@pytest.mark.parametrize("is_root", [False, True], ids=["shadowing package", "root"])
def test_server_starts_from_any_working_directory(is_root, tmp_path):
    (tmp_path / "rover_dqn").mkdir()
    (tmp_path / "rover_dqn" / "__init__.py").write_text("raise ImportError")
    program = "import gymnasium; gymnasium.make('rover_dqn:rover_dqn/Rover-v0', arenas=1).reset()"
    command = [sys.executable, "-P", "-c", program]
    assert subprocess.run(command, cwd="/" if is_root else tmp_path, timeout=60).returncode == 0
