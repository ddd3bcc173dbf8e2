"""A child process that stops the robot if the deploy node is killed or hangs while driving."""

import os
import select
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time

from rover_dqn.errors import RoverError
from rover_dqn.nodes.cmd_vel_publisher import CmdVelPublisher
from rover_dqn.utils.processes import SHUTDOWN_SIGNALS, build_python_path

HEARTBEAT_TIMEOUT_SECONDS = 0.6
DISCOVERY_TIMEOUT_SECONDS = 10.0
# Whether the robot is moving, the ROS time in nanoseconds, and the subscription count of cmd_vel.
_HEARTBEAT = struct.Struct("?qq")


class StopGuard:
    """The deploy node's end of the guard, which backs up `publisher` from a node of its own."""

    def __init__(self, node: Node, publisher: CmdVelPublisher) -> None:
        self._node, self._publisher = node, publisher
        heartbeat_reader, self._heartbeat_writer = os.pipe()
        self._ready_reader, ready_writer = os.pipe()
        os.set_blocking(self._heartbeat_writer, False)
        arguments = [str(ready_writer), f"{node.get_name()}_stop_guard", node.get_namespace()]
        arguments += [publisher.topic, str(int(publisher.is_stamped)), publisher.frame_id]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
            env=os.environ | {"PYTHONPATH": build_python_path()},
            stdin=heartbeat_reader,
            pass_fds=[ready_writer],
            start_new_session=True,  # Signals to the node's process group must not reach it.
        )
        os.close(heartbeat_reader)
        os.close(ready_writer)
        publisher.before_motion = self.send_heartbeat

    @property
    def is_ready(self) -> bool:
        """Whether the guard has discovered the subscribers of cmd_vel."""
        return bool(select.select([self._ready_reader], [], [], 0)[0])

    def send_heartbeat(self) -> None:
        publisher, ros_time_ns = self._publisher, self._node.get_clock().now().nanoseconds
        heartbeat = _HEARTBEAT.pack(publisher.is_moving, ros_time_ns, publisher.subscription_count)
        try:
            os.write(self._heartbeat_writer, heartbeat)
        except OSError:
            raise RoverError(
                f"The stop guard (process {self._process.pid}) has exited or hangs, so the node "
                "cannot drive safely. Start the node again."
            ) from None

    def close(self) -> None:
        """End the guard, once the robot has been stopped."""
        with suppress(RoverError):
            self.send_heartbeat()
        os.close(self._heartbeat_writer)
        os.close(self._ready_reader)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)


def main() -> None:
    for signal_number in SHUTDOWN_SIGNALS:  # A service manager signals every process of a unit.
        signal.signal(signal_number, signal.SIG_IGN)
    ready_writer, name, namespace, topic, is_stamped, frame_id = sys.argv[1:]
    rclpy.init(
        args=["--ros-args", "-r", f"cmd_vel:={topic}"],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    node = Node(name, namespace=namespace, enable_rosout=False, start_parameter_services=False)
    is_moving, ros_time_ns, receipt_time_ns = False, 0, 0

    def estimate_ros_time() -> Time:
        return Time(nanoseconds=ros_time_ns + time.monotonic_ns() - receipt_time_ns)

    publisher = CmdVelPublisher(node, is_stamped == "1", frame_id, estimate_ros_time)
    discovery_deadline = time.monotonic() + DISCOVERY_TIMEOUT_SECONDS
    ready_pipe, is_node_alive = os.fdopen(int(ready_writer), "wb"), True
    while is_node_alive:
        if select.select([sys.stdin], [], [], HEARTBEAT_TIMEOUT_SECONDS)[0]:
            if heartbeat := os.read(sys.stdin.fileno(), _HEARTBEAT.size):
                is_moving, ros_time_ns, subscription_count = _HEARTBEAT.unpack(heartbeat)
                receipt_time_ns = time.monotonic_ns()
                is_backlog_empty = not select.select([sys.stdin], [], [], 0)[0]
                has_discovered = publisher.subscription_count >= subscription_count
                if (is_backlog_empty and has_discovered) or time.monotonic() > discovery_deadline:
                    ready_pipe.close()
                continue
            is_node_alive = False
        if is_moving:
            is_moving = False
            publisher.stop_and_wait()
            node.get_logger().error("Stopped the robot: the deploy node has died or hangs")
            publisher.wait_for_acknowledgment()
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
