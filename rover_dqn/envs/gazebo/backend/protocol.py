"""The messages between a `Simulator` and a server process, over their private socket.

Units are meters, radians and seconds, and poses are in the frame of the Gazebo world.
"""

from typing import NamedTuple, Self

import numpy as np

# A plugin of the world answers each message on the request topic with one on the reply topic.
FLUSH_REQUEST_TOPIC, FLUSH_REPLY_TOPIC = "/flush/request", "/flush/reply"
ABSENT_PEDESTRIAN_POSE = (0, 0, -3, 0, 0, 0)  # Under the floor.


class DiffDriveParameters(NamedTuple):
    joints: tuple[str, str]  # left, right
    wheel_radius: float
    wheel_separation: float
    max_velocity: np.ndarray  # linear, angular
    max_acceleration: np.ndarray  # linear, angular


class ServerConfig(NamedTuple):
    world_path: str
    rover_names: list[str]
    drive: DiffDriveParameters
    period: float
    physics_step: float
    pedestrian_names: tuple[str, ...] = ()  # Those of each rover in turn.


class StepRequest(NamedTuple):
    """One row per rover. Those in `reset_mask` move to their start pose, ignoring the command."""

    commands: np.ndarray  # linear, angular
    reset_mask: np.ndarray
    start_poses: np.ndarray  # x, y, yaw
    delays: np.ndarray  # The time for which the previous command still applies.
    # Each pedestrian's x, y and yaw at the step's end, or NaN if it is absent. Empty moves none.
    pedestrian_poses: np.ndarray = np.zeros((0, 0, 3))

    @classmethod
    def make_idle(cls, rover_count: int) -> Self:
        """Return a request with zero commands and no resets."""
        zeros = np.zeros((rover_count, 3))
        return cls(zeros[:, :2], np.zeros(rover_count, bool), zeros, zeros[:, 0])


class StepResponse(NamedTuple):
    """One row per rover. `contacts` covers the whole step, and the others are from its end."""

    times_ns: np.ndarray
    images: np.ndarray  # RGB, shape (rover_count, height, width, 3)
    poses: np.ndarray  # x, y, z, roll, pitch, yaw
    velocities: np.ndarray  # linear, angular
    contacts: np.ndarray  # Boolean
