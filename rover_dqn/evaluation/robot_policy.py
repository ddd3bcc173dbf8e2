"""A driving policy on a simulated robot, with the deploy node's perception and speed limits."""

from pathlib import Path
from typing import Any

import numpy as np

from rover_dqn.core.spaces import RANGES, Observation
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import InvalidFrameError, SettingsError
from rover_dqn.perception.canonical_view import HALF_SIZE, CanonicalView
from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.compatibility import (
    build_policy_rectifier,
    build_scan_view,
    check_compatibility,
    get_policy_view,
)
from rover_dqn.runtime.controller import get_drive_spec, limit_velocities


def load_policy_for_robot(name: str, robot: Robot) -> Policy:
    """Load the policy `name`. Raise SettingsError if the deploy node would not drive `robot`."""
    camera = robot.get_intrinsics()
    policy = Policy.load(name)
    try:
        check_compatibility(policy, camera, robot.geometry)
    except InvalidFrameError as error:
        raise SettingsError(f"The policy cannot drive this robot: {error}.") from None
    return policy


def load_robot_and_policy(robot_path: Path | None, name: str) -> tuple[Robot, Policy]:
    """Return a robot with the speed limits of the policy's training, and the policy for it."""
    if (policy := Policy.load(name)).spec.navigation:
        # The first compilation takes seconds, which a simulation in real time must not include.
        from rover_dqn.navigation.local_navigator import compile_functions

        compile_functions()
    else:
        get_drive_spec(policy)
    limits = policy.spec.env_args
    robot = Robot(robot_path, (limits.get("max_linear_speed"), limits.get("max_angular_speed")))
    return robot, load_policy_for_robot(name, robot)


class RobotPolicy:
    """The policy `name` on the robot of `arguments`, which are those of a rover environment.

    Create the environment with `env_arguments`. `overrides` are the user's, and take precedence.
    """

    def __init__(self, name: str, arguments: dict[str, Any], overrides: dict[str, Any]) -> None:
        robot = RoverOptions.parse_known_values(arguments | overrides).make_robot()
        self.policy = policy = load_policy_for_robot(name, robot)
        drive, view = get_drive_spec(policy), get_policy_view(policy)
        actions = limit_velocities(np.array(drive.actions), robot.drive.max_velocity)
        arguments = arguments | {"actions": actions.tolist(), "rectified": False}
        if not robot.has_camera(drive.camera):  # The rectifier needs the whole frame.
            arguments["image_size"] = robot.get_intrinsics()[:2]
        elif "image_size" in arguments:
            arguments["image_size"] = view[:2]
        self.env_arguments = arguments | overrides
        camera = robot.get_intrinsics(
            RoverOptions.parse_known_values(self.env_arguments).image_size
        )
        if not policy.has_estimator:
            self._rectify = build_policy_rectifier(policy, camera, robot.geometry)
        elif camera == view:  # Such small frames gain nothing from the deploy node's larger view.
            self._scan_view = CanonicalView(camera, robot.geometry, HALF_SIZE)
        else:
            self._scan_view = build_scan_view(policy, camera, robot.geometry)

    def act(self, observation: Observation, is_first: np.ndarray) -> np.ndarray:
        if self.policy.has_estimator:
            ranges = self.policy.estimate_ranges(observation["image"], self._scan_view)
            return self.policy.act(observation | {RANGES: ranges}, is_first)
        images = np.array([self._rectify(image) for image in observation["image"]])
        return self.policy.act(observation | {"image": images}, is_first)
