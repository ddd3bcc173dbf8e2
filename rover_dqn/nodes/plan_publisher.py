"""The topics local_costmap and plan."""

from array import array

import numpy as np
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from rover_dqn.core.costmap_grid import CostmapGrid
from rover_dqn.nodes.conversions import build_goal_message

PLAN_TOPICS = COSTMAP_TOPIC, PLAN_TOPIC = "local_costmap", "plan"


class PlanPublisher:
    """Publishes each new costmap and plan once, and only while the topic has a subscriber."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        # As Nav2's costmaps are latched, RViz configurations for them request that.
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._costmap_publisher = node.create_publisher(OccupancyGrid, COSTMAP_TOPIC, latched)
        self._plan_publisher = node.create_publisher(Path, PLAN_TOPIC, 1)
        self._costmap: CostmapGrid | None = None
        self._plan: np.ndarray | None = None

    def publish_changes(
        self, costmap: CostmapGrid | None, plan: np.ndarray | None, frame_id: str
    ) -> None:
        """`plan` has shape (count, 2). A change to None publishes an empty path."""
        is_new = costmap is not self._costmap
        if costmap and is_new and self._costmap_publisher.get_subscription_count():
            self._costmap = costmap
            self._costmap_publisher.publish(_build_grid(costmap, self._build_header(frame_id)))
        if plan is not self._plan and self._plan_publisher.get_subscription_count():
            self._plan, header = plan, self._build_header(frame_id)
            positions = () if plan is None else plan
            poses = [build_goal_message(frame_id, point, header.stamp) for point in positions]
            self._plan_publisher.publish(Path(header=header, poses=poses))

    def _build_header(self, frame_id: str) -> Header:
        return Header(stamp=self._clock.now().to_msg(), frame_id=frame_id)


def _build_grid(costmap: CostmapGrid, header: Header) -> OccupancyGrid:
    message = OccupancyGrid(header=header)
    message.data = array("b", costmap.occupancy.tobytes())
    info = message.info
    info.resolution, (info.height, info.width) = float(costmap.resolution), costmap.occupancy.shape
    info.origin.position.x, info.origin.position.y = map(float, costmap.origin)
    return message
