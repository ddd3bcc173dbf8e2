"""Publishes a sequence of goals for the simulated rover."""

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from rover_dqn.envs.gazebo.fleet import Info
from rover_dqn.envs.gazebo.goal_sampler import GoalSampler
from rover_dqn.nodes.conversions import build_goal_message
from rover_dqn.nodes.simulated_robot import ODOMETRY_FRAME


class GoalPublisher:
    def __init__(self, node: Node, goal_sampler: GoalSampler) -> None:
        self._node, self._goal_sampler = node, goal_sampler
        self._publisher = node.create_publisher(PoseStamped, "goal_pose", 1)
        self.reached_goal_count = 0

    def update_goal(self, info: Info) -> None:
        """Publish the current goal, or sample the next one if the rover has arrived.

        The goal is published repeatedly, because the deploy node cancels it at each reset.
        """
        position, goal = info["pose"][0, :2], info["goal"][0]
        if not info["arrived"][0]:
            stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(build_goal_message(ODOMETRY_FRAME, goal, stamp))
        elif self._goal_sampler.sample_goal(0, position):
            self.reached_goal_count += 1
            x, y = goal + info["scene_center"][0]
            self._node.get_logger().info(f"Reached the goal at {x:.1f}, {y:.1f}")
