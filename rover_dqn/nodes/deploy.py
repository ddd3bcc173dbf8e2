"""The deploy node: drives a robot from its camera with a frozen policy."""

import os
import signal
import sys
from collections.abc import Sequence
from threading import Event
from typing import Any

# Read when OpenCV is imported. It bounds the time for which decoding a frame blocks the node.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(2**24))

import cv2
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import SetBool

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError, RoverError
from rover_dqn.nodes.camera_subscriber import CAMERA_TOPICS, CameraSubscriber
from rover_dqn.nodes.cmd_vel_lock import CmdVelLock
from rover_dqn.nodes.cmd_vel_publisher import STOP_INTERVAL_SECONDS, CmdVelPublisher
from rover_dqn.nodes.conversions import convert_odometry
from rover_dqn.nodes.diagnostics import (
    DIAGNOSTIC_INTERVAL_SECONDS,
    DIAGNOSTICS_TOPIC,
    DiagnosticsPublisher,
)
from rover_dqn.nodes.entry_point import run_node
from rover_dqn.nodes.geometry_source import DESCRIPTION_TOPIC, GeometrySource
from rover_dqn.nodes.goal_interface import (
    ACTION_NAMES,
    GOAL_TOPICS,
    READINESS_SERVICES,
    GoalInterface,
)
from rover_dqn.nodes.node_clock import NodeClock
from rover_dqn.nodes.parameters import declare_options
from rover_dqn.nodes.plan_publisher import PLAN_TOPICS, PlanPublisher
from rover_dqn.nodes.safety_stop_subscriber import SAFETY_STOP_TOPIC, SafetyStopSubscriber
from rover_dqn.nodes.scan_publisher import SCAN_TOPICS, ScanPublisher
from rover_dqn.nodes.stop_guard import StopGuard
from rover_dqn.nodes.tf_source import TF_TOPICS, create_tf_source
from rover_dqn.nodes.velocity_subscriber import VELOCITY_TOPICS, VelocitySubscriber
from rover_dqn.perception.calibration import CameraCalibration
from rover_dqn.runtime.options import DEPLOY_DESCRIPTION, DYNAMIC_PARAMETERS, DeployOptions
from rover_dqn.runtime.pipeline import CameraFrame, DrivePipeline
from rover_dqn.runtime.scan_pipeline import ScanPipeline
from rover_dqn.runtime.status import DriveState
from rover_dqn.utils.processes import SHUTDOWN_SIGNALS

DEFAULT_ODOMETRY_FRAME = "odom"
RESULT_DELIVERY_SPIN_COUNT = 20
# While nothing moves, timeouts are checked this often. Each wake-up costs rclpy about 1 ms.
IDLE_INTERVAL_SECONDS = 0.25
TOPICS = (
    *(*CAMERA_TOPICS, *SCAN_TOPICS, *PLAN_TOPICS, *VELOCITY_TOPICS, *TF_TOPICS),
    *(DESCRIPTION_TOPIC, DIAGNOSTICS_TOPIC, SAFETY_STOP_TOPIC, "~/enable", "~/pause"),
    *(*GOAL_TOPICS, *ACTION_NAMES, *READINESS_SERVICES),
)
_DIAGNOSTIC_LEVELS = {
    DriveState.DRIVING: DiagnosticStatus.OK,
    DriveState.ARRIVED: DiagnosticStatus.OK,
    DriveState.WAITING_FOR_CAMERA: DiagnosticStatus.WARN,
    DriveState.WAITING_FOR_GOAL: DiagnosticStatus.WARN,
    DriveState.PAUSED: DiagnosticStatus.WARN,
    DriveState.DISABLED: DiagnosticStatus.WARN,
    DriveState.FAULT: DiagnosticStatus.ERROR,
}


