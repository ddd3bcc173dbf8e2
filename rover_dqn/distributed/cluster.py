"""Connection to Ray: the user's cluster, or a private one that listens only on loopback."""

import logging
import os
import secrets
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from rover_dqn.errors import RoverError
from rover_dqn.utils.processes import ProcessGroup

HEAD_START_TIMEOUT_SECONDS = 120
CONNECT_TIMEOUT_SECONDS = 5
_NO_TELEMETRY_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0"}
# Ray reads these when it is imported. Despite its name, the first binds Ray to loopback on Linux.
_PRIVATE_CLUSTER_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
_HEAD_PROGRAM = """
import os, signal, sys, ray
cpu_count, temporary_directory, pipe = sys.argv[1:]
head = ray.init(
    "local", num_cpus=int(cpu_count), num_gpus=0, include_dashboard=False,
    _node_ip_address="127.0.0.1", _temp_dir=temporary_directory,
)
os.write(int(pipe), head.address_info["gcs_address"].encode() + b"\\n")
signal.pause()
"""


def check_ray_installed() -> None:
    if not find_spec("ray"):
        raise RoverError("--actors needs Ray. In the checkout, run: pip install '.[ray]'")


def is_ray_initialized() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connect_to_cluster(address: str | None, cpu_count: int) -> Iterator[None]:
    """Make this process a Ray driver. Ray must not have been imported yet.

    If `address` is None, start a private cluster with `cpu_count` CPUs.
    """
    os.environ.update(_NO_TELEMETRY_VARIABLES | ({} if address else _PRIVATE_CLUSTER_VARIABLES))
    with ExitStack() as stack:
        if address:
            _check_reachable(address)
        else:
            stack.callback((process_group := ProcessGroup()).close)
            address = _start_head(process_group, cpu_count)
        import ray

        stack.callback(ray.shutdown)
        previous_handler = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise RoverError(f"Cannot connect to Ray at {address}: {error}") from error
        if threading.current_thread() is threading.main_thread():
            # Ray's handler would exit without saving the run.
            signal.signal(signal.SIGTERM, previous_handler)
        yield


def _check_reachable(address: str) -> None:
    """Fail early if nothing listens at `address`. Ray itself would retry for many minutes."""
    try:
        if address != "auto":
            url = urlsplit(f"//{address}")
            socket.create_connection((url.hostname, url.port or 0), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise RoverError(
            f"Cannot connect to Ray at ray_address={address!r}: {error}. Use the HOST:PORT that "
            "`ray start --head` printed, or auto."
        ) from None


def _start_head(process_group: ProcessGroup, cpu_count: int) -> str:
    """Start a head node and return its address.

    It runs in `process_group`, so that it outlives a closed terminal while the run is saved.
    """
    home_directory = process_group.temporary_directory
    # Without this file in its home directory, Ray queries the cloud providers' metadata services.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    user_directories = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
    }
    environment = user_directories | dict(os.environ, HOME=str(home_directory))
    arguments = [sys.executable, "-c", _HEAD_PROGRAM, str(cpu_count), str(home_directory)]
    return process_group.start_and_wait_until_ready(
        "Ray", lambda pipe: [*arguments, pipe], environment, HEAD_START_TIMEOUT_SECONDS
    )
