"""Training and driving send no packet off the machine, whatever variables the shell exports."""

import shlex
import sys
from pathlib import Path

from rover_dqn.utils.dds_isolation import build_loopback_environment
from tests.support.network_namespace import run_in_network_namespace
from tests.support.processes import CLI_COMMAND

SCRIPT = """
{job} >&2; count_sent_packets
{control_node} >&2; count_sent_packets
"""
# A node without isolation, which shows that the script detects packets.
CONTROL_NODE = "import rclpy, time; rclpy.init(); node = rclpy.create_node('dds'); time.sleep(1)"


def test_training_and_driving_send_nothing_to_the_lan(tmp_path):
    train = [*CLI_COMMAND, "train", "--steps", "64", "--validation.episodes", "1"]
    train += ["--num-envs", "4", "--rover.arenas", "4", "--out", str(tmp_path)]
    train += ["--env", "rover", "--learner.estimator", "none"]
    drive = [*CLI_COMMAND, "drive", "--headless", "--seconds", "3"]
    script = SCRIPT.format(
        job=f"{shlex.join(train)} >&2; {shlex.join(drive)}",
        control_node=shlex.join([sys.executable, "-c", CONTROL_NODE]),
    )
    shell_variables = {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_STATIC_PEERS": "192.0.2.2",
        "ROS2_EASY_MODE": "192.0.2.2",
        "GZ_IP": "192.0.2.1",
    }
    output = run_in_network_namespace(script, shell_variables)
    job_packet_count, control_packet_count = map(int, output.split())
    assert job_packet_count == 0 < control_packet_count


def test_loopback_environment_covers_fast_dds_3(monkeypatch):
    monkeypatch.setenv("ROS2_EASY_MODE", "192.0.2.2")
    monkeypatch.setenv("FASTDDS_DEFAULT_PROFILES_FILE", "open.xml")
    environment = build_loopback_environment()
    assert "ROS2_EASY_MODE" not in environment
    assert "127.0.0.1" in Path(environment["FASTDDS_DEFAULT_PROFILES_FILE"]).read_text()
