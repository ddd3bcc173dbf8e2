"""Recordings of evaluation episodes, and their top-down images, for reports and videos."""

import math

import cv2
import numpy as np

from rover_dqn.envs.gazebo.pedestrians import PEDESTRIAN_RADIUS_METERS
from rover_dqn.navigation.goal_checker import GOAL_TOLERANCE_METERS

# "reward", "image" if an observation is one, and some keys of the environment's `info`. Each array
# has a row for every step that reported it, starting with the reset.
EpisodeRecording = dict[str, np.ndarray]
Color = tuple[int, int, int]
_BANANA_MAP_BOUNDS = (-50, 50, -50, 50)

_OBSTACLE_GRAY, _FLOOR_GRAY = 90, 245
_TRAJECTORY_COLOR, _GOAL_COLOR = (30, 100, 200), (160, 40, 170)
_START_COLOR, _END_COLOR, _CONTACT_COLOR = (30, 160, 60), (255, 115, 13), (220, 30, 30)
_PEDESTRIAN_COLOR = (150, 110, 70)
_TICK_COLOR = (0, 150, 160)
_TICK_SPACINGS_METERS = (1, 2, 5, 10, 20)
_MAX_TICK_COUNT = 9
_BANANA_COLORS_BY_REWARD = {1: (235, 170, 20), -1: (50, 45, 190)}


def get_camera_frames(recording: EpisodeRecording, step_indices: np.ndarray) -> np.ndarray | None:
    """Return the frames at `step_indices`, shape (steps, height, width, channels), or None.

    The frames of a banana episode with vector observations are rendered from its poses.
    """
    if "image" in recording:
        return recording["image"][step_indices]
    if not {"pose", "bananas"} <= recording.keys():
        return None
    from rover_dqn.envs.banana.camera import render_frames  # Deferred import: Numba loads slowly.

    poses, bananas = (recording[key][step_indices].astype(float) for key in ("pose", "bananas"))
    return render_frames(poses, bananas)


def has_trajectory(recording: EpisodeRecording) -> bool:
    return "pose" in recording and ("map" in recording or "bananas" in recording)


def draw_floor_plan(recording: EpisodeRecording, size: int) -> np.ndarray:
    """Return a top-down RGB image, shape (size, size, 3), of the episode's obstacles.

    If `recording` has "scene_center", the edges show coordinates in the world frame.
    """
    occupancy = np.rot90(recording["map"][0]) if "map" in recording else np.zeros((1, 1))
    background = np.where(occupancy, _OBSTACLE_GRAY, _FLOOR_GRAY).astype(np.uint8)
    image = cv2.cvtColor(cv2.resize(background, (size, size)), cv2.COLOR_GRAY2RGB)
    if "scene_center" in recording:
        _draw_coordinates(image, recording)
    return image


def draw_trajectory(
    recording: EpisodeRecording,
    size: int,
    step_count: int | None = None,
    floor_plan: np.ndarray | None = None,
) -> np.ndarray:
    """Return the floor plan with the first `step_count` steps, or all of them.

    The start is green. The end is orange, or red after a contact. `floor_plan` is an earlier
    result of `draw_floor_plan` to reuse.
    """
    image = draw_floor_plan(recording, size) if floor_plan is None else floor_plan.copy()
    poses = recording["pose"][:step_count]
    draw_path(image, recording | {"pose": poses}, _TRAJECTORY_COLOR)
    trajectory = _convert_to_pixels(poses, recording, size)
    if "bananas" in recording:
        positions = _convert_to_pixels(recording["bananas"][:step_count][-1], recording, size)
        groups, reward_signs = np.split(positions, 2), np.sign(recording["reward"][:step_count])
        for bananas, (reward, color) in zip(groups, _BANANA_COLORS_BY_REWARD.items(), strict=True):
            _draw_circles(image, bananas, size // 120, color)
            _draw_circles(image, trajectory[reward_signs == reward], size // 60, color, 2)
    pixels_per_meter = size / np.ptp(_get_bounds(recording)[:2])
    if "pedestrians" in recording:
        pedestrians = recording["pedestrians"][:step_count][-1]
        centers = _convert_to_pixels(pedestrians[np.isfinite(pedestrians[:, 0])], recording, size)
        radius = round(PEDESTRIAN_RADIUS_METERS * pixels_per_meter)
        _draw_circles(image, centers, radius, _PEDESTRIAN_COLOR)
    if "goal" in recording:
        tolerance = recording.get("goal_tolerance", [GOAL_TOLERANCE_METERS])[0]
        radius = round(tolerance * pixels_per_meter)
        goal = _convert_to_pixels(recording["goal"][:1], recording, size)
        _draw_circles(image, goal, radius, _GOAL_COLOR, 2)
    has_contact = "contact" in recording and recording["contact"][:step_count][-1]
    _draw_circles(image, trajectory[:1], size // 80, _START_COLOR)
    _draw_circles(image, trajectory[-1:], size // 45, _CONTACT_COLOR if has_contact else _END_COLOR)
    return image


def draw_path(
    image: np.ndarray, recording: EpisodeRecording, color: Color, mark_end: bool = False
) -> None:
    """Draw the line through the poses of `recording` on `image`, its floor plan."""
    points = _convert_to_pixels(recording["pose"], recording, len(image))
    cv2.polylines(image, [points], False, color, 1, cv2.LINE_AA)
    if mark_end:
        _draw_circles(image, points[-1:], len(image) // 100, color)


def _draw_coordinates(image: np.ndarray, recording: EpisodeRecording) -> None:
    """Label x along the bottom edge and y along the left edge, in meters."""
    size, center = len(image), recording["scene_center"][0]
    x_range, y_range = _get_bounds(recording).reshape(2, 2) + center[:, None]
    spacing = next(
        (s for s in _TICK_SPACINGS_METERS if np.ptp(x_range) / s <= _MAX_TICK_COUNT),
        _TICK_SPACINGS_METERS[-1],
    )
    for axis, (low, high) in enumerate((x_range, y_range)):
        # The margin keeps each label inside the image, and off the other axis's.
        margin = 0.06 * (high - low)
        for value in range(
            spacing * math.ceil((low + margin) / spacing), math.floor(high - margin) + 1, spacing
        ):
            x, y = _convert_to_pixels(value - center[None], recording, size)[0].tolist()
            start, end = ((x, size - 6), (x, size)) if axis == 0 else ((0, y), (6, y))
            origin = (x - 4 * len(str(value)), size - 10) if axis == 0 else (9, y + 4)
            cv2.line(image, start, end, _TICK_COLOR)
            cv2.putText(
                image,
                str(value),
                origin,
                cv2.FONT_HERSHEY_SIMPLEX,
                0.4,
                _TICK_COLOR,
                1,
                cv2.LINE_AA,
            )


def _get_bounds(recording: EpisodeRecording) -> np.ndarray:
    """Return the left, right, bottom and top edges of the floor plan, in the poses' frame."""
    return np.asarray(recording.get("map_bounds", [_BANANA_MAP_BOUNDS])[0])


def _convert_to_pixels(positions: np.ndarray, recording: EpisodeRecording, size: int) -> np.ndarray:
    left, right, bottom, top = _get_bounds(recording)
    fractions = (positions[:, :2] - (left, top)) / (right - left, bottom - top)
    return (fractions * size).round().astype(np.int32)


def _draw_circles(
    image: np.ndarray, centers: np.ndarray, radius: int, color: Color, thickness: int = cv2.FILLED
) -> None:
    for center in centers.tolist():
        cv2.circle(image, center, radius, color, thickness, cv2.LINE_AA)
