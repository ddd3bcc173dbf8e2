"""The CPU load of an idle deploy node and its stop guard, under a simulator's 1 kHz /clock."""

import argparse
import subprocess
import time

import numpy as np
import psutil
import rclpy
from common import build_cli_command, build_ros_arguments, set_up_benchmark
from nav_msgs.msg import Odometry
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.nodes.conversions import build_camera_info, build_image_message
from rover_dqn.utils.dds_isolation import generate_private_namespace

WARMUP_SECONDS = 8
# The rates in Hz of odometry and of 320x240 frames.
CASES = {"clock alone": (0, 0), "with odometry": (50, 0), "with odometry and a camera": (50, 15)}


def publish_topics(node, durations, odometry_rate, frame_rate):
    """Publish in real time, and yield after each of `durations`, in whole seconds."""
    pixels = np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)
    image = build_image_message(pixels.repeat(20, 0).repeat(20, 1))
    camera_info = build_camera_info(CameraIntrinsics.from_horizontal_fov(1.75, 320, 240))
    streams = [
        (node.create_publisher(Odometry, "odom", 1), Odometry(), odometry_rate),
        (node.create_publisher(Image, "camera/image_raw", 1), image, frame_rate),
        (node.create_publisher(CameraInfo, "camera/camera_info", 1), camera_info, frame_rate),
    ]
    clock_publisher, start_time = node.create_publisher(Clock, "clock", 1), time.monotonic()
    tick = 0
    for duration in durations:
        for _ in range(1000 * duration):
            tick += 1
            time.sleep(max(start_time + tick / 1000 - time.monotonic(), 0))
            stamp = Time(nanoseconds=tick * 10**6).to_msg()
            clock_publisher.publish(Clock(clock=stamp))
            for publisher, message, rate in streams:
                if tick * rate % 1000 < rate:
                    message.header.stamp = stamp
                    publisher.publish(message)
        yield


def measure_idle_load(seconds, odometry_rate, frame_rate):
    """Return the fraction of one core that the node and its children use."""
    node = rclpy.create_node("robot", namespace=generate_private_namespace())
    parameters = {"use_sim_time": "true", "camera_height": 0.22, "camera_pitch": 0.26}
    parameters["footprint"] = "'[[0.15, 0.1], [-0.15, 0.1], [-0.15, -0.1], [0.15, -0.1]]'"
    arguments = build_ros_arguments(node.get_namespace(), parameters, ["/clock:=clock"])
    command = build_cli_command("deploy", "shipped-goal", *arguments)
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        readings = []
        try:
            while not node.count_publishers("goal_state") and process.poll() is None:
                time.sleep(0.2)
            for _ in publish_topics(node, (WARMUP_SECONDS, seconds), odometry_rate, frame_rate):
                assert process.poll() is None, f"The node exited with status {process.returncode}."
                members = [process, *process.children()]
                cpu_seconds = sum(sum(member.cpu_times()[:2]) for member in members)
                readings.append((cpu_seconds, time.monotonic()))
        finally:
            process.terminate()
    node.destroy_node()
    cpu_seconds, elapsed_seconds = np.diff(readings, axis=0)[0]
    return cpu_seconds / elapsed_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, help="of each measurement")
    seconds = parser.parse_args().seconds
    set_up_benchmark()
    rclpy.init()
    for name, rates in CASES.items():
        print(f"{name}: {measure_idle_load(seconds, *rates):.1%} of a core", flush=True)


if __name__ == "__main__":
    main()
