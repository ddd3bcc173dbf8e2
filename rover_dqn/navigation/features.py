"""The observation of a navigation policy. Policy format 3 fixes its layout and its scales."""

import math

import numba
import numpy as np

from rover_dqn.navigation.actions import ACTION_COUNT, MAX_TURN_SPEED
from rover_dqn.navigation.collision_check import MAX_CLEARANCE_METERS, CommandCheck
from rover_dqn.navigation.command_history import MAX_DELAY_TICKS, TICK_SECONDS
from rover_dqn.navigation.footprint import Footprint, compute_signed_distance

SECTOR_COUNT = 24
SECTOR_SCALE_METERS = 0.4
FEATURE_COUNT = SECTOR_COUNT + 4 * ACTION_COUNT + 24


def build_features(
    check: CommandCheck,
    footprint: Footprint,
    subgoals: np.ndarray,
    velocity: np.ndarray,
    command: np.ndarray,
    pending_commands: np.ndarray,
    speed_limits: np.ndarray,
) -> np.ndarray:
    """Return float32 (FEATURE_COUNT,), with magnitudes near 1. `subgoals` are in the base frame."""
    ranges, bearings = np.hypot(*subgoals.T), np.arctan2(subgoals[:, 1], subgoals[:, 0])
    pending_motion = 2 * TICK_SECONDS * pending_commands.sum(axis=0)
    groups = (
        _measure_sector_proximities(check.obstacles, footprint.supports),
        *(~check.allowed_mask, 1 - check.stop_clearances / MAX_CLEARANCE_METERS),
        *(1 - check.free_fractions, 2 * check.unseen_fractions),
        *(ranges.clip(max=2), 3 * np.sin(bearings), 2 * np.cos(bearings)),
        *(2 * velocity, 2 * command, 2 * pending_motion),
        (speed_limits[0], min(speed_limits[1], MAX_TURN_SPEED), bearings[0], bearings[1]),
        (len(pending_commands) / MAX_DELAY_TICKS,),
        4 * np.array([footprint.front, footprint.rear, footprint.half_width, footprint.radius]),
    )
    return np.concatenate(groups, dtype=np.float32)


@numba.njit(cache=True)
def _measure_sector_proximities(obstacles: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """Return 1 for a sector with an obstacle at the footprint, and 0 for an empty one."""
    distances = np.full(SECTOR_COUNT, np.inf)
    for x, y in obstacles:
        sector = round(math.atan2(y, x) / math.tau * SECTOR_COUNT) % SECTOR_COUNT
        distances[sector] = min(distances[sector], compute_signed_distance(supports, x, y))
    return np.exp(-np.maximum(distances, 0) / SECTOR_SCALE_METERS)
