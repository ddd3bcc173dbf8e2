"""Gazebo's requirement checks, network isolation and GUI."""

import os
import secrets
import shutil
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from string import Template
from subprocess import Popen

from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend import bindings
from rover_dqn.errors import RoverError
from rover_dqn.utils.processes import ProcessGroup, build_python_path

# Above Linux's ephemeral ports, so that no client socket holds one.
DISCOVERY_PORTS = range(61000, 65535, 2)
# In a wider view, the rovers are too small to see.
MAX_GUI_HALF_EXTENT_METERS = 8
_HEADLESS_HINT = "To run without it, drive with --headless (headless:=true) or train without --gui."


def check_gazebo(gui_enabled: bool) -> None:
    """Raise RoverError if Gazebo's modules, or a requirement of its GUI, are missing."""
    bindings.find_module_names()
    if gui_enabled and not os.environ.get("DISPLAY"):
        raise RoverError(
            f"The Gazebo GUI needs a display, and DISPLAY is not set. {_HEADLESS_HINT}"
        )
    if gui_enabled and not shutil.which("gz", path=build_gazebo_environment()["PATH"]):
        raise RoverError(f"The Gazebo GUI needs `gz`, from gz-tools. {_HEADLESS_HINT}")


def build_gazebo_environment() -> dict[str, str]:
    """Return environment variables that confine Gazebo to loopback and to a new partition."""
    prefix = Path(sys.prefix)
    # Conda's activation sets these, but a notebook kernel often starts without it.
    resource_paths = {
        "OGRE_RESOURCE_PATH": prefix / "lib/OGRE",
        "OGRE2_RESOURCE_PATH": prefix / "lib/OGRE-Next",
    }
    environment = {name: str(path) for name, path in resource_paths.items() if path.exists()}
    environment |= os.environ
    environment.pop("GZ_RELAY", None)
    environment.pop("GZ_DISCOVERY_MULTICAST_IP", None)  # Gazebo also accepts a unicast address.
    # Discovery binds 0.0.0.0, and answers a host whose GZ_RELAY names this one on the same ports.
    discovery_port = secrets.choice(DISCOVERY_PORTS)
    return environment | {
        "GZ_TRANSPORT_IMPLEMENTATION": "zeromq",  # Zenoh ignores GZ_IP.
        "GZ_DISCOVERY_MSG_PORT": str(discovery_port),
        "GZ_DISCOVERY_SRV_PORT": str(discovery_port + 1),
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": f"rover_dqn_{secrets.token_hex(8)}",
        "PATH": os.pathsep.join([*os.get_exec_path(), str(prefix / "bin")]),
        "PYTHONPATH": build_python_path(),
        "OMP_NUM_THREADS": "1",
        # A program on an older Mesa truncates the cache's memory-mapped index, causing a SIGBUS.
        "MESA_SHADER_CACHE_DISABLE": "true",
    }


def bind_udp_sockets_to_loopback() -> None:
    """Restrict this process's UDP sockets to lo. Discovery binds 0.0.0.0, whatever GZ_IP is."""
    for path in filter(Path.is_socket, Path("/proc/self/fd").iterdir()):
        with socket.socket(fileno=os.dup(int(path.name))) as duplicate:
            if (duplicate.family, duplicate.type) == (socket.AF_INET, socket.SOCK_DGRAM):
                duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def open_gui(
    group: ProcessGroup, center: Sequence[float], half_extent: float, environment: dict[str, str]
) -> None:
    """Start the GUI in `group`, with a view of `half_extent` meters around `center`, an (x, y)."""
    half_extent = min(half_extent, MAX_GUI_HALF_EXTENT_METERS)
    # It looks steeply along +y, so that walls hide little, and the axes are those of a floor plan.
    camera_pose = f"{center[0]} {center[1] - 0.45 * half_extent} {1.5 * half_extent} 0 1.33 1.5708"
    template = Template((sdf.WORLDS_DIRECTORY / "gui.config").read_text())
    config_path = group.temporary_directory / "gui.config"
    config_path.write_text(template.substitute(camera_pose=camera_pose))
    command = ["nice", "gz", "sim", "-g", "--gui-config", str(config_path)]
    group.start_process("gui", command, environment, cwd=group.temporary_directory)


def start_gui_probe(group: ProcessGroup, environment: dict[str, str]) -> Popen[bytes]:
    """Start a process that exits once the GUI has rendered, and so publishes its camera's pose."""
    command = ["gz", "topic", "--echo", "--topic", "/gui/camera/pose", "--num", "1"]
    return group.start_process("gui_probe", command, environment, cwd=group.temporary_directory)
