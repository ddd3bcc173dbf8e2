"""Evaluation of policies: rollouts, metrics, recordings and videos. It needs no PyTorch."""
