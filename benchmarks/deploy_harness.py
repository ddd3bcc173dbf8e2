"""A real deploy node, in lockstep with a simulated robot."""

import os
import signal
import time
from contextlib import ExitStack
from threading import Event, Lock, Thread

import numpy as np
import psutil
import rclpy
from common import LARGE_FRAMES_PROFILE, build_cli_command, build_ros_arguments
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import GetParameterTypes
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from std_msgs.msg import String
from std_srvs.srv import SetBool

from rover_dqn.envs.gazebo.fleet import CONTROL_PERIOD_SECONDS
from rover_dqn.nodes.conversions import build_goal_message
from rover_dqn.nodes.polled_subscription import PolledSubscription
from rover_dqn.nodes.simulated_robot import ODOMETRY_FRAME, SimulatedRobot
from rover_dqn.runtime.options import DeployOptions
from rover_dqn.runtime.watchdog import START_INTERVAL_COUNT
from rover_dqn.utils.dds_isolation import generate_private_namespace

RESPONSE_TIMEOUT_SECONDS, STARTUP_TIMEOUT_SECONDS = 60, 120
KEEPALIVE_SECONDS, KEEPALIVE_STAMP_STEP_NS = 0.15, 1000
PERIOD_NS = round(CONTROL_PERIOD_SECONDS * 1e9)
ODOMETRY_JUMP = np.array([100, 0, 0])
REMAPPINGS = ["/clock:=clock", "/diagnostics:=diagnostics"]


def initialize_ros():
    """Call this after `set_up_benchmark`. Lockstep needs shared memory that holds a whole frame."""
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(LARGE_FRAMES_PROFILE)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the node is ended too.


