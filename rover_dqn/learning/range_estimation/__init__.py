"""Monocular range estimation: the model and its supervised training."""
