"""Learners, which update Q-networks from batches, and their losses and targets."""
