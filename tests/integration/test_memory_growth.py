"""The memory of an agent and of the deploy node does not grow with the number of steps."""

import gc
import sys
import time
import tracemalloc
from itertools import cycle

import gymnasium
import numpy as np

from rover_dqn.learning.agent import Agent
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.policy.frozen import Policy
from tests.support.paths import ROVER_POLICY
from tests.support.processes import CLI_COMMAND, start_process, wait_until
from tests.support.toy_envs import IMAGE_BANDIT_LEARNER_OPTIONS

RETRY_INTERVAL_SECONDS = 0.1


def generate_commands(node, period_seconds):
    """Publish simulated time and 160x120 frames in lockstep, and yield each frame's command."""
    # Imported here, so that the agent's test also runs without ROS.
    import rclpy
    from geometry_msgs.msg import TwistStamped
    from rclpy.duration import Duration
    from rclpy.time import Time
    from rosgraph_msgs.msg import Clock
    from sensor_msgs.msg import Image

    from rover_dqn.nodes.conversions import build_image_message

    commands = []

    def on_command(message):
        if message.twist.linear.x or message.twist.angular.z:
            commands.append(message.twist)

    node.create_subscription(TwistStamped, "cmd_vel", on_command, 10)
    clock_publisher = node.create_publisher(Clock, "clock", 1)
    image_publisher = node.create_publisher(Image, "camera/image_raw", 1)
    wait_until(image_publisher.get_subscription_count)
    images = np.random.default_rng(1).integers(0, 256, (64, 12, 16, 3), np.uint8)
    sim_time = Time(seconds=1)
    for image in cycle(images.repeat(10, 1).repeat(10, 2)):
        commands.clear()
        message, deadline = build_image_message(image), time.monotonic() + 15
        message.header.stamp = sim_time.to_msg()
        clock_publisher.publish(Clock(clock=sim_time.to_msg()))
        while not commands:  # At its start or after a pause, the node needs several frames.
            assert time.monotonic() < deadline, "The deploy node sent no command in 15 s."
            image_publisher.publish(message)
            message.header.stamp.nanosec += 1000
            retry_time = time.monotonic() + RETRY_INTERVAL_SECONDS
            while not commands and time.monotonic() < retry_time:
                rclpy.spin_once(node, timeout_sec=RETRY_INTERVAL_SECONDS)
        yield commands[-1]
        sim_time += Duration(seconds=period_seconds)


def test_agent_retains_only_episode_returns_once_replay_buffer_is_full():
    overrides = {"replay_size": 400, "prioritized": True}
    options = LearnerOptions(**IMAGE_BANDIT_LEARNER_OPTIONS | overrides)
    agent, traced_bytes = Agent(gymnasium.make_vec("Lamp-v0", 4), options), []
    for _ in range(150):
        agent.step()
    tracemalloc.start()
    for _ in range(2):
        for _ in range(100):
            agent.step()
        gc.collect()
        sys._clear_type_cache()  # It slowly fills with the attribute names that PyTorch looks up.
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert traced_bytes[1] - traced_bytes[0] < 100 * 200


def test_deploy_node_memory_does_not_grow_while_driving(make_node, tmp_path):
    node, drive_spec = make_node(), Policy.load(ROVER_POLICY).spec.drive
    command = [
        *(
            *CLI_COMMAND,
            "deploy",
            ROVER_POLICY,
            "--ros-args",
            "-r",
            f"__ns:={node.get_namespace()}",
        ),
        *("-r", "/clock:=clock", "-r", "/diagnostics:=diagnostics", "-p", "use_sim_time:=true"),
        *("-p", f"horizontal_fov:={drive_spec.camera.horizontal_fov}"),
    ]
    velocity_commands, resident_bytes = generate_commands(node, drive_spec.period), []
    with start_process(command, tmp_path / "deploy.log") as process:
        for frame_count in (300, 1000):
            for _ in range(frame_count):
                next(velocity_commands)
            resident_bytes.append(process.memory_info().rss)
        process.terminate()
        process.wait(30)
    assert resident_bytes[1] - resident_bytes[0] < 1000 * 1000
