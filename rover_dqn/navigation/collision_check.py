"""Which commands leave a robot able to stop before it touches an obstacle of the costmap."""

import math
from typing import NamedTuple

import numba
import numpy as np

from rover_dqn.geometry.se2 import rotate_points
from rover_dqn.navigation.command_history import TICK_SECONDS
from rover_dqn.navigation.costmap import RESOLUTION_METERS, Costmap
from rover_dqn.navigation.footprint import Footprint, compute_signed_distance

# The drive is assumed to accelerate at once, and to brake at least this hard, in m/s² and rad/s².
# A turn that ends late can also avoid an obstacle, so one that ends at once is simulated too.
LINEAR_DECELERATION, ANGULAR_DECELERATIONS = 1.2, (5.0, 100.0)
# The clearance from the centers of occupied cells that a command must keep, plus its speed times
# MARGIN_SECONDS. A robot that is already nearer may keep its clearance, down to the minimum.
MARGIN_METERS, MARGIN_SECONDS, MIN_MARGIN_METERS = 0.05, 0.08, 0.03
CLEARANCE_TOLERANCE_METERS = 0.003
MAX_CLEARANCE_METERS = 0.4
LOOKAHEAD_SECONDS, LOOKAHEAD_STEP_COUNT = 1.5, 8
MAX_CHECK_STEP_METERS = 0.05


class CommandCheck(NamedTuple):
    """`obstacles` (count, 2) are in the base frame. The other arrays have a row per command."""

    obstacles: np.ndarray
    allowed_mask: np.ndarray
    stop_clearances: np.ndarray  # The least clearance until the robot has stopped, in meters.
    free_fractions: np.ndarray  # Of LOOKAHEAD_SECONDS, for which the command could be held.
    unseen_fractions: np.ndarray  # Of the footprint's boundary, where the robot has stopped.


def compute_max_speed(distance: float, reaction_seconds: float) -> float:
    """Return the m/s from which the robot stops within `distance` meters."""
    offset = LINEAR_DECELERATION * reaction_seconds
    return math.sqrt(offset**2 + 2 * LINEAR_DECELERATION * max(distance, 0)) - offset


def check_commands(
    costmap: Costmap,
    footprint: Footprint,
    pose: np.ndarray,
    velocity: np.ndarray,
    pending_commands: np.ndarray,
    commands: np.ndarray,
    hold_seconds: float,
) -> CommandCheck:
    """Simulate `pending_commands`, then each of `commands` for `hold_seconds`, then a stop.

    Stopping is always allowed. Reversing is allowed only over cells that have been seen.
    """
    speed = max(abs(velocity[0]), commands[:, 0].max())
    reach = speed * (LOOKAHEAD_SECONDS + TICK_SECONDS * len(pending_commands))
    radius = max(reach, 1) + footprint.radius + MAX_CLEARANCE_METERS
    obstacles = rotate_points(costmap.find_obstacles(pose[:2], radius) - pose[:2], -pose[2])
    body = footprint.supports, footprint.radius
    hold_ticks = round(hold_seconds / TICK_SECONDS)
    (is_clear, stop_clearances, free_fractions, stop_poses), (is_clear_if_agile, *_) = (
        _simulate_commands(
            obstacles, body, np.append(velocity, limit), pending_commands, commands, hold_ticks
        )
        for limit in ANGULAR_DECELERATIONS
    )
    unseen_fractions = _measure_unseen_fractions(
        costmap.seen_mask,
        costmap.convert_to_grid(pose[:2]),
        pose[2],
        stop_poses,
        footprint.boundary_points,
    )
    is_blind = (commands[:, 0] < 0) & (unseen_fractions > 0)
    allowed_mask = is_clear & is_clear_if_agile & ~is_blind | ~commands.any(axis=1)
    return CommandCheck(obstacles, allowed_mask, stop_clearances, free_fractions, unseen_fractions)


