"""Labeled frames: a random robot, camera, pose and lighting in a scene."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from rover_dqn.core.robot_geometry import MAX_HIDDEN_RANGE_METERS, RobotGeometry
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import build_rotation, normalize_vectors
from rover_dqn.perception.canonical_view import CanonicalView
from rover_dqn.perception.range_estimator import MIN_OBSTACLE_HEIGHT_METERS
from rover_dqn.pretraining.renderer import Hits, Lighting, Renderer
from rover_dqn.pretraining.sensor import develop_image

SAMPLES_PER_CELL_SIDE = 6  # Rays along each side of a cell, which is one beam wide.
MIN_CLEARANCE_METERS = 0.14
MAX_POSE_ATTEMPTS = 200
_YAWS = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_HORIZONTAL_DIRECTIONS = np.column_stack([np.cos(_YAWS), np.sin(_YAWS), np.zeros_like(_YAWS)])


class Sample(NamedTuple):
    """A canonical view, with the labels of its cells (rows, beams). Inverse ranges are in 1/m."""

    image: np.ndarray
    geometry: np.ndarray
    obstacle_inverse_ranges: np.ndarray  # Of the nearest point that the robot would hit, or 0.
    surface_inverse_ranges: np.ndarray  # The mean over everything that the cell shows.
    raised_fractions: np.ndarray  # The fraction of the cell that is not floor.


def sample_robot(rng: np.random.Generator) -> tuple[CameraIntrinsics, RobotGeometry]:
    """Return a camera and its robot, from the whole supported range."""
    while True:
        fov = math.radians(55 * (180 / 55) ** rng.random() ** 2)
        image_height = int(rng.choice([480, 360], p=(0.7, 0.3)))
        if fov > math.radians(rng.uniform(100, 130)):
            center = 319.5, (image_height - 1) / 2
            camera = CameraIntrinsics(640, image_height, 640 / fov, 640 / fov, *center, (), True)
            half_vertical_fov = image_height / 2 / camera.fy
        else:
            camera = CameraIntrinsics.from_horizontal_fov(fov, 640, image_height)
            half_vertical_fov = math.atan(image_height / 2 / camera.fy)
        height = 0.05 + 0.75 * rng.random() ** 1.6
        pitch = math.radians(rng.triangular(-6, 30 * height, 36))
        roll = rng.normal(0, rng.choice([0, 0.02, 0.12], p=(0.6, 0.25, 0.15)))
        bumper_x = rng.uniform(0, min(0.35, 1.5 * height)) * rng.random()
        if height < (1 + bumper_x) * math.tan(min(pitch + half_vertical_fov, 1.5)):
            break
    half_width = rng.uniform(0.08, 0.25)
    footprint = (
        (bumper_x, half_width),
        (-0.2, half_width),
        (-0.2, -half_width),
        (bumper_x, -half_width),
    )
    robot_height = height * rng.choice(
        [rng.uniform(0.65, 1), 1.1, rng.uniform(1, 2.5)], p=(0.2, 0.3, 0.5)
    )
    hidden_range = min(rng.uniform(1, 3) * bumper_x, MAX_HIDDEN_RANGE_METERS) * (rng.random() < 0.5)
    pose = (0, 0, height), (roll, pitch, 0)
    return camera, RobotGeometry(*pose, footprint, max(robot_height, 0.08), "", hidden_range)


def sample_lighting(
    half_size: np.ndarray, is_idealized: bool, rng: np.random.Generator
) -> Lighting:
    """Return ceiling lamps, or one distant sun. Their mean irradiance on the floor is about 1."""
    if is_idealized or rng.random() < 0.3:
        position = np.append(rng.normal(0, 12, 2), 20)
        lamps, radius = np.array([[*position, position @ position]]), rng.choice([0.0, 0.0, 2.0])
    else:
        lamp_count, radius = rng.integers(1, 7), rng.uniform(0.05, 0.6)
        positions = rng.uniform((*-half_size, 2.2), (*half_size, 3.2), (lamp_count, 3))
        lamps = np.column_stack([positions, rng.uniform(6, 20, lamp_count) / lamp_count])
    lamp_color, sky_color = np.exp(rng.normal(0, 0.12, (2, 1)) * (1, 0, -1)).astype(np.float32)
    return Lighting(
        lamps.astype(np.float32),
        lamp_radius=radius,
        lamp_color=lamp_color,
        sky_color=sky_color * np.float32(0.1 * 15 ** rng.random()),
        floor_gloss=rng.uniform(0.15, 1) * (rng.random() < 0.6 and not is_idealized),
        floor_roughness=0.012 * 12 ** rng.random(),
        has_shadows=rng.random() < (0.3 if is_idealized else 0.78),
    )


def render_samples(
    renderer: Renderer,
    half_size: np.ndarray,
    size: tuple[int, int],
    rng: np.random.Generator,
    idealized_probability: float = 0.1,
) -> Iterator[Sample]:
    """Yield views of `size` from free positions within `half_size` meters of the origin.

    An idealized view is like a simulator's: it has one sun, a matte floor and a flawless sensor.
    """
    while True:
        is_idealized = bool(rng.random() < idealized_probability)
        view = CanonicalView(*sample_robot(rng), size)
        origin = _sample_origin(renderer, half_size, view.camera_height, rng)
        if origin is None:
            return
        # The true mounting differs from the one that the view assumes.
        error_std = math.radians(rng.choice([0.1, 0.4, 1.2], p=(0.5, 0.3, 0.2)))
        angles = *rng.normal(0, error_std, 2), _sample_yaw(renderer, origin, rng)
        width, height = (SAMPLES_PER_CELL_SIDE * count for count in view.grid_size)
        rays = view.compute_rays((width, height))
        directions = normalize_vectors(rays) @ build_rotation(*angles).T
        spread = (view.bearings[0] - view.bearings[1]) / SAMPLES_PER_CELL_SIDE
        hits = renderer.trace_rays(origin, directions.reshape(-1, 3), spread)
        labels = _compute_labels(hits, origin, view)
        lighting = sample_lighting(half_size, is_idealized, rng)
        radiance = renderer.shade_hits(hits, directions, lighting, rng)
        if not view.robot.hidden_range and rng.random() < 0.7:
            _draw_robot_body(radiance, rays, view, rng)
        image = view.fill_invisible_pixels(develop_image(radiance, size, is_idealized, rng))
        yield Sample(image, view.geometry_channels, *labels)


def _sample_origin(
    renderer: Renderer, half_size: np.ndarray, height: float, rng: np.random.Generator
) -> np.ndarray | None:
    """Return a camera position above free floor and outside every obstacle, or None."""
    directions = np.vstack([(0, 0, -1), (0, 0, 1), _HORIZONTAL_DIRECTIONS])
    for _ in range(MAX_POSE_ATTEMPTS):
        true_height = height + rng.normal(0, 0.003)
        origin = np.append(rng.uniform(-half_size, half_size), true_height)
        points = renderer.trace_rays(origin, directions).points
        distances = np.linalg.norm(points[2:] - origin, axis=1)
        is_clear = distances.min() > MIN_CLEARANCE_METERS + 0.2 * height and distances.max() > 1.2
        if is_clear and abs(points[0, 2]) < 0.01 and points[1, 2] > height + 0.1:
            return origin
    return None


def _sample_yaw(renderer: Renderer, origin: np.ndarray, rng: np.random.Generator) -> float:
    """Return a heading in radians. Like a driving robot, it seldom faces a nearby wall."""
    points = renderer.trace_rays(origin, _HORIZONTAL_DIRECTIONS).points
    weights = np.linalg.norm(points - origin, axis=1).clip(0.4, 2.2) ** 1.5
    return rng.choice(_YAWS, p=weights / weights.sum()) + rng.normal(0, 0.15)


def _compute_labels(hits: Hits, origin: np.ndarray, view: CanonicalView) -> list[np.ndarray]:
    """Return the last three fields of a Sample."""
    (column_count, row_count), side = view.grid_size, SAMPLES_PER_CELL_SIDE
    x, y, heights = hits.points.T.reshape(3, row_count * side, column_count * side)
    inverse_ranges = (1 / np.hypot(x - origin[0], y - origin[1])).astype(np.float32)
    raised_mask = (heights > MIN_OBSTACLE_HEIGHT_METERS) | hits.miss_mask.reshape(heights.shape)
    obstacles = inverse_ranges * (raised_mask & (heights < view.robot.height))
    nearest = cv2.dilate(obstacles, np.ones((side, side)), anchor=(0, 0))[::side, ::side]
    means = [
        cv2.resize(values, view.grid_size, interpolation=cv2.INTER_AREA)
        for values in (inverse_ranges, raised_mask.astype(np.float32))
    ]
    return [nearest * view.geometry_channels[2], *means]


def _draw_robot_body(
    radiance: np.ndarray, rays: np.ndarray, view: CanonicalView, rng: np.random.Generator
) -> None:
    """Paint the top of a chassis that fills the footprint, at a random height below the camera."""
    ranges = view.camera_height * rng.uniform(0.3, 0.9) / (-rays[..., 2]).clip(1e-6)
    body_mask = ranges < view.body_ranges.repeat(SAMPLES_PER_CELL_SIDE) * rng.uniform(0.8, 1)
    shades = cv2.resize(
        rng.uniform(rng.choice([0.6, 1]), 1, (6, 12)),
        ranges.shape[::-1],
        None,
        0,
        0,
        cv2.INTER_NEAREST,
    )
    color = 3 * radiance[::8, ::8].mean() * rng.random() ** 2 * rng.random(3) ** rng.uniform(0, 2)
    radiance[body_mask] = shades[body_mask, None] * color
