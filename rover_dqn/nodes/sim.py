"""The sim node: one Gazebo rover in real time, with the topics of a real robot."""

import math
import sys
import time
from contextlib import closing
from threading import Event
from typing import Any

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from rover_dqn.config.schema import DriveConfig
from rover_dqn.envs.gazebo.fleet import Fleet
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.evaluation.robot_policy import load_robot_and_policy
from rover_dqn.nodes.entry_point import declare_fixed_options, run_node
from rover_dqn.nodes.geometry_source import DESCRIPTION_TOPIC
from rover_dqn.nodes.goal_publisher import GoalPublisher
from rover_dqn.nodes.gui_overlay import GuiOverlay
from rover_dqn.nodes.plan_publisher import PLAN_TOPICS
from rover_dqn.nodes.simulated_robot import SimulatedRobot
from rover_dqn.utils.seeding import derive_env_seed

STEP_SECONDS = 0.05
GOAL_UPDATE_INTERVAL_STEPS = 20
TOPICS = (
    "camera/image_raw",
    "camera/camera_info",
    "odom",
    "cmd_vel",
    "goal_pose",
    DESCRIPTION_TOPIC,
    *PLAN_TOPICS,
)


def run_simulation(node: Node, parameters: dict[str, Any], shutdown_event: Event) -> None:
    config = declare_fixed_options(node, DriveConfig, parameters)
    fleet = _build_fleet(config)
    with closing(fleet.simulator):
        node.get_logger().info(f"Rendering with {fleet.simulator.renderer.description}")
        robot = SimulatedRobot(node, fleet.robot)
        overlay = (
            None if config.headless else GuiOverlay(node, fleet.simulator.start_marker_client())
        )
        _step_in_real_time(node, fleet, robot, overlay, config.seconds or math.inf, shutdown_event)


def _build_fleet(config: DriveConfig) -> Fleet:
    """Start a simulator with one rover, whose frames have the camera's whole view."""
    robot, policy = load_robot_and_policy(config.robot, config.policy)
    rng = np.random.default_rng(derive_env_seed("evaluation", config.seed))
    options = RoverOptions.parse_values({"world": config.world, "robot": config.robot, "arenas": 1})
    options = options.model_copy(update={"image_size": robot.get_intrinsics()[:2]})
    has_goals = policy.spec.is_goal_conditioned
    route = Route(config.start, config.goal)
    return Fleet(1, robot, options, rng, not config.headless, STEP_SECONDS, has_goals, route=route)


def _step_in_real_time(
    node: Node,
    fleet: Fleet,
    robot: SimulatedRobot,
    overlay: GuiOverlay | None,
    duration_seconds: float,
    shutdown_event: Event,
) -> None:
    """Step `fleet` for `duration_seconds` of simulated time, and reset it after each contact."""
    goal_publisher = fleet.goal_sampler and GoalPublisher(node, fleet.goal_sampler)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    reset_mask = np.ones(1, bool)
    step_count, contact_count, distance = 0, 0, 0.0
    next_step_time = time.monotonic()
    while not shutdown_event.is_set() and step_count * STEP_SECONDS < duration_seconds:
        response, info = fleet.step(robot.command, reset_mask)
        robot.publish_sensors(
            int(response.times_ns[0]), response.images[0], info["odometry"][0], info["velocity"][0]
        )
        if goal_publisher and step_count % GOAL_UPDATE_INTERVAL_STEPS == 0:
            goal_publisher.update_goal(info)
        if overlay:
            overlay.update_markers(info["goal"][0] if "goal" in info else None)
        step_count += 1
        reset_mask = info["contact"]
        if reset_mask[0]:
            distance += info["metres"][0]
            contact_count += 1
            node.get_logger().warning("Contact. Resetting the rover to a new start pose.")
        next_step_time = max(next_step_time + STEP_SECONDS, time.monotonic())
        _spin_until(executor, next_step_time)
    if not reset_mask[0]:
        distance += fleet.coverage_tracker.distances[0]
    node.get_logger().info(
        f"Drove {distance:.1f} m in {step_count * STEP_SECONDS:.0f} s, contacts: {contact_count}"
        + (f", goals reached: {goal_publisher.reached_goal_count}" if goal_publisher else "")
    )


def _spin_until(executor: SingleThreadedExecutor, deadline: float) -> None:
    """Spin at least once, and then until `time.monotonic()` reaches `deadline`."""
    executor.spin_once(0)
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        executor.spin_once(remaining_seconds)


def main() -> int:
    description = "Simulate one rover in real time, with the topics of a real robot."
    return run_node("sim", run_simulation, description, DriveConfig, TOPICS)


if __name__ == "__main__":
    sys.exit(main())
