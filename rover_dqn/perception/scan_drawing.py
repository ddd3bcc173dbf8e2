"""A range scan, drawn on the floor of the camera frame that it came from."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.geometry.se3 import OPTICAL_AXES
from rover_dqn.perception.canonical_view import CanonicalView, project_rays

# Ranges in meters, and their RGB colors.
COLOR_RANGES, COLORS = (0.5, 1.25, 2.5), np.array([(255, 40, 40), (255, 220, 0), (0, 230, 90)])
TOP_VIEW_WIDTH_METERS = 4.8
_SAMPLE_COUNT = 24
_FONT, _WHITE = cv2.FONT_HERSHEY_SIMPLEX, (255, 255, 255)


def draw_scan(frame: np.ndarray, scan: RangeScan, view: CanonicalView) -> np.ndarray:
    """Return a copy of the RGB `frame` with a mark on the floor below each obstacle.

    An obstacle that is nearer than the floor in view is marked at the edge of the frame.
    """
    image, scale = frame.copy(), max(frame.shape[:2]) / 640
    obstacle_mask = np.isfinite(scan.ranges)
    if not obstacle_mask.any():
        return image
    ranges, beam_width = scan.ranges[obstacle_mask], scan.bearings[1] - scan.bearings[0]
    bearings = scan.bearings[obstacle_mask, None, None] + np.array([-0.5, 0, 0.5]) * beam_width
    # From the floor up to the top of the view; axes are the beam, the sample and the beam's part.
    slopes = np.linspace(view.camera_height / ranges, view.slopes[0], _SAMPLE_COUNT, axis=1)
    rays = np.stack(np.broadcast_arrays(np.cos(bearings), np.sin(bearings), -slopes[..., None]), -1)
    pixels, visible_mask = project_rays(view.camera, rays @ view.rotation @ OPTICAL_AXES)
    for distance, beam_pixels, mask in zip(ranges, pixels, visible_mask[..., 1], strict=True):
        if mask.any():
            line = beam_pixels[mask.argmax()].round().astype(np.int32)
            thickness = max(round(5 * scale), 2)
            cv2.polylines(image, [line], False, _compute_color(distance), thickness, cv2.LINE_AA)
    return image


def draw_top_view(
    scan: RangeScan, footprint: Sequence[tuple[float, float]] | None, size: int
) -> np.ndarray:
    """Return a square RGB image of `scan` from above, with a ring for each meter of range."""
    image = np.full((size, size, 3), 32, np.uint8)
    pixels_per_meter = size / TOP_VIEW_WIDTH_METERS

    def convert_points(points: np.ndarray) -> np.ndarray:
        offsets = (points - scan.origin)[..., ::-1] * pixels_per_meter
        return ((size / 2, 0.88 * size) - offsets).round().astype(np.int32)

    origin = convert_points(np.array(scan.origin)).tolist()
    known_mask = ~np.isnan(scan.ranges)
    half_width = (scan.bearings[1] - scan.bearings[0]) / 2
    right_ends, left_ends = (
        convert_points(replace(scan, bearings=scan.bearings + offset).compute_points()[known_mask])
        for offset in (-half_width, half_width)
    )
    for right, left in zip(right_ends, left_ends, strict=True):
        cv2.fillConvexPoly(image, np.array([origin, right, left]), (72, 76, 84))
    for meters in range(1, math.ceil(TOP_VIEW_WIDTH_METERS)):
        radius, gray = round(meters * pixels_per_meter), (140, 140, 140)
        cv2.circle(image, origin, radius, gray, 1, cv2.LINE_AA)
        position = origin[0] + 4, origin[1] - 4 - radius
        cv2.putText(image, f"{meters} m", position, _FONT, size / 1000, gray, 1, cv2.LINE_AA)
    for distance, right, left in zip(scan.ranges[known_mask], right_ends, left_ends, strict=True):
        if math.isfinite(distance):
            cv2.line(image, right, left, _compute_color(distance), 4, cv2.LINE_AA)
    if footprint:
        outline = convert_points(np.array(footprint))
        cv2.polylines(image, [outline], True, _WHITE, 1, cv2.LINE_AA)
    cv2.circle(image, origin, 3, _WHITE, -1, cv2.LINE_AA)
    return image


def _compute_color(distance: float) -> list[float]:
    return [float(np.interp(distance, COLOR_RANGES, channel)) for channel in COLORS.T]


def draw_caption(image: np.ndarray, text: str) -> None:
    """Write `text` at the top of the RGB `image`, in place."""
    scale = image.shape[1] / 1280
    for index, line in enumerate(textwrap.wrap(text, 64)):
        origin = round(16 * scale), round(40 * scale * (index + 1))
        (width, height), baseline = cv2.getTextSize(line, _FONT, scale, 1)
        cv2.rectangle(
            image, (0, origin[1] - height - 3), (width + 2 * origin[0], origin[1] + baseline), 0, -1
        )
        cv2.putText(image, line, origin, _FONT, scale, _WHITE, 1, cv2.LINE_AA)
