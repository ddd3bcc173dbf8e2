"""Collection of experience from environments into the replay buffer."""
