"""Observation preprocessing and data augmentation."""
