"""The height of an imported world's floor, and the drops where it has none."""

import cv2
import numpy as np

from rover_dqn.envs.gazebo.scenes.distance_field import CELL_SIZE_METERS, rasterize_polygons

MAX_STEP_DOWN_METERS = 0.05
MIN_DROP_WIDTH_METERS = 0.12  # Wheels cross a narrower gap.


def estimate_floor_height(triangles: np.ndarray) -> float:
    """Return the greatest height within 0.5 m of zero that covers most of the walled area, or 0."""
    z_extents = np.ptp(triangles[..., 2], axis=1)
    horizontal_triangles = triangles[z_extents < 1e-3]
    wall_points = triangles[z_extents > 0.1, :, :2].reshape(-1, 2)
    walled_area = np.ptp(wall_points, axis=0).prod() if len(wall_points) else 0
    edges = horizontal_triangles[:, 1:] - horizontal_triangles[:, :1]
    upward_areas = np.cross(edges[:, 0], edges[:, 1])[:, 2].clip(0) / 2
    heights, height_indices = np.unique(horizontal_triangles[:, 0, 2].round(3), return_inverse=True)
    area_by_height = np.bincount(height_indices, upward_areas)
    floor_mask = (area_by_height > 0.6 * walled_area) & (abs(heights) < 0.5)
    return float(heights[floor_mask].max()) if floor_mask.any() else 0.0


def find_drops(floor_triangles: np.ndarray, half_size: np.ndarray) -> np.ndarray:
    """Return a mask on a scene's grid of the cells that `floor_triangles` (count, 3, 2) miss."""
    drop_mask = ~rasterize_polygons(floor_triangles, half_size)
    kernel = np.ones((round(MIN_DROP_WIDTH_METERS / CELL_SIZE_METERS),) * 2, np.uint8)
    return cv2.morphologyEx(drop_mask.astype(np.uint8), cv2.MORPH_OPEN, kernel).astype(bool)


def build_edge_triangles(
    mask: np.ndarray, half_extent: float, bottom: float, top: float
) -> np.ndarray:
    """Return vertical triangles (count, 3, 3) along the outlines of `mask`, a scene's grid."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    triangles = [np.zeros((0, 3, 3))]
    for contour in contours:
        points = cv2.approxPolyDP(contour, 1, True)[:, 0, ::-1] * CELL_SIZE_METERS - half_extent
        ends = np.stack([points, np.roll(points, -1, axis=0)], axis=1)
        heights = np.broadcast_to([[bottom], [bottom], [top], [top]], (len(points), 4, 1))
        quads = np.dstack([ends[:, [0, 1, 1, 0]], heights])
        triangles += [quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]]
    return np.concatenate(triangles)
