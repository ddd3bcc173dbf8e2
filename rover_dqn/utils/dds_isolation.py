"""Isolation of training and simulated driving from the user's ROS network."""

import os
import secrets
from importlib.util import find_spec
from pathlib import Path

from rover_dqn.errors import RoverError

PARENT_PID_VARIABLE = "ROVER_DQN_PARENT"
# Each of these can connect Fast DDS to another machine, or override the profile.
_DISCOVERY_VARIABLES = {
    *("ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY", "ROS_DISCOVERY_SERVER", "ROS_SUPER_CLIENT"),
    *("ROS2_EASY_MODE", "FASTDDS_ENVIRONMENT_FILE", "FASTDDS_BUILTIN_TRANSPORTS"),
}


def has_ros() -> bool:
    return find_spec("rclpy") is not None


def check_ros() -> None:
    """Raise RoverError if rclpy is not installed."""
    if not has_ros():
        raise RoverError(
            "rclpy is missing. Source ROS 2's setup.bash, or run `make env` and use .conda/bin."
        )


def generate_private_namespace() -> str:
    return f"/rover_dqn_{secrets.token_hex(4)}"


def build_loopback_environment(parent_pid: int | None = None) -> dict[str, str]:
    """Return the environment of a node that stays on loopback, whatever the shell exports.

    The node exits with the process `parent_pid`, which by default is this one.
    """
    profile_path = str(Path(__file__).with_name("loopback.xml"))
    inherited = {name: os.environ[name] for name in os.environ.keys() - _DISCOVERY_VARIABLES}
    return inherited | {
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        # LOCALHOST would add a transport to the profile's that listens on every interface.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "FASTRTPS_DEFAULT_PROFILES_FILE": profile_path,  # Fast DDS 2
        "FASTDDS_DEFAULT_PROFILES_FILE": profile_path,  # Fast DDS 3
        "SKIP_DEFAULT_XML_FILE": "1",  # Fast DDS would read a profile in the working directory.
        PARENT_PID_VARIABLE: str(parent_pid or os.getpid()),
    }
