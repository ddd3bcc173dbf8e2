"""A top-down grid of distances to a scene's obstacles."""

import math
import os
from collections.abc import Iterator
from functools import cache
from types import ModuleType

import numba
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

CELL_SIZE_METERS = 0.025
GRID_MARGIN_METERS = 0.1
START_CLEARANCE_METERS = 0.4  # The minimum, for small robots.
# A passage needs this much less clearance than a start position: 0.7 m of width for small robots.
PASSAGE_TOLERANCE_METERS = 0.05
OCCUPANCY_MAP_SIZE = 128


def compute_half_extent(half_size: np.ndarray) -> float:
    """Return the meters from the origin to the edge of the grid for a floor of `half_size`."""
    return float(half_size.max()) + GRID_MARGIN_METERS


def rasterize_polygons(
    polygons: list[np.ndarray] | np.ndarray, half_size: np.ndarray
) -> np.ndarray:
    """Return a mask of the cells that `polygons` cover, on the grid for a floor of `half_size`."""
    half_extent = compute_half_extent(half_size)
    image = Image.new("1", (round(2 * half_extent / CELL_SIZE_METERS) + 1,) * 2)
    image_draw = ImageDraw.Draw(image)
    for polygon in polygons:
        pixels = ((polygon[:, ::-1] + half_extent) / CELL_SIZE_METERS).round()
        image_draw.polygon(pixels.ravel().tolist(), 1, 1)
    return np.asarray(image)


@cache
def _import_opencv() -> ModuleType:
    """Import OpenCV, which is slow to load, and undo its change of the user's LD_LIBRARY_PATH."""
    library_path = os.environ.get("LD_LIBRARY_PATH")
    import cv2

    if library_path is None:
        os.environ.pop("LD_LIBRARY_PATH", None)
    else:
        os.environ["LD_LIBRARY_PATH"] = library_path
    return cv2


def compute_cell_distances(mask: np.ndarray) -> np.ndarray:
    """Return each cell's exact distance, in cells, to the nearest one that is false in `mask`."""
    cv2 = _import_opencv()
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


class DistanceField:
    """A square grid, indexed by x and then y, that extends `half_extent` meters from the origin.

    The obstacles are the cells in `occupied_mask`, and everything outside a floor of `half_size`.
    """

    def __init__(self, occupied_mask: np.ndarray, half_size: np.ndarray) -> None:
        self.half_extent = compute_half_extent(half_size)
        offsets = np.abs(np.arange(len(occupied_mask)) * CELL_SIZE_METERS - self.half_extent)
        free_mask = (offsets[:, None] < half_size[0]) & (offsets < half_size[1]) & ~occupied_mask
        distances = compute_cell_distances(free_mask) * (100 * CELL_SIZE_METERS)
        self.distances_cm = distances.round().clip(0, 255).astype(np.uint8)

    def find_free_regions(self, start_clearance: float) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each connected region's area in m² and start positions (count, 2), largest first.

        Start positions are at least `start_clearance` meters from every obstacle.
        """
        min_passage_distance_cm = round(100 * (start_clearance - PASSAGE_TOLERANCE_METERS))
        component_labels, _ = ndimage.label(self.distances_cm >= min_passage_distance_cm)
        min_start_distance_cm = 100 * (start_clearance + CELL_SIZE_METERS)
        start_mask = self.distances_cm[::2, ::2] >= min_start_distance_cm
        start_cells = np.argwhere(start_mask)
        start_labels = component_labels[::2, ::2][start_mask]
        cell_counts = np.bincount(component_labels.ravel())[1:]
        for index in np.argsort(-cell_counts, kind="stable"):
            cells = start_cells[start_labels == index + 1]
            positions = cells.astype(np.float32) * (2 * CELL_SIZE_METERS) - self.half_extent
            yield cell_counts[index] * CELL_SIZE_METERS**2, positions

    def get_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the meters from each of `points` (count, 2) to an obstacle, at most 2.55."""
        return _get_distances(self.distances_cm, self.half_extent, points)

    def cast_rays(self, origin: np.ndarray, directions: np.ndarray, max_range: float) -> np.ndarray:
        """Return the range to the first obstacle along each of `directions` (count, 2).

        Ranges and `max_range` are multiples of the direction, which need not have unit length.
        """
        return _cast_rays(self.distances_cm, self.half_extent, origin, directions, max_range)

    def compute_occupancy_map(self) -> np.ndarray:
        """Return the grid downsampled to OCCUPANCY_MAP_SIZE cells per side, True in obstacles."""
        indices = np.linspace(0, len(self.distances_cm) - 1, OCCUPANCY_MAP_SIZE).round().astype(int)
        half_cell_cm = 100 * self.half_extent / OCCUPANCY_MAP_SIZE
        return self.distances_cm[np.ix_(indices, indices)] <= half_cell_cm


@numba.njit(cache=True)
def _get_distance(grid: np.ndarray, half_extent: float, x: float, y: float) -> float:
    row = int((x + half_extent) / CELL_SIZE_METERS + 0.5)
    column = int((y + half_extent) / CELL_SIZE_METERS + 0.5)
    return grid[row, column] / 100 if 0 <= row < len(grid) and 0 <= column < len(grid) else 0.0


@numba.njit(cache=True)
def _get_distances(grid: np.ndarray, half_extent: float, points: np.ndarray) -> np.ndarray:
    return np.array([_get_distance(grid, half_extent, point[0], point[1]) for point in points])


@numba.njit(cache=True)
def _cast_rays(
    grid: np.ndarray,
    half_extent: float,
    origin: np.ndarray,
    directions: np.ndarray,
    max_range: float,
) -> np.ndarray:
    """Sphere tracing: advance each ray by its clearance, and by at least half a cell."""
    ranges = np.empty(len(directions))
    for ray_index in range(len(ranges)):
        dx, dy = directions[ray_index, 0], directions[ray_index, 1]
        distance, norm = 0.0, math.hypot(dx, dy)
        for _ in range(int(2 * max_range * norm / CELL_SIZE_METERS) + 1):
            x, y = origin[0] + distance * dx, origin[1] + distance * dy
            clearance = _get_distance(grid, half_extent, x, y)
            if clearance == 0 or distance >= max_range:
                break
            distance += max(clearance - 1.5 * CELL_SIZE_METERS, CELL_SIZE_METERS / 2) / norm
        ranges[ray_index] = min(distance, max_range)
    return ranges
