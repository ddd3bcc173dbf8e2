"""Watch the deploy node drive one Gazebo rover in real time."""

from launch import LaunchDescription
from rover_dqn import launching, plans
from rover_dqn.config import DriveOptions


def generate_launch_description() -> LaunchDescription:
    return launching.describe(DriveOptions, {}, plans.driving)
