"""Reinforcement learning agents. They need neither ROS nor Gazebo."""