class DeployNodeHarness(ExitStack):
    """Starts a deploy node with `parameters` on simulated time, and publishes `robot`'s topics.

    A service call follows each frame. The node has one thread, so its response shows that the frame
    has been processed, whether the result is a command of any value, a stop or nothing.

    The node's sensor timeouts use the wall clock. While the simulator is slow, the last frame and
    odometry are repeated with stamps that are too close together to start a control period.
    """

    def __init__(self, robot, image_size, parameters):
        super().__init__()
        namespace = generate_private_namespace()
        arguments = build_ros_arguments(namespace, {}, REMAPPINGS)
        self.node = node = rclpy.create_node("robot", cli_args=arguments)
        self.callback(node.destroy_node)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._robot = SimulatedRobot(node, robot, image_size)
        self._goal_publisher = node.create_publisher(PoseStamped, "goal_pose", 1)
        self._enable_client = node.create_client(SetBool, "deploy/enable")
        self._barrier_client = node.create_client(GetParameterTypes, "deploy/get_parameter_types")
        subscriptions = (
            self._robot.command_subscription,
            node.create_subscription(String, "goal_state", self._on_goal_state, 1),
            node.create_subscription(DiagnosticArray, "diagnostics", self._on_diagnostics, 1),
        )
        self._subscriptions = list(map(PolledSubscription, subscriptions))
        self.goal_state = self.status = ""
        self.unanswered_frame_count = 0  # In this episode.
        self._time_ns, self._publish_time, self._sensors = 10**9, 0.0, None
        self._lock, self._closed_event = Lock(), Event()

        names, defaults = ("max_linear_speed", "max_angular_speed"), DeployOptions.model_fields
        limits = zip(names, robot.drive.max_velocity.tolist(), strict=True)
        parameters = {
            "use_sim_time": "true",
            **{name: min(limit, defaults[name].default) for name, limit in limits},
            **parameters,
        }
        arguments = build_ros_arguments(namespace, parameters, REMAPPINGS)
        self.process = self.enter_context(psutil.Popen(build_cli_command("deploy", *arguments)))
        self.callback(lambda: self.process.poll() is None and self.process.terminate())
        (thread := Thread(target=self._repeat_sensors)).start()
        self.callback(thread.join)
        self.callback(self._closed_event.set)

    @property
    def has_goal_ended(self):
        return self.goal_state.startswith(("reached", "failed", "canceled"))

    def start_episode(self, image, pose, goal=None):
        """Clear the node's state by disabling it and making the odometry jump, then send `goal`."""
        if not self._sensors:
            self._wait_until_started(image, pose)
        self._call_service(self._enable_client, SetBool.Request(data=False))
        for offset in (ODOMETRY_JUMP, *[0] * START_INTERVAL_COUNT):
            self.step(image, pose + offset, np.zeros(2))
        self._call_service(self._enable_client, SetBool.Request(data=True))
        self.goal_state, self.unanswered_frame_count = "", 0
        if goal is not None:
            stamp = Time(nanoseconds=self._time_ns).to_msg()
            self._goal_publisher.publish(build_goal_message(ODOMETRY_FRAME, goal, stamp))
            self._wait_until(lambda: self.goal_state, "report the state of its goal")

    def step(self, image, pose, velocity):
        """Publish the next period's sensors, and return the latest (m/s, rad/s) on cmd_vel."""
        command_count = self._robot.command_count
        with self._lock:
            self._time_ns += PERIOD_NS - self._time_ns % PERIOD_NS
            self._sensors = image, pose, velocity
            self._publish_sensors()
            for _ in range(2):  # The node's executor may see the first request before the frame.
                self._call_service(self._barrier_client, GetParameterTypes.Request())
                if self._robot.command_count > command_count:
                    break
            else:
                self.unanswered_frame_count += 1
        return self._robot.command[0].copy()

    def _wait_until_started(self, image, pose):
        """Publish frames until the node counts them, which it does once it is ready to drive."""
        self._sensors, self._frame_count = (image, pose, np.zeros(2)), 0
        clients = self._enable_client, self._barrier_client
        self._wait_until(
            lambda: self._frame_count > 5 and all(client.service_is_ready() for client in clients),
            "start",
            STARTUP_TIMEOUT_SECONDS,
        )

    def _call_service(self, client, request):
        future = client.call_async(request)
        self._wait_until(future.done, f"answer {client.srv_name}")

    def _wait_until(self, condition, action, timeout_seconds=RESPONSE_TIMEOUT_SECONDS):
        """Wait for `condition`, and then read the messages that have arrived."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            is_done = condition()
            for subscription in self._subscriptions:
                subscription.take_messages()
            if is_done:
                return
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The deploy node did not {action}. Its status: {self.status}")
            self._executor.spin_once(0.05)

    def _publish_sensors(self):
        self._robot.publish_sensors(self._time_ns, *self._sensors)
        self._publish_time = time.monotonic()

    def _repeat_sensors(self):
        while not self._closed_event.wait(KEEPALIVE_SECONDS):
            with self._lock:
                if self._sensors and time.monotonic() - self._publish_time > KEEPALIVE_SECONDS:
                    self._time_ns += KEEPALIVE_STAMP_STEP_NS
                    self._publish_sensors()

    def _on_goal_state(self, message):
        self.goal_state = message.data

    def _on_diagnostics(self, message):
        [status] = message.status
        self.status = status.message
        self._frame_count = next(int(pair.value) for pair in status.values if pair.key == "frames")


def iterate_episode(harness, env, observation, info):
    """Drive the only rover of `env` from its reset, and yield the `info` of each step.

    The episode also ends once the node has ended its goal and the rover is at rest.
    """
    goal = info["goal"][0] if "goal" in info else None
    harness.start_episode(observation["image"][0], info["odometry"][0], goal)
    is_done = False
    while not is_done:
        command = harness.step(observation["image"][0], info["odometry"][0], info["velocity"][0])
        observation, _, terminated, truncated, info = env.step(command[None])
        is_at_rest = abs(info["velocity"]).max() < 0.01
        is_done = terminated[0] or truncated[0] or (harness.has_goal_ended and is_at_rest)
        yield {key: values[0] for key, values in info.items()}