class DeployNode:
    """Connects a `DrivePipeline` to the topics of `node`."""

    def __init__(self, node: Node, options: DeployOptions) -> None:
        self._node, self._read_clock = node, NodeClock(node).read_clock
        transform_source = create_tf_source(node)
        self._geometry_source = GeometrySource(node, options, transform_source)
        is_stamped, frame_id = options.enable_stamped_cmd_vel, options.frame_id
        self._cmd_vel = CmdVelPublisher(node, is_stamped, frame_id, node.get_clock().now)
        self._cmd_vel.is_muted = True  # Another deploy node may be driving.
        self._pipeline = pipeline = DrivePipeline(options, self._cmd_vel)
        declare_options(node, options, DYNAMIC_PARAMETERS, pipeline.set_options)
        self._lock = CmdVelLock(node, self._cmd_vel.topic, self._on_conflict)
        self._stop_guard = StopGuard(node, self._cmd_vel)
        self._has_started = False
        self._scan_pipeline = ScanPipeline(options.estimator, options.horizontal_fov)
        if pipeline.estimator:
            self._scan_pipeline.estimator = pipeline.estimator
        self._scan_publisher, self._plan_publisher = ScanPublisher(node), PlanPublisher(node)
        self._velocity = VelocitySubscriber(node, self._on_odometry)
        self._safety_stop = SafetyStopSubscriber(node, self._on_safety_stop)
        self._camera = CameraSubscriber(node, options, self._on_frame, self._on_calibration)
        self._goals: GoalInterface | None = None
        if pipeline.navigator:
            pipeline.navigator.transform_source = transform_source
            self._goals = GoalInterface(
                node, pipeline, self._read_clock, self._velocity.poll_odometry
            )
        self._diagnostics = DiagnosticsPublisher(node)
        node.create_service(SetBool, "~/enable", self._on_enable)
        node.create_service(SetBool, "~/pause", self._on_pause)
        clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._is_idle = False
        self._timer = node.create_timer(STOP_INTERVAL_SECONDS, self._check_timeouts, clock=clock)
        node.create_timer(DIAGNOSTIC_INTERVAL_SECONDS, self._publish_diagnostics, clock=clock)

    def adapt_timer(self) -> None:
        """Call this after each callback, any of which may start or stop the robot."""
        has_goal = self._goals and self._goals.navigator.has_goal
        is_driving = self._pipeline.status.state is DriveState.DRIVING
        is_idle = self._has_started and not (has_goal or is_driving or self._cmd_vel.is_stopping)
        if is_idle != self._is_idle:
            self._is_idle = is_idle
            interval = IDLE_INTERVAL_SECONDS if is_idle else STOP_INTERVAL_SECONDS
            self._timer.timer_period_ns = round(interval * 1e9)
            self._timer.reset()

    def abort_goal(self) -> bool:
        """Disable the node if it has a goal, whose client then gets a result. Return if it had."""
        has_goal = bool(self._goals and self._goals.navigator.has_goal)
        if has_goal:
            self._pipeline.disable("it is shutting down")
        return has_goal

    def close(self) -> None:
        self._cmd_vel.stop_and_wait()
        self._stop_guard.close()
        self._cmd_vel.wait_for_acknowledgment()

    def _on_odometry(self, message: Odometry) -> None:
        self._pipeline.update_odometry(convert_odometry(message), self._read_clock())

    def _on_safety_stop(self, is_set: bool) -> None:
        self._pipeline.set_safety_stop(is_set, self._read_clock())

    def _on_calibration(self, calibration: CameraCalibration) -> None:
        self._pipeline.set_calibration(calibration)
        self._scan_pipeline.set_calibration(calibration)

    def _on_frame(self, frame: CameraFrame) -> None:
        if not self._has_started:
            return
        command_count = self._pipeline.command_count
        self._velocity.poll_odometry()
        velocity = self._velocity.get_velocity(default=self._cmd_vel.velocity)
        geometry = self._update_geometry(frame)
        self._pipeline.process_frame(frame, self._read_clock())
        if not geometry:
            return
        # A scan of a frame between two commands could delay the second one.
        is_driving = self._pipeline.status.state is DriveState.DRIVING
        is_skipped = is_driving and self._pipeline.command_count == command_count
        if not is_skipped and self._scan_publisher.has_subscribers:
            self._publish_scan(frame, geometry, velocity, self._pipeline.scan)
        # The optical flow, and the new view of a correction, must not delay the command.
        self._scan_pipeline.monitor_mounting(frame, geometry, velocity)
        self._update_geometry(frame)

    def _update_geometry(self, frame: CameraFrame) -> RobotGeometry | None:
        """Give the pipeline the corrected geometry, and return the described one."""
        try:
            geometry = self._geometry_source.get_geometry(frame.frame_id)
        except InvalidFrameError as error:
            self._pipeline.set_geometry(None, str(error))
            return None
        self._pipeline.set_geometry(*self._scan_pipeline.get_mounting(geometry))
        return geometry

    def _publish_scan(
        self,
        frame: CameraFrame,
        geometry: RobotGeometry,
        velocity: tuple[float, float],
        scan: RangeScan | None,
    ) -> None:
        try:
            scanned_frame = self._scan_pipeline.scan_frame(frame, geometry, velocity, scan)
        except RoverError as error:
            self._node.get_logger().warning(f"no scan: {error}", throttle_duration_sec=10)
        else:
            self._scan_publisher.publish_scan(scanned_frame, self._camera.latest_header)

    def _on_conflict(self, reason: str) -> None:
        self._cmd_vel.is_muted = True
        self._pipeline.disable(reason)

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if conflict := self._lock.find_conflict():
            response.success, response.message = not request.data, conflict
            return response
        self._cmd_vel.is_muted = not self._has_started
        if request.data:
            self._scan_pipeline.reset_monitor()
            self._pipeline.enable(self._read_clock())
        else:
            self._pipeline.disable("disabled by its service")
        response.success, response.message = True, "enabled" if request.data else "disabled"
        return response

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._pipeline.set_paused(request.data, self._read_clock())
        self._publish_progress()
        response.success, response.message = True, "paused" if request.data else "resumed"
        return response

    def _check_timeouts(self) -> None:
        self._cmd_vel.continue_stop()
        self._velocity.poll_odometry()
        self._pipeline.check_timeouts(self._read_clock())
        self._stop_guard.send_heartbeat()
        if not self._has_started and self._lock.has_listened and self._stop_guard.is_ready:
            self._has_started, self._cmd_vel.is_muted = True, bool(self._lock.find_conflict())
            self._serve_actions()
        if self._pipeline.status.state in (DriveState.WAITING_FOR_CAMERA, DriveState.FAULT):
            self._camera.match_publisher()
        self._publish_progress()

    def _serve_actions(self) -> None:
        """Clients wait for the servers, so no goal expires while the node is starting."""
        if not self._goals:
            return
        try:
            from rover_dqn.nodes.goal_actions import GoalActions
        except ImportError as error:
            self._node.get_logger().info(
                f"The actions {' and '.join(ACTION_NAMES)} are off ({error}). Install nav2_msgs "
                "for them, or publish goal_pose or goal_path."
            )
        else:
            GoalActions(self._node, self._goals, lambda: self._velocity.get_velocity()[0])

    def _publish_progress(self) -> None:
        pipeline, odometry = self._pipeline, self._pipeline.odometry_monitor.odometry
        frame_id = odometry.frame_id if odometry else DEFAULT_ODOMETRY_FRAME
        has_ended = pipeline.navigator and not pipeline.navigator.has_goal
        plan = None if has_ended or not pipeline.is_enabled else pipeline.plan
        self._plan_publisher.publish_changes(pipeline.local_costmap, plan, frame_id)
        if self._goals:
            self._goals.publish_progress()

    def _publish_diagnostics(self) -> None:
        self._camera.match_publisher()
        self._safety_stop.match_publishers()
        pipeline = self._pipeline
        state, reason = pipeline.status
        level, text = _DIAGNOSTIC_LEVELS[state], f"stopped: {reason}" if reason else "driving"
        if state is DriveState.WAITING_FOR_CAMERA:
            text += f" on {self._camera.topic}"
        if type_mismatch := self._cmd_vel.find_type_mismatch():
            level, text = DiagnosticStatus.ERROR, f"{text}; {type_mismatch}"
        values = {
            "enabled": pipeline.is_enabled,
            "frames": pipeline.frame_count,
            "commands": pipeline.command_count,
            "camera": self._camera.topic,
            "policy": pipeline.policy_name,
        }
        self._diagnostics.publish_status(level, text, values)


def drive_robot(node: Node, parameters: dict[str, Any], shutdown_event: Event) -> None:
    cv2.setNumThreads(1)
    deploy_node = DeployNode(node, DeployOptions.parse_values(parameters))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not shutdown_event.is_set():
            executor.spin_once()  # The timers bound the wait.
            deploy_node.adapt_timer()
        if deploy_node.abort_goal():
            for _ in range(RESULT_DELIVERY_SPIN_COUNT):
                executor.spin_once(0)
    finally:
        deploy_node.close()


def main(arguments: Sequence[str] | None = None) -> int:
    # Ctrl-Z and Ctrl-\ also stop the robot and end the node.
    signals = (*SHUTDOWN_SIGNALS, signal.SIGTSTP, signal.SIGQUIT)
    return run_node(
        "deploy", drive_robot, DEPLOY_DESCRIPTION, DeployOptions, TOPICS, arguments, signals
    )


if __name__ == "__main__":
    sys.exit(main())
