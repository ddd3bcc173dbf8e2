"""Goals and odometry."""
