"""From frames, odometry and goals to velocity commands and a status."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from rover_dqn.core.costmap_grid import CostmapGrid
from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.timing import SENSOR_TIMEOUT_SECONDS, ClockReading
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.navigation.goal import Goal, GoalFailure, GoalState, GoalStatus
from rover_dqn.navigation.goal_checker import GoalTolerances
from rover_dqn.navigation.navigator import Navigator
from rover_dqn.navigation.odometry_monitor import Odometry, OdometryMonitor
from rover_dqn.navigation.path_tracker import compute_arc_lengths
from rover_dqn.perception.blank_frame import check_not_blank
from rover_dqn.perception.calibration import UNCALIBRATED_REASON, CameraCalibration
from rover_dqn.perception.canonical_view import CanonicalView
from rover_dqn.perception.frozen_frame import FrozenFrameDetector
from rover_dqn.perception.range_estimator import (
    RangeEstimator,
    compute_unknown_scan,
    resolve_estimator_path,
)
from rover_dqn.perception.rectification import build_thumbnail_rectifier
from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.compatibility import (
    build_policy_rectifier,
    build_scan_view,
    get_policy_view,
)
from rover_dqn.runtime.controller import PolicyController, get_drive_spec
from rover_dqn.runtime.options import DeployOptions
from rover_dqn.runtime.status import DriveState, DriveStatus
from rover_dqn.runtime.watchdog import Watchdog

if TYPE_CHECKING:
    from rover_dqn.runtime.navigation_controller import NavigationController

# A safety stop lasts at least this long, so that a bouncing switch, or a second sensor on the same
# topic, does not release it.
MIN_SAFETY_STOP_SECONDS = 1.0
MIN_MEASURED_SPEED = 0.02  # In m/s and rad/s.
SAFETY_STOP_REASON = "the safety_stop input is true"


class VelocityPublisher(Protocol):
    def publish_velocity(self, linear: float, angular: float) -> None: ...

    def publish_stop(self) -> None: ...


class CameraFrame(NamedTuple):
    """`decode` returns the RGB pixels. It is called only for the frames that are driven on."""

    stamp: float
    decode: Callable[[], np.ndarray]
    is_rectified: bool = False
    frame_id: str = ""


class DrivePipeline:
    """Drives one robot. Call `check_timeouts` periodically.

    If there is an `estimator`, `process_frame` sets `scan` to its frame's scan, or to None if
    it does not drive on the frame. `scan_view` is the view of that scan.

    `local_costmap` and `plan`, positions of shape (count, 2), are in the odometry's frame. Each
    command of a navigation policy replaces them with new objects, if there is odometry.
    """

    def __init__(self, options: DeployOptions, publisher: VelocityPublisher) -> None:
        self._options, self._publisher = options, publisher
        self._load_policy(options.policy)
        self.frame_count = self.command_count = 0
        self._velocity, self._decision_stamp = (0.0, 0.0), 0.0
        self._calibration: CameraCalibration | None = None
        self._camera: CameraIntrinsics | None = None
        self._geometry: RobotGeometry | None = None
        self._geometry_fault = ""
        self._frozen_frame_detector: FrozenFrameDetector | None = None
        self.scan: RangeScan | None = None
        self.scan_view: CanonicalView | None = None
        self.local_costmap: CostmapGrid | None = None
        self.plan: np.ndarray | None = None
        self.is_paused = self._is_safety_stop_set = self._is_blank = False
        self._safety_stop_end_time = -math.inf
        self.odometry_monitor = OdometryMonitor()
        controller = self._controller
        self._watchdog = Watchdog(controller.period, self._stop_robot, controller.reset_state)
        self.navigator = (
            Navigator(self.odometry_monitor, self._stop_robot)
            if self._policy.spec.is_goal_conditioned
            else None
        )
        self.set_options(options)
        if not options.start_enabled:
            self.disable("not yet enabled")

    @property
    def is_enabled(self) -> bool:
        return self._watchdog.is_enabled

    @property
    def status(self) -> DriveStatus:
        status, navigator = self._watchdog.status, self.navigator
        if self.frame_count and not self._knows_camera:
            return DriveStatus(DriveState.FAULT, UNCALIBRATED_REASON)
        if status.state is not DriveState.DRIVING:
            return status
        if self.is_paused:
            return DriveStatus(DriveState.PAUSED, "paused")
        if navigator and navigator.transform_fault:
            return DriveStatus(DriveState.FAULT, navigator.transform_fault)
        if navigator and not navigator.has_goal:
            goal_state, reason, failure = navigator.status
            if goal_state is GoalState.REACHED:
                return DriveStatus(DriveState.ARRIVED, reason)
            was_disabled = failure is GoalFailure.DISABLED
            return DriveStatus(DriveState.WAITING_FOR_GOAL, "no goal" if was_disabled else reason)
        return status

    def enable(self, now: ClockReading) -> None:
        if not self.is_enabled:
            self._fail_goal_if_disabled()
            self._watchdog.enable(now)
            self._controller.clear_costmap()  # The robot may have been carried.

    def disable(self, reason: str) -> None:
        self._watchdog.disable(reason)
        self._fail_goal_if_disabled()

    def set_paused(self, is_paused: bool, now: ClockReading) -> None:
        """A pause stops the robot, and keeps its goal for any duration."""
        if is_paused != self.is_paused:
            self.is_paused = is_paused
            if is_paused:
                self._stop_robot()
            if self.navigator:
                self.navigator.restart_timeouts(now)

    def set_safety_stop(self, is_set: bool, now: ClockReading) -> None:
        """Take the state of a bumper or a cliff sensor. While it is set, there is a fault."""
        self._is_safety_stop_set = is_set
        if is_set:
            self._safety_stop_end_time = now.steady_time + MIN_SAFETY_STOP_SECONDS
            self._watchdog.report_fault(SAFETY_STOP_REASON, now)

    def set_options(self, options: DeployOptions) -> None:
        """Apply the values of DYNAMIC_PARAMETERS in `options`, from the next command on."""
        self._options = options
        self._controller.set_speed_limits(options.max_linear_speed, options.max_angular_speed)
        self.odometry_monitor.allow_speed(options.max_linear_speed)
        if self.navigator:
            self.navigator.tolerances = GoalTolerances(
                options.xy_goal_tolerance, options.yaw_goal_tolerance, options.transform_tolerance
            )

    def set_goal(self, goal: Goal, now: ClockReading) -> None:
        """While disabled, `goal` fails: enabling must not start the robot toward an old goal."""
        assert self.navigator
        if self.is_enabled:
            self.navigator.set_goal(goal, now)
            if not isinstance(self._controller, PolicyController):
                self._controller.local_navigator.restart_timeouts()
        else:
            status = GoalStatus(GoalState.FAILED, self._disabled_reason, GoalFailure.DISABLED)
            self.navigator.on_goal_end(goal, status)

    def update_odometry(self, odometry: Odometry, now: ClockReading) -> None:
        is_continuous = self.odometry_monitor.record_odometry(odometry, now)
        if not is_continuous:
            self._controller.clear_costmap()
        if self.navigator:
            if not is_continuous:
                reason = "the odometry jumped, so the goal is lost; send it again"
                self.navigator.fail_goal(GoalFailure.ODOMETRY_JUMP, reason)
            if self.is_paused:
                self.navigator.restart_timeouts(now)
            self.navigator.update_goal(now)

    def set_calibration(self, calibration: CameraCalibration) -> None:
        """Until a calibrated message comes, the pipeline waits with no fault."""
        if calibration.is_calibrated or self._calibration:
            self._calibration = calibration

    def set_geometry(self, geometry: RobotGeometry | None, fault: str = "") -> None:
        """With None, the policy's own mounting is assumed, unless `fault` forbids driving."""
        has_changed = geometry != self._geometry
        self._geometry, self._geometry_fault = geometry, fault
        if has_changed and self._camera:
            with suppress(InvalidFrameError):  # The next frame reports it.
                self._set_camera(self._camera)

    def check_timeouts(self, now: ClockReading) -> None:
        self._watchdog.check_timeouts(now)
        self._check_inputs(now)

    def process_frame(self, frame: CameraFrame, now: ClockReading) -> None:
        """Publish a command for `frame` if one is due, or a stop if the frame is invalid."""
        self.frame_count += 1
        self.scan = None
        if not self._knows_camera or not self._watchdog.accept_frame(frame.stamp, now):
            return
        if not self._check_inputs(now):
            return
        try:
            pixels, view = self._decode_frame(frame)
        except InvalidFrameError as error:
            self._watchdog.report_fault(str(error), now)
            return
        self._watchdog.clear_fault()
        if self.status.state is not DriveState.DRIVING:
            return
        if self.scan_view and self._is_blank:
            self.scan = compute_unknown_scan(self.scan_view)
        elif self.estimator and self.scan_view:
            self.scan = self.estimator.estimate_scan(pixels, self.scan_view)
        if isinstance(controller := self._controller, PolicyController):
            self._velocity = self._compute_command(controller, self.scan or view, now)
            self._publisher.publish_velocity(*self._velocity)
        else:
            self._run_navigation_step(controller, frame.stamp, now)
        self.command_count += 1

    @property
    def _knows_camera(self) -> bool:
        return bool(self._options.horizontal_fov or self._calibration)

    @property
    def _disabled_reason(self) -> str:
        return f"the node is disabled ({self._watchdog.status.reason})"

    def _compute_command(
        self, controller: PolicyController, view: np.ndarray | RangeScan, now: ClockReading
    ) -> tuple[float, float]:
        navigator = self.navigator
        relative_goal = navigator.follow_goal(now) if navigator else None
        if navigator and navigator.heading_error is not None:
            return controller.compute_turn_command(navigator.heading_error)
        return controller.compute_velocity_command(view, relative_goal)

    def _run_navigation_step(
        self, controller: "NavigationController", stamp: float, now: ClockReading
    ) -> None:
        assert self.scan
        monitor, navigator = self.odometry_monitor, self.navigator
        pose = None if monitor.find_fault(now) else monitor.interpolate_pose(stamp)
        goal = (navigator.target, navigator.heading_error) if navigator else (None, None)
        self._velocity = controller.compute_command(self.scan, stamp, pose, *goal)
        self._publisher.publish_velocity(*self._velocity)
        if pose is None:
            return
        local_navigator = controller.local_navigator
        if abs(local_navigator.velocity).max() < MIN_MEASURED_SPEED:
            self._velocity = 0.0, 0.0  # The constant view of a held robot is no frozen camera.
        self.local_costmap, self.plan = local_navigator.export_grid(), local_navigator.path
        if navigator:
            navigator.follow_goal(now)
            is_driving = navigator.heading_error is None  # And not in the final turn.
            navigator.set_plan_length(compute_arc_lengths(self.plan)[-1] if is_driving else 0)
            if is_driving and local_navigator.has_no_path:
                navigator.fail_goal(GoalFailure.NO_PATH, "obstacles block every path to the goal")

    def _decode_frame(self, frame: CameraFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels and their rectified view, or raise if it is not safe to drive on."""
        if self._geometry_fault:
            raise InvalidFrameError(self._geometry_fault)
        pixels = frame.decode()
        height, width, _ = pixels.shape
        if horizontal_fov := self._options.horizontal_fov:
            camera = CameraIntrinsics.from_horizontal_fov(horizontal_fov, width, height)
        else:
            assert self._calibration
            camera = self._calibration.compute_intrinsics(width, height, frame.is_rectified)
        if camera != self._camera:
            self._set_camera(camera)
        view = self._rectifier(pixels)
        try:
            check_not_blank(view, pixels)
            self._is_blank = False
        except InvalidFrameError:
            if not self._controller.expects_blank_frame:
                raise
            self._is_blank = True
        elapsed_seconds = min(max(frame.stamp - self._decision_stamp, 0), SENSOR_TIMEOUT_SECONDS)
        self._decision_stamp = frame.stamp
        assert self._frozen_frame_detector
        self._frozen_frame_detector.check_not_frozen(view, self._velocity, elapsed_seconds)
        return pixels, view

    def _set_camera(self, camera: CameraIntrinsics) -> None:
        self._camera = None  # It stays unset if `camera` does not cover the policy's view.
        if self.estimator:
            self.scan_view = build_scan_view(self._policy, camera, self._geometry)
            self.scan_view.precompute_maps()
            if not isinstance(self._controller, PolicyController):
                self._controller.set_view(self.scan_view)
            self._rectifier, view = build_thumbnail_rectifier(camera, self.scan_view.robot)
            (ahead, _, height), (_, pitch, _) = (
                self.scan_view.robot.camera_position,
                self.scan_view.robot.camera_orientation,
            )
        else:
            self._rectifier = build_policy_rectifier(self._policy, camera, self._geometry)
            view, mounting = get_policy_view(self._policy), get_drive_spec(self._policy).camera
            height, pitch, ahead = mounting.height, mounting.pitch, mounting.ahead
        if self._frozen_frame_detector and self._frozen_frame_detector.view == view:
            self._frozen_frame_detector.set_mounting(height, pitch, ahead)
        else:
            self._frozen_frame_detector = FrozenFrameDetector(view, height, pitch, ahead)
        self._camera = camera

    def _load_policy(self, name: str) -> None:
        options = self._options
        self.policy_name, self._policy = name, Policy.load(name)
        self._controller: PolicyController | NavigationController
        self.estimator: RangeEstimator | None
        if self._policy.spec.navigation:
            # Imported here because Numba takes 100 MB, and other policies do without it.
            from rover_dqn.runtime import navigation_controller

            self._controller = navigation_controller.NavigationController(self._policy, options)
            self.estimator = RangeEstimator(resolve_estimator_path(options.estimator))
        else:
            limits = options.max_linear_speed, options.max_angular_speed
            self._controller = PolicyController(self._policy, *limits)
            model = self._policy.read_estimator_model()
            self.estimator = RangeEstimator(model) if model else None

    def _check_inputs(self, now: ClockReading) -> bool:
        """Return False, and report a fault, on a safety stop or a goal with no valid odometry."""
        reason = None
        if self.navigator and not self.is_paused:
            self.navigator.check_goal_expiry(now, self.status.reason)
            if self.navigator.has_goal:
                reason = self.odometry_monitor.find_fault(now)
        self._fail_goal_if_disabled()
        if self._is_safety_stop_set or now.steady_time < self._safety_stop_end_time:
            reason = SAFETY_STOP_REASON
        if reason:
            self._watchdog.report_fault(reason, now)
        return not reason

    def _fail_goal_if_disabled(self) -> None:
        if self.navigator and not self.is_enabled:
            self.navigator.fail_goal(GoalFailure.DISABLED, self._disabled_reason)

    def _stop_robot(self) -> None:
        self._velocity = 0.0, 0.0
        self._publisher.publish_stop()
        self._controller.reset_state()
