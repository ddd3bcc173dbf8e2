"""PyTorch helpers for devices, CUDA graphs and weights."""
