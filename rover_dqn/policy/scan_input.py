"""The input of a policy that embeds a pretrained range estimator.

It is `BEAM_COUNT` ranges in meters, from left to right, along the ground rays of the camera that
the policy was trained for. Each is measured forward from the axle, as in `info["ranges"]`.
"""

import math
from collections.abc import Sequence

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.robot_spec import CameraSpec
from rover_dqn.core.spaces import ArraySpec
from rover_dqn.geometry.camera import CameraIntrinsics, compute_ground_rays
from rover_dqn.perception.canonical_view import HALF_SIZE, MAX_RANGE_METERS, CanonicalView
from rover_dqn.perception.range_estimator import RangeEstimator

BEAM_COUNT = 24
# A beam this far outside the scan's known bearings repeats the outermost known range.
BEARING_TOLERANCE = math.radians(4)


def build_training_view(
    image_spec: ArraySpec, camera: CameraSpec, geometry: RobotGeometry
) -> CanonicalView:
    """Return the view of the training environment's frames."""
    height, width, _ = image_spec.shape
    intrinsics = CameraIntrinsics.from_horizontal_fov(camera.horizontal_fov, width, height)
    return CanonicalView(intrinsics, geometry, HALF_SIZE)


def estimate_ranges(
    estimator: RangeEstimator, frames: np.ndarray, view: CanonicalView, camera: CameraSpec
) -> np.ndarray:
    """Return the input (batch, BEAM_COUNT) of a policy for `camera`, from frames of `view`."""
    return project_scans(list(estimator.estimate_scans(frames, view)), camera)


def project_scans(scans: Sequence[RangeScan], camera: CameraSpec) -> np.ndarray:
    """Return the range of the nearest obstacle in each beam of `camera`: (scan, BEAM_COUNT).

    A free beam has MAX_RANGE_METERS. An unknown beam has 0, and so counts as blocked.
    """
    origin, directions = compute_ground_rays(BEAM_COUNT, **camera.model_dump())
    slopes, slope_spacing = directions[:, 1], directions[0, 1] - directions[1, 1]
    ranges = np.zeros((len(scans), BEAM_COUNT), np.float32)
    for scan, scan_ranges in zip(scans, ranges, strict=True):
        x, y = (scan.compute_points() - origin).T
        indices = np.flatnonzero(x > 0)  # This excludes NaN.
        if not len(indices):
            continue
        indices = indices[np.argsort(y[indices] / x[indices])]
        point_slopes = y[indices] / x[indices]
        distances = np.where(
            np.isposinf(scan.ranges[indices]), MAX_RANGE_METERS, x[indices] + origin[0]
        )
        # Besides its own points, a beam takes the nearest one in bearing, so that none is empty.
        offsets = abs(slopes[:, None] - point_slopes)
        member_mask = offsets <= offsets.min(axis=1, keepdims=True).clip(slope_spacing / 2)
        nearest_distances = np.where(member_mask, distances, np.inf).min(axis=1)
        scan_ranges[:] = np.where(find_known_beams(scan, camera), nearest_distances, 0)
    return ranges


def find_known_beams(scan: RangeScan, camera: CameraSpec) -> np.ndarray:
    """Return a mask (BEAM_COUNT,) of the beams of `camera` whose bearings `scan` has observed."""
    _, directions = compute_ground_rays(BEAM_COUNT, **camera.model_dump())
    bearings, unknown_mask = np.arctan(directions[:, 1]), np.isnan(scan.ranges)
    if unknown_mask.all():
        return np.zeros(BEAM_COUNT, bool)
    clipped_bearings = bearings.clip(*scan.bearings[~unknown_mask][[0, -1]])
    has_known_neighbors = np.interp(clipped_bearings, scan.bearings, unknown_mask) == 0
    return has_known_neighbors & (abs(bearings - clipped_bearings) <= BEARING_TOLERANCE)
