"""Gymnasium environments. Nothing here imports PyTorch or rclpy."""
