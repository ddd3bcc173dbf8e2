"""Replay buffers for transitions and for sequences."""
