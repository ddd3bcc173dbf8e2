"""Conversion of a policy's actions to velocity commands within speed limits."""

import math

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_spec import DriveSpec, push_command
from rover_dqn.core.spaces import RANGES
from rover_dqn.errors import RoverError
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.scan_input import project_scans

# The final turn, in rad/s for each radian of error, and in rad/s. It slows near the heading, so
# that a late command does not overshoot, but not to a speed at which a base stalls.
TURN_GAIN, MIN_TURN_SPEED, MAX_TURN_SPEED = 1.0, 0.2, 1.0


def get_drive_spec(policy: Policy) -> DriveSpec:
    """Return how `policy` moves a robot, or raise if it was trained for another task."""
    if policy.spec.drive is None:
        raise RoverError(
            f"This policy was trained on {policy.spec.env} and cannot drive a robot. "
            "Give one trained on the rover, or watch this one with `rover-dqn evaluate`."
        )
    return policy.spec.drive


def limit_velocities(velocities: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Scale each row of (m/s, rad/s) by one factor to within `limits`, keeping its curvature."""
    excess = (np.abs(velocities) / limits).max(axis=1, keepdims=True)
    return (velocities / excess.clip(1)).clip(-limits, limits)


def compute_turn_speed(heading_error: float) -> float:
    speed = min(max(TURN_GAIN * abs(heading_error), MIN_TURN_SPEED), MAX_TURN_SPEED)
    return math.copysign(speed, heading_error)


class PolicyController:
    """Runs an end-to-end `policy` for one robot. Speeds are in m/s and rad/s."""

    expects_blank_frame = False

    def __init__(self, policy: Policy, max_linear_speed: float, max_angular_speed: float) -> None:
        self._policy, self.spec, self.drive = policy, policy.spec, get_drive_spec(policy)
        self.period = self.drive.period
        self.set_speed_limits(max_linear_speed, max_angular_speed)
        self.reset_state()

    def set_speed_limits(self, max_linear_speed: float, max_angular_speed: float) -> None:
        limits = np.array([max_linear_speed, max_angular_speed])
        self._velocities = limit_velocities(np.array(self.drive.actions), limits)
        self._max_angular_speed = max_angular_speed

    def reset_state(self) -> None:
        """Clear the command history and the policy's memory."""
        self._commands = np.zeros((1, *self.spec.observations["commands"].shape), np.float32)
        self._is_first = np.ones(1, bool)

    def clear_costmap(self) -> None:
        """An end-to-end policy has none."""

    def compute_velocity_command(
        self, view: np.ndarray | RangeScan, relative_goal: np.ndarray | None = None
    ) -> tuple[float, float]:
        """Return the linear and angular velocity. `relative_goal` is a range and a bearing.

        `view` is a scan if the policy has an estimator, and else its input image.
        """
        observation = {"commands": self._commands}
        if isinstance(view, RangeScan):
            observation[RANGES] = project_scans([view], self.drive.camera)
        else:
            observation["image"] = view[None]
        if relative_goal is not None:
            observation["goal"] = relative_goal[None]
        [action] = self._policy.act(observation, self._is_first)
        self._is_first[0] = False
        self._commands = push_command(self._commands, self._velocities[None, action])
        linear, angular = self._velocities[action].tolist()
        return linear, angular

    def compute_turn_command(self, heading_error: float) -> tuple[float, float]:
        """Return the velocity that turns in place by `heading_error`, in radians to the left."""
        limit = self._max_angular_speed
        angular = min(max(compute_turn_speed(heading_error), -limit), limit)
        self._commands = push_command(self._commands, np.array([[0.0, angular]]))
        return 0.0, angular
