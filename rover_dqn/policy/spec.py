"""The metadata of a policy file, which training and deployment both use."""

from typing import Any

from pydantic import Field

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.robot_spec import DriveSpec, NavigationSpec
from rover_dqn.core.spaces import ACTION_MASK, LAST_REWARD, RANGES, ArraySpec
from rover_dqn.utils.settings import Settings


class PolicySpec(Settings):
    """The field names are keys of the policy file format."""

    env: str
    env_args: dict[str, Any]
    observations: dict[str, ArraySpec]
    action_count: int
    drive: DriveSpec | None
    geometry: RobotGeometry | None = None  # Of the robot, only if the file embeds an estimator.
    navigation: NavigationSpec | None = None  # Only in format 3, which has no `drive`.
    world: str | None = None  # What `env` resolved to: a Unity build, or the built-in world.
    learner: dict[str, Any] = Field({}, description="the settings of its network, for --init")
    steps: int = 0
    validation_score: float | None = None

    @property
    def is_goal_conditioned(self) -> bool:
        if self.navigation:
            return self.navigation.follows_goals
        return bool(self.drive) and "goal" in self.observations

    def matches_input_shapes(self, input_shapes: dict[str, tuple[int, ...]]) -> bool:
        """Return whether the spec is consistent, and describes a network with `input_shapes`."""
        shapes = {key: array_spec.shape for key, array_spec in self.observations.items()}
        if self.geometry:  # The network takes the estimator's ranges in place of the image.
            if not (self.drive and shapes.pop("image", None) and RANGES in input_shapes):
                return False
            shapes[RANGES] = input_shapes[RANGES]
        optional_shapes = {LAST_REWARD: (), ACTION_MASK: (self.action_count,)}
        shapes_match = optional_shapes | input_shapes == optional_shapes | shapes
        return shapes_match and (not self.drive or len(self.drive.actions) == self.action_count)
