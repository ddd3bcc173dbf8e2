"""A grid that accumulates range scans in the odometry's frame, and moves with the robot."""

import math

import cv2
import numba
import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.geometry.se2 import transform_points
from rover_dqn.navigation.footprint import Footprint, compute_signed_distance

RESOLUTION_METERS = 0.05
SIZE_CELLS = 480
SHIFT_CELLS = 40  # The grid moves in multiples of this.
# A cell's evidence rises with each beam that ends in it, and falls with each that crosses it.
OCCUPIED_EVIDENCE, CONFIRMED_EVIDENCE, MAX_EVIDENCE = 1.0, 3.0, 4.0
HIT_EVIDENCE, MISS_EVIDENCE = 1.8, 0.9
# A hit counts half if it has this expected error, and a miss if it is at this range.
HALF_HIT_DEVIATION_METERS, HALF_MISS_RANGE_METERS = 0.2, 2.0
# Within the blind range, a beam can pass above or below an obstacle.
BLIND_MISS_FACTOR = 0.15
# A hit with a larger expected error raises a cell to proportionally less than the maximum.
CONFIRMING_DEVIATION_METERS = 0.12
# An obstacle is assumed to be this deep, except in cells that have been free.
OBSTACLE_DEPTH_METERS = 0.2
TRANSIENT_DECAY, TRANSIENT_INTERVAL_SCANS, TRANSIENT_MIN_GAP_METERS = 0.3, 5, 0.5
_RAY_OFFSETS = (-0.33, 0.0, 0.33)  # In beam widths.

Window = tuple[slice, slice]


