"""The policy file, and inference with it. Needs no PyTorch, Gazebo or rclpy."""
