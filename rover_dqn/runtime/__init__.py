"""The deploy loop, with no ROS and no clock of its own."""
