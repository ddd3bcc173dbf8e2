"""Adaptation of a run's default sizes to the number of cores and of Gazebo servers."""

import math
from collections.abc import Mapping
from typing import Any

from rover_dqn.config.schema import TrainConfig
from rover_dqn.envs.gazebo.options import MAX_ROVERS
from rover_dqn.utils.cpu_cores import CORE_COUNT
from rover_dqn.utils.settings import flatten_settings

CORES_PER_SCALE_FACTOR, MAX_SCALE_FACTOR = 4, 4
_SCALED_KEYS = ("num_envs", "learner.batch_size", "learner.sequences", "learner.steps_per_update")


def compute_scaled_defaults(merged: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return larger sizes for the settings `merged`, of which the user has set `given`.

    The environments and the batch grow by one factor, so the updates per vector step and the
    samples per transition stay constant. A budget of steps would then get fewer updates.
    """
    given_values = flatten_settings(given)
    if given_values.keys() & {*_SCALED_KEYS} or merged.get("actors"):
        return {}
    values = flatten_settings(TrainConfig.parse_values(merged).dump_stored_values())
    factor = min(max(CORE_COUNT // CORES_PER_SCALE_FACTOR, 1), MAX_SCALE_FACTOR)
    if values["steps"] or values["agent"] == "nature":
        factor = 1
    scaled = {key: factor * values[key] for key in _SCALED_KEYS}
    if "rover.servers" in given_values and (server_count := values["rover.servers"]):
        rovers_per_server = math.ceil(scaled["num_envs"] / server_count)
        scaled["num_envs"] = min(rovers_per_server * server_count, MAX_ROVERS)
    return scaled
