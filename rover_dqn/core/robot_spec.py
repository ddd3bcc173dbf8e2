"""The robot that a policy was trained for: its camera, its actions and its command history."""

import numpy as np
from gymnasium.vector import VectorEnv
from pydantic import Field

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.steps import TaskSpec
from rover_dqn.utils.settings import Settings

DEFAULT_MAX_LINEAR_SPEED = 0.5  # In m/s, however fast the robot is.


class CameraSpec(Settings):
    """A camera's field of view and mounting, in radians and meters."""

    horizontal_fov: float = Field(gt=0, lt=np.pi)
    height: float  # Above the ground.
    pitch: float  # Positive is downward.
    ahead: float = 0  # Forward offset from the axle.


class DriveSpec(Settings):
    """How actions move a robot. Only a policy that has one can be deployed."""

    actions: tuple[tuple[float, float], ...]  # Linear and angular velocity, in m/s and rad/s.
    period: float = Field(gt=0)  # Seconds between actions.
    camera: CameraSpec

    @classmethod
    def from_metadata(cls, env: VectorEnv | TaskSpec) -> "DriveSpec | None":
        """Parse `env.metadata["drive"]`. Return None if the environment is not a robot."""
        return cls.parse_values(env.metadata["drive"]) if "drive" in env.metadata else None


class NavigationSpec(Settings):
    """How a navigation policy was trained. `geometry` is None if that was on many robots."""

    follows_goals: bool
    geometry: RobotGeometry | None = None


def push_command(commands: np.ndarray, command: np.ndarray) -> np.ndarray:
    """Return the history `commands` (..., length, 2) with `command` first and the oldest dropped.

    Each command is a linear and an angular velocity.
    """
    newest = np.asarray(command, commands.dtype)[..., None, :]
    return np.concatenate([newest, commands[..., :-1, :]], axis=-2)
