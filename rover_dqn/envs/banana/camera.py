"""The agent's camera. Walls are ray cast by column, and a banana is drawn as an arc of spheres."""

import math

import numba
import numpy as np

from rover_dqn.envs.banana import physics
from rover_dqn.envs.banana.physics import (
    HEADING,
    X,
    Y,
    Z,
    compute_wall_distance,
    transform_to_body_frame,
)

IMAGE_SIZE, HALF_FOV_TANGENT = 84, math.tan(math.radians(40 / 2))
CAMERA_HEIGHT, WALL_HEIGHT, NEAR_CLIP_METERS = 1.5, 4.5, 0.3

SKY_COLOR, YELLOW_COLOR = np.array([214, 185, 149], np.uint8), np.array([250, 187, 38], np.uint8)
FLOOR_ALBEDO, WALL_ALBEDO, BLUE_ALBEDO = np.array(
    [[1, 1, 1], [0.74, 0.74, 0.75], [0.18, 0.16, 0.74]]
)
AMBIENT_INTENSITY, SUN_INTENSITY, SUN_DIRECTION = 0.537, 0.6, (0.5, -0.5, math.sqrt(0.5))


def _build_shading_table(albedo: np.ndarray) -> np.ndarray:
    """Return RGB, shape (256, 3), for cosines from 0 to 1 between a normal and SUN_DIRECTION."""
    light = 255 * AMBIENT_INTENSITY + SUN_INTENSITY * SKY_COLOR * np.linspace(0, 1, 256)[:, None]
    return (albedo * light).round().clip(0, 255).astype(np.uint8)


def _build_banana_spheres() -> np.ndarray:
    """Return each sphere's (longitudinal offset, height, radius) in meters.

    Together they are 2.25 m long, 0.49 m thick and 0.75 m high.
    """
    offset = np.linspace(-1, 1, 15)
    radius = 0.245 - 0.125 * offset**4
    bottom = (physics.BANANA_HEIGHT - 0.75) / 2
    return np.stack([1.005 * offset, bottom + 0.245 + 0.385 * offset**2, radius], axis=1)


FLOOR_COLOR = _build_shading_table(FLOOR_ALBEDO)[round(255 * SUN_DIRECTION[2])]
WALL_SHADES, BLUE_SHADES = _build_shading_table(WALL_ALBEDO), _build_shading_table(BLUE_ALBEDO)
BANANA_SPHERES = _build_banana_spheres()


@numba.njit(cache=True, nogil=True)
def render_frames(agents: np.ndarray, bananas: np.ndarray, size: int = IMAGE_SIZE) -> np.ndarray:
    """Return RGB, shape (arena, size, size, 3). Only the columns up to Z of a state are read."""
    images = np.empty((len(agents), size, size, 3), np.uint8)
    depth_buffer = np.empty((size, size), np.float32)
    for arena_index, agent in enumerate(agents):
        _draw_arena(images[arena_index], agent)
        depth_buffer[:] = np.inf
        for banana_index, banana in enumerate(bananas[arena_index]):
            is_yellow = banana_index < physics.YELLOW_COUNT
            _draw_banana(images[arena_index], depth_buffer, agent, banana, is_yellow)
    return images


@numba.njit(cache=True)
def _draw_arena(image: np.ndarray, agent: np.ndarray) -> None:
    size, camera_z = len(image), agent[Z] + CAMERA_HEIGHT
    center, focal_length = (size - 1) / 2, size / 2 / HALF_FOV_TANGENT
    for column in range(size):
        # The transform is a reflection, and so its own inverse: (x, y) is in the world frame.
        x, y = transform_to_body_frame(agent[HEADING], 1.0, (column - center) / focal_length)
        x_depth = compute_wall_distance(agent[X], x, physics.ARENA_HALF_EXTENT)
        y_depth = compute_wall_distance(agent[Y], y, physics.ARENA_HALF_EXTENT)
        if x_depth < y_depth:
            sun_cosine = -np.sign(x) * SUN_DIRECTION[0]
        else:
            sun_cosine = -np.sign(y) * SUN_DIRECTION[1]
        scale = focal_length / min(x_depth, y_depth)
        wall_top = _ceil_to_pixel(center - (WALL_HEIGHT - camera_z) * scale, size)
        wall_bottom = _ceil_to_pixel(center + camera_z * scale, size)
        _fill_column(image, 0, wall_top, column, SKY_COLOR)
        _fill_column(
            image, wall_top, wall_bottom, column, WALL_SHADES[_get_shade_index(sun_cosine)]
        )
        _fill_column(image, wall_bottom, size, column, FLOOR_COLOR)


@numba.njit(cache=True)
def _draw_banana(
    image: np.ndarray,
    depth_buffer: np.ndarray,
    agent: np.ndarray,
    banana: np.ndarray,
    is_yellow: bool,
) -> None:
    forward, right = transform_to_body_frame(
        agent[HEADING], banana[X] - agent[X], banana[Y] - agent[Y]
    )
    if abs(right) > forward * HALF_FOV_TANGENT + 2 * physics.BANANA_BOUNDING_RADIUS:
        return
    size = len(image)
    center, focal_length = (size - 1) / 2, size / 2 / HALF_FOV_TANGENT
    banana_axis = transform_to_body_frame(agent[HEADING] - banana[HEADING], 1.0, 0.0)
    sun = transform_to_body_frame(agent[HEADING], SUN_DIRECTION[0], SUN_DIRECTION[1])
    for offset, height, radius in BANANA_SPHERES:
        depth = forward + offset * banana_axis[0]
        if depth < NEAR_CLIP_METERS:
            continue
        scale = focal_length / depth
        x = center + (right + offset * banana_axis[1]) * scale
        y = center + (agent[Z] + CAMERA_HEIGHT - banana[Z] - height) * scale
        pixel_radius = radius * scale
        top, bottom = _ceil_to_pixel(y - pixel_radius, size), _ceil_to_pixel(y + pixel_radius, size)
        for row in range(top, bottom):
            for column in range(
                _ceil_to_pixel(x - pixel_radius, size), _ceil_to_pixel(x + pixel_radius, size)
            ):
                # The surface normal: x is rightward, y upward and z toward the camera.
                normal_x, normal_y = (column - x) / pixel_radius, (y - row) / pixel_radius
                if normal_x * normal_x + normal_y * normal_y >= 1:
                    continue
                normal_z = math.sqrt(1 - normal_x * normal_x - normal_y * normal_y)
                if depth - radius * normal_z < depth_buffer[row, column]:
                    depth_buffer[row, column] = depth - radius * normal_z
                    shade_index = _get_shade_index(
                        normal_x * sun[1] + normal_y * SUN_DIRECTION[2] - normal_z * sun[0]
                    )
                    color = YELLOW_COLOR if is_yellow else BLUE_SHADES[shade_index]
                    _fill_column(image, row, row + 1, column, color)


@numba.njit(cache=True)
def _get_shade_index(sun_cosine: float) -> int:
    return round(255 * max(sun_cosine, 0))


@numba.njit(cache=True)
def _ceil_to_pixel(coordinate: float, size: int) -> int:
    return min(max(math.ceil(coordinate), 0), size)


@numba.njit(cache=True, inline="always")
def _fill_column(image: np.ndarray, top: int, bottom: int, column: int, color: np.ndarray) -> None:
    red, green, blue = color[0], color[1], color[2]
    for row in range(top, bottom):
        image[row, column, 0], image[row, column, 1], image[row, column, 2] = red, green, blue
