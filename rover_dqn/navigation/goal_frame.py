"""The transform from a goal's frame to the odometry's."""

import numpy as np

from rover_dqn.core.transform_source import TransformSource
from rover_dqn.errors import RoverError
from rover_dqn.geometry.se3 import build_transform
from rover_dqn.navigation.odometry_monitor import Odometry


class TransformError(RoverError):
    """`is_permanent` is False if a later transform may resolve the error."""

    def __init__(self, message: str, is_permanent: bool = False) -> None:
        super().__init__(message)
        self.is_permanent = is_permanent


class GoalFrame:
    """Follows the frame `frame_id`, such as a map that a localizer corrects.

    A frame below the odometry's moves with the robot, so its first transform is kept.
    """

    def __init__(self, frame_id: str, transform_source: TransformSource | None) -> None:
        self._frame_id, self._source = frame_id.lstrip("/"), transform_source
        self._fixed_transform: np.ndarray | None = None

    def lookup_transform(self, odometry: Odometry, max_age: float) -> np.ndarray:
        """Return the 4x4 transform, if it is at most `max_age` seconds older than `odometry`."""
        if self._fixed_transform is not None:
            return self._fixed_transform
        if self._frame_id == odometry.frame_id:
            return np.eye(4)
        if self._frame_id == odometry.child_frame_id != "":
            x, y, yaw = odometry.pose
            self._fixed_transform = build_transform((x, y, 0), (0, 0, yaw))
            return self._fixed_transform
        if self._source is None or not (self._frame_id and odometry.frame_id):
            remedy = (
                "install tf2_ros" if self._frame_id and odometry.frame_id else "set both frame_ids"
            )
            raise TransformError(
                f"the goal is in the frame '{self._frame_id}', and the odometry in "
                f"'{odometry.frame_id}'; {remedy}, or send it in that one, which in RViz is the "
                "Fixed Frame",
                is_permanent=True,
            )
        name = f"transform from the goal's frame '{self._frame_id}' to '{odometry.frame_id}'"
        transform = self._source.lookup_transform(odometry.frame_id, self._frame_id)
        if not transform or not np.isfinite(transform.matrix).all():
            raise TransformError(f"tf has no {name}")
        if transform.stamp and odometry.stamp - transform.stamp > max_age:
            raise TransformError(
                f"the {name} is stale: older than the transform_tolerance of {max_age:g} s"
            )
        if self._source.is_descendant(self._frame_id, odometry.frame_id):
            self._fixed_transform = transform.matrix
        return transform.matrix
