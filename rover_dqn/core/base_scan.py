"""A range scan from the origin of the robot's base frame, as a `LaserScan` holds it."""

import math
from typing import NamedTuple

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.geometry.se2 import rotate_points

MAX_ANGLE_INCREMENT = math.radians(1.5)
# Adjacent beams end on one surface if their ranges differ by less than this fraction.
MAX_SURFACE_RANGE_STEP = 0.25


class BaseScan(NamedTuple):
    """`ranges` in meters at evenly spaced `angles`. +inf is free, and NaN is unknown."""

    angles: np.ndarray
    ranges: np.ndarray
    max_range: float


def convert_to_base_scan(scan: RangeScan, min_ranges: np.ndarray) -> BaseScan:
    """Return `scan` as seen from the base frame's origin.

    The angles span each beam from its element of `min_ranges`, in meters, to the scan's maximum
    range, so they are the same for all frames of a camera. A direction that ends behind an
    obstacle, as the camera sees it, is unknown.
    """
    beam_width = scan.bearings[1] - scan.bearings[0]
    increment = beam_width / math.ceil(beam_width / MAX_ANGLE_INCREMENT)
    edge_bearings = scan.bearings[:, None] + np.array([-0.5, 0.5]) * beam_width

    def compute_edges(ranges: np.ndarray) -> np.ndarray:
        """Return the right and the left end (beams, 2, 2) of each beam at `ranges`."""
        return scan.origin + rotate_points(np.outer(ranges, (1, 0))[:, None], edge_bearings)

    far_edges = compute_edges(np.full_like(scan.bearings, scan.max_range))
    extent = _compute_angles(np.concatenate([compute_edges(min_ranges), far_edges]))
    angles = np.arange(extent.min() + increment / 2, extent.max(), increment)
    max_range = float(np.linalg.norm(far_edges, axis=-1).min())

    ranges = np.full_like(angles, np.nan)
    free_edges = far_edges[np.isposinf(scan.ranges)]
    ranges[np.isfinite(_rasterize_segments(free_edges, angles))] = np.inf
    obstacle_ranges = np.where(np.isfinite(scan.ranges), scan.ranges, np.nan)
    edges = compute_edges(obstacle_ranges)
    nearest = _rasterize_segments(edges[np.isfinite(obstacle_ranges)], angles)
    is_connected = abs(np.diff(np.log(obstacle_ranges))) < MAX_SURFACE_RANGE_STEP
    connections = np.stack([edges[:-1, 1], edges[1:, 0]], axis=1)[is_connected]
    nearest = np.where(np.isinf(nearest), _rasterize_segments(connections, angles), nearest)
    ranges = np.where(np.isfinite(nearest), nearest, ranges)
    return BaseScan(angles, np.where(ranges > max_range, np.inf, ranges), max_range)


def _compute_angles(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[..., 1], points[..., 0])


def _rasterize_segments(segments: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the range to the nearest of `segments` (count, 2, 2) at each of `angles`, or +inf.

    A segment also counts at the angle nearest to it, so that none is lost between two.
    """
    starts, ends = _compute_angles(segments).T
    half_widths = ((ends - starts + math.pi) % math.tau - math.pi) / 2
    offsets = abs((angles - (starts + half_widths)[:, None] + math.pi) % math.tau - math.pi)
    overlap_mask = offsets <= np.maximum(abs(half_widths), offsets.min(axis=1))[:, None]
    distances = np.linalg.norm(segments, axis=-1).min(axis=1, keepdims=True)
    return np.where(overlap_mask, distances, np.inf).min(axis=0, initial=np.inf)