@numba.njit(cache=True)
def _simulate_commands(
    obstacles: np.ndarray,
    body: tuple[np.ndarray, float],
    drive: np.ndarray,
    pending_commands: np.ndarray,
    commands: np.ndarray,
    hold_ticks: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each command's safety, stop clearance, free fraction and stop pose.

    `drive` holds the linear and angular velocity, and the angular deceleration.
    """
    start = np.append(np.zeros(3), drive)
    for linear, angular in pending_commands:
        _advance_state(start, linear, angular, TICK_SECONDS)
    # An obstacle within the minimum margin must come no nearer, and hides no other.
    offsets, start_clearance = np.zeros(len(obstacles)), MAX_CLEARANCE_METERS
    for index in range(len(obstacles)):
        clearance = _measure_clearance(obstacles[index : index + 1], offsets[index:], body, start)
        offsets[index] = max(MIN_MARGIN_METERS - clearance, 0)
        start_clearance = min(start_clearance, clearance + offsets[index])

    is_clear, stop_poses = np.zeros(len(commands), np.bool_), np.zeros((len(commands), 3))
    stop_clearances, free_fractions = np.zeros(len(commands)), np.zeros(len(commands))
    for index, (linear, angular) in enumerate(commands):
        margin = min(MARGIN_METERS + MARGIN_SECONDS * abs(linear), start_clearance)
        margin = max(margin - CLEARANCE_TOLERANCE_METERS, MIN_MARGIN_METERS - 1e-6)
        state, clearance, travel, tick = start.copy(), MAX_CLEARANCE_METERS, 0.0, 0
        is_moving = True
        while is_moving:
            is_held = tick < hold_ticks
            _advance_state(state, linear * is_held, angular * is_held, TICK_SECONDS)
            is_moving, tick = is_held or state[3] != 0 or state[4] != 0, tick + 1
            travel += (abs(state[3]) + abs(state[4]) * body[1]) * TICK_SECONDS
            if travel > MAX_CHECK_STEP_METERS or not is_moving:
                clearance = min(clearance, _measure_clearance(obstacles, offsets, body, state))
                travel = 0.0
        is_clear[index], stop_clearances[index] = clearance >= margin, clearance
        stop_poses[index] = state[:3]

        state = start.copy()
        for _ in range(LOOKAHEAD_STEP_COUNT):
            _advance_state(state, linear, angular, LOOKAHEAD_SECONDS / LOOKAHEAD_STEP_COUNT)
            if _measure_clearance(obstacles, offsets, body, state) < margin:
                break
            free_fractions[index] += 1 / LOOKAHEAD_STEP_COUNT
    return is_clear, stop_clearances, free_fractions, stop_poses


@numba.njit(cache=True)
def _advance_state(state: np.ndarray, linear: float, angular: float, seconds: float) -> None:
    """Advance `state`, which is (x, y, yaw, m/s, rad/s, rad/s² of braking), under a command."""
    state[3] = _approach_speed(state[3], linear, LINEAR_DECELERATION * seconds)
    state[4] = _approach_speed(state[4], angular, state[5] * seconds)
    heading = state[2] + state[4] * seconds / 2
    state[0] += state[3] * seconds * math.cos(heading)
    state[1] += state[3] * seconds * math.sin(heading)
    state[2] += state[4] * seconds


@numba.njit(cache=True)
def _approach_speed(speed: float, target: float, max_decrease: float) -> float:
    if speed > max_decrease:
        return max(target, speed - max_decrease)
    return min(target, speed + max_decrease) if speed < -max_decrease else target


@numba.njit(cache=True, fastmath=True)
def _measure_clearance(
    obstacles: np.ndarray, offsets: np.ndarray, body: tuple[np.ndarray, float], pose: np.ndarray
) -> float:
    """Return the least distance plus offset of `obstacles`, from the footprint at `pose`."""
    supports, radius = body
    cos, sin, clearance = math.cos(pose[2]), math.sin(pose[2]), MAX_CLEARANCE_METERS
    for index in range(len(obstacles)):
        dx, dy = obstacles[index, 0] - pose[0], obstacles[index, 1] - pose[1]
        if dx * dx + dy * dy < (radius + max(clearance, 0)) ** 2:
            distance = compute_signed_distance(supports, cos * dx + sin * dy, cos * dy - sin * dx)
            clearance = min(clearance, distance + offsets[index])
    return clearance


@numba.njit(cache=True)
def _measure_unseen_fractions(
    seen_mask: np.ndarray, center: np.ndarray, yaw: float, poses: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return the fraction of `points` in unseen cells, at `poses` relative to `center`, `yaw`."""
    fractions = np.zeros(len(poses))
    heading = complex(math.cos(yaw), math.sin(yaw)) / RESOLUTION_METERS
    for index, (x, y, angle) in enumerate(poses):
        rotation = complex(math.cos(angle), math.sin(angle))
        for point_x, point_y in points:
            offset = heading * (complex(x, y) + rotation * complex(point_x, point_y))
            i, j = int(center[0] + offset.real + 0.5), int(center[1] + offset.imag + 0.5)
            is_inside = min(i, j) >= 0 and max(i, j) < len(seen_mask)
            fractions[index] += not (is_inside and seen_mask[i, j])
    return fractions / len(points)
