"""Upgrades of the config.yaml that earlier releases stored."""

from typing import Any

from rover_dqn.utils.settings import merge_settings


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Add each setting that `stored` predates, with the value that its run was trained with."""
    return merge_settings({"learner": {"any_image_layout": False}}, stored)
