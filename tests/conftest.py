import os
import secrets
import shutil
import signal

import pytest
import torch

from rover_dqn.utils.allocator import tune_allocator
from rover_dqn.utils.dds_isolation import PARENT_PID_VARIABLE, build_loopback_environment
from tests.support.paths import ROOT

# A shell ignores SIGINT for its background jobs, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The networks are tiny, and thread synchronization is slow on a busy machine.
torch.set_num_threads(1)
tune_allocator()

# Loopback, and a domain of our own, for this process and all that it starts.
_environment = build_loopback_environment()
# The tests' own nodes have Fast DDS's defaults, as a user's viewer or robot has.
for _name in (
    PARENT_PID_VARIABLE,
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
):
    del _environment[_name]
_environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.clear()
os.environ.update(_environment, ROS_DOMAIN_ID=str(60 + os.getpid() % 40), GZ_IP="127.0.0.1")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name != "test_training_processes.py")


@pytest.fixture(scope="session")
def rclpy():
    module = pytest.importorskip("rclpy")
    module.init(signal_handler_options=module.SignalHandlerOptions.NO)
    yield module
    module.shutdown()


@pytest.fixture
def make_node(rclpy):
    """A function that creates nodes in a namespace private to this test."""
    namespace, nodes = f"/test_{secrets.token_hex(4)}", []

    def create_node():
        nodes.append(rclpy.create_node(f"node_{len(nodes)}", namespace=namespace))
        return nodes[-1]

    yield create_node
    for node in nodes:
        node.destroy_node()


@pytest.fixture(scope="session")
def display():
    """An X display for the GUI."""
    from rover_dqn.utils.processes import ProcessGroup, start_xvfb

    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("GUI tests need Xvfb and xdotool")
    group = ProcessGroup()
    yield start_xvfb(group, "1200x800x24")
    group.close()
