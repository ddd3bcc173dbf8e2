"""The range estimator as the sensor of simulated rovers."""

from collections.abc import Iterator

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_spec import DEFAULT_MAX_LINEAR_SPEED
from rover_dqn.core.spaces import Observation
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.rover_env import RoverVectorEnv
from rover_dqn.envs.navigation_env import NavigationVectorEnv
from rover_dqn.errors import InvalidFrameError, SettingsError
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.local_navigator import LocalNavigator
from rover_dqn.perception.camera_limits import build_navigation_view
from rover_dqn.perception.canonical_view import FULL_SIZE, HALF_SIZE
from rover_dqn.perception.range_estimator import (
    TRAINING_BATCH_SIZE,
    RangeEstimator,
    resolve_estimator_path,
)
from rover_dqn.utils.cpu_cores import CORE_COUNT


class CameraSensor:
    def __init__(self, robot: Robot, options: RoverOptions) -> None:
        camera = robot.get_intrinsics(options.image_size)
        # Small frames gain nothing from the deploy node's larger view.
        size = FULL_SIZE if camera.width >= FULL_SIZE[0] else HALF_SIZE
        try:
            self._view = build_navigation_view(camera, robot.geometry, size)
        except InvalidFrameError as error:
            raise SettingsError(
                f"A navigation policy cannot drive this robot: {error}. To train a policy for "
                "this robot alone, use --env rover."
            ) from None
        self._footprint = Footprint(robot.footprint)
        max_speed = options.max_linear_speed or DEFAULT_MAX_LINEAR_SPEED
        self._speed_limits = np.minimum(robot.drive.max_velocity, (max_speed, np.inf))
        estimator_path = resolve_estimator_path(options.estimator)
        # An episode without faults can be replayed alone, so others must not affect its scans.
        batch_size = TRAINING_BATCH_SIZE if options.faults else 1
        self._estimator = RangeEstimator(estimator_path, CORE_COUNT, batch_size)

    def create_navigator(self, robot_index: int) -> LocalNavigator:
        return LocalNavigator(self._footprint, self._view.blind_range, self._speed_limits)

    def read_scans(self, observation: Observation) -> Iterator[RangeScan]:
        return self._estimator.estimate_scans(observation["image"], self._view)


def wrap_rover_env(
    env: RoverVectorEnv, options: RoverOptions, includes_frames: bool
) -> NavigationVectorEnv:
    """Return the navigation environment around `env`, which has `options`."""
    return NavigationVectorEnv(env, CameraSensor(env.robot, options), includes_frames)
