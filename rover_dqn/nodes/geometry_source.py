"""The robot's geometry for a node, from its parameters, the robot_description topic or tf."""

import math

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.transform_source import TransformSource
from rover_dqn.runtime.geometry import GeometryOptions, GeometryResolver

DESCRIPTION_TOPIC = "robot_description"
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class GeometrySource:
    """Connects a `GeometryResolver` to `node`, and logs each new result."""

    def __init__(
        self, node: Node, options: GeometryOptions, transform_source: TransformSource | None
    ) -> None:
        self._logger = node.get_logger()
        self._resolver = GeometryResolver(options, self._log_warning, transform_source)
        self._logged_geometry: RobotGeometry | None = None
        if not options.robot:
            node.create_subscription(String, DESCRIPTION_TOPIC, self._on_description, LATCHED_QOS)

    def get_geometry(self, camera_frame: str) -> RobotGeometry | None:
        """As `GeometryResolver.get_geometry`. Call it with each image's frame_id."""
        geometry = self._resolver.get_geometry(camera_frame)
        if geometry and geometry != self._logged_geometry:
            self._logged_geometry = geometry
            (x, _, z), (_, pitch, _) = geometry.camera_position, geometry.camera_orientation
            self._logger.info(
                f"The camera is {z:.3f} m high, pitched {math.degrees(pitch):z.1f} degrees down, "
                f"and {x:z.3f} m ahead of {geometry.base_frame}"
            )
        return geometry

    def _on_description(self, message: String) -> None:
        self._resolver.set_description(message.data)

    def _log_warning(self, message: str) -> None:
        self._logger.warning(message)