class Costmap:
    """Cell [i, j] has its center at `origin` + RESOLUTION_METERS * (i, j).

    `seen_mask` marks the cells that a beam or the footprint has covered. An obstacle in a cell
    that has been free may be a passing one: unless it is confirmed or near, its evidence decays.
    """

    def __init__(self, position: np.ndarray) -> None:
        self.origin = position - RESOLUTION_METERS * (SIZE_CELLS // 2)
        self.evidence = np.zeros((SIZE_CELLS, SIZE_CELLS), np.float32)
        self.seen_mask = np.zeros_like(self.evidence, bool)
        self._cleared_mask = np.zeros_like(self.seen_mask)
        self._scan_indices, self._scan_count = np.zeros_like(self.evidence, np.int32), 0

    def add_scan(
        self, scan: RangeScan, pose: np.ndarray, footprint: Footprint, blind_range: float
    ) -> None:
        """Add `scan`, taken at `pose` by a camera that sees all of an obstacle at `blind_range`."""
        self._move_to(pose[:2])
        self._scan_count += 1
        _trace_beams(
            (self.evidence, self.seen_mask, self._cleared_mask, self._scan_indices),
            self._scan_count,
            self.convert_to_grid(transform_points(pose, np.array(scan.origin, float))),
            scan.bearings + pose[2],
            np.array([scan.ranges, scan.deviations], float),
            float(scan.max_range),
            float(blind_range),
        )
        _clear_footprint(
            (self.evidence, self.seen_mask),
            self.convert_to_grid(pose[:2]),
            pose[2],
            footprint.supports,
            footprint.radius,
        )
        if self._scan_count % TRANSIENT_INTERVAL_SCANS == 0:
            center = self.convert_to_grid(pose[:2])
            min_radius = (footprint.radius + TRANSIENT_MIN_GAP_METERS) / RESOLUTION_METERS
            _decay_transient_cells(self.evidence, self._cleared_mask, center, min_radius)

    def decay_evidence(self, position: np.ndarray, radius: float, amount: float) -> None:
        """Subtract `amount` around `position`, in unconfirmed cells. Obstacles become unseen."""
        window = self.get_window(position - radius, position + radius)
        evidence = self.evidence[window]
        self.seen_mask[window] &= evidence < OCCUPIED_EVIDENCE
        np.maximum(evidence - amount, 0, out=evidence, where=evidence < CONFIRMED_EVIDENCE)

    def find_obstacles(self, position: np.ndarray, radius: float) -> np.ndarray:
        """Return the centers (count, 2) of the occupied cells in a square around `position`."""
        window = self.get_window(position - radius, position + radius)
        indices = np.argwhere(self.evidence[window] >= OCCUPIED_EVIDENCE)
        return self.get_window_origin(window) + RESOLUTION_METERS * indices

    def compute_clearances(self, window: Window) -> np.ndarray:
        """Return each cell's distance in meters to the nearest occupied cell of `window`."""
        free_mask = (self.evidence[window] < OCCUPIED_EVIDENCE).view(np.uint8)
        return cv2.distanceTransform(free_mask, cv2.DIST_L2, 5) * np.float32(RESOLUTION_METERS)

    def get_window(self, low: np.ndarray, high: np.ndarray) -> Window:
        """Return the cells between two corner positions, with even bounds, clipped to the grid."""
        (x0, y0), (x1, y1) = (self.convert_to_grid(corner).tolist() for corner in (low, high))
        x0, y0, x1, y1 = (min(max(2 * int(v / 2), 0), SIZE_CELLS) for v in (x0, y0, x1 + 2, y1 + 2))
        return slice(x0, x1), slice(y0, y1)

    def get_window_origin(self, window: Window) -> np.ndarray:
        return self.origin + RESOLUTION_METERS * np.array([window[0].start, window[1].start])

    def convert_to_grid(self, positions: np.ndarray) -> np.ndarray:
        return (positions - self.origin) / RESOLUTION_METERS

    def _move_to(self, position: np.ndarray) -> None:
        offset = self.convert_to_grid(position) - SIZE_CELLS // 2
        shift = SHIFT_CELLS * (offset / SHIFT_CELLS).astype(int)
        if shift.any():
            self.origin = self.origin + RESOLUTION_METERS * shift
            source, target = (
                tuple(slice(max(count, 0), max(SIZE_CELLS + count, 0)) for count in counts)
                for counts in (shift, -shift)
            )
            for grid in (self.evidence, self.seen_mask, self._cleared_mask):
                retained = grid[source].copy()
                grid[:], grid[target] = 0, retained


@numba.njit(cache=True)
def _trace_beams(
    grids: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    scan_index: int,
    start: np.ndarray,
    bearings: np.ndarray,
    beams: np.ndarray,
    max_range: float,
    blind_range: float,
) -> None:
    """Update each cell at most once, hits first. `beams` holds ranges and their deviations."""
    evidence, seen_mask, cleared_mask, scan_indices = grids
    beam_width = bearings[1] - bearings[0]
    for is_hit in (True, False):
        for index in range(len(bearings)):
            length, deviation = beams[0, index], beams[1, index]
            if math.isnan(length) or (is_hit and length > max_range):
                continue
            first, last = length, length + OBSTACLE_DEPTH_METERS
            if not is_hit:
                gap = 0 if length > max_range else min(deviation, length / 2)
                first, last = 0.0, min(length, max_range) - gap - RESOLUTION_METERS
            for offset in _RAY_OFFSETS:
                angle = bearings[index] + offset * beam_width
                dx, dy = math.cos(angle) / RESOLUTION_METERS, math.sin(angle) / RESOLUTION_METERS
                distance = first
                while distance <= last:
                    i, j = int(start[0] + dx * distance + 0.5), int(start[1] + dy * distance + 0.5)
                    is_known_free = distance > length and cleared_mask[i, j]
                    if scan_indices[i, j] != scan_index and not is_known_free:
                        scan_indices[i, j], seen_mask[i, j] = scan_index, True
                        if is_hit:
                            limit = MAX_EVIDENCE * CONFIRMING_DEVIATION_METERS / (deviation + 1e-6)
                            change = HIT_EVIDENCE / (1 + deviation / HALF_HIT_DEVIATION_METERS)
                            change = min(change, max(limit - evidence[i, j], 0))
                        else:
                            change = -MISS_EVIDENCE / (1 + (distance / HALF_MISS_RANGE_METERS) ** 2)
                            change *= BLIND_MISS_FACTOR if distance < blind_range else 1
                        evidence[i, j] = min(max(evidence[i, j] + change, 0), MAX_EVIDENCE)
                        cleared_mask[i, j] |= evidence[i, j] == 0
                    distance += 0.8 * RESOLUTION_METERS


@numba.njit(cache=True)
def _decay_transient_cells(
    evidence: np.ndarray, cleared_mask: np.ndarray, center: np.ndarray, min_radius: float
) -> None:
    for i in range(SIZE_CELLS):
        for j in range(SIZE_CELLS):
            is_transient = cleared_mask[i, j] and 0 < evidence[i, j] < CONFIRMED_EVIDENCE
            if is_transient and math.hypot(i - center[0], j - center[1]) > min_radius:
                evidence[i, j] = max(evidence[i, j] - TRANSIENT_DECAY, 0)
                # An obstacle that is found here again has not moved.
                cleared_mask[i, j] = evidence[i, j] > 0


@numba.njit(cache=True)
def _clear_footprint(
    grids: tuple[np.ndarray, np.ndarray],
    center: np.ndarray,
    yaw: float,
    supports: np.ndarray,
    radius: float,
) -> None:
    """Mark the cells under the robot as seen, and free those that are well inside its outline."""
    evidence, seen_mask = grids
    cos, sin = math.cos(yaw) * RESOLUTION_METERS, math.sin(yaw) * RESOLUTION_METERS
    reach = int(radius / RESOLUTION_METERS) + 3
    for i in range(int(center[0]) - reach, int(center[0]) + reach + 1):
        for j in range(int(center[1]) - reach, int(center[1]) + reach + 1):
            dx, dy = i - center[0], j - center[1]
            distance = compute_signed_distance(supports, cos * dx + sin * dy, cos * dy - sin * dx)
            seen_mask[i, j] |= distance < RESOLUTION_METERS
            if distance < -RESOLUTION_METERS / 2:
                evidence[i, j] = 0
