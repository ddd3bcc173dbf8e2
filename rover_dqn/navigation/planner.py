"""The cost-to-go field of a goal on a cost grid."""

import math

import numba
import numpy as np

UNVISITED_DISTANCE = 1e6
# Sweeping ends when no cell's distance decreases by this fraction of the cell's cost.
CONVERGENCE_TOLERANCE = 0.2
MAX_PATH_POINTS = 4000
_DESCENT_STEPS = np.exp(2j * np.pi * np.arange(32) / 32) / 2
_NEIGHBOR_STEPS = np.array([0, 1, -1, 1j, -1j])


class GeodesicDistanceField:
    """The cost-weighted length in meters of the shortest path from any position to a goal.

    `costs[i, j]` is the positive, finite cost per meter, 1 in free space, of the cell whose center
    is at (x, y) = `origin` + `resolution` * (i, j). `origin` and `resolution` are in meters.
    """

    def __init__(self, costs: np.ndarray, resolution: float, origin: np.ndarray) -> None:
        self._cell_costs = costs * resolution
        self._resolution, self._origin = resolution, origin

    def set_goal(self, goal: np.ndarray) -> None:
        """Compute the distance from every cell to the cell that is nearest to `goal`."""
        self.distances = _solve_eikonal(self._cell_costs, *self.find_nearest_cell(goal))

    def get_distance_to_goal(self, position: np.ndarray) -> float:
        """Interpolate the distances of the latest `set_goal` at `position`."""
        return _interpolate_bilinear(self.distances, *self._convert_to_grid(position))

    def trace_path(self, position: np.ndarray) -> np.ndarray:
        """Return positions (count, 2), half a cell apart, from `position` to the goal's cell."""
        cells = _descend_gradient(self.distances, self._convert_to_grid(position))
        return self._origin + self._resolution * cells

    def find_nearest_cell(self, position: np.ndarray) -> tuple:
        """Return the index of the cell at `position` (2,) or (count, 2), clipped to the grid."""
        max_index = np.subtract(self._cell_costs.shape, 1)
        return tuple(self._convert_to_grid(position).round().astype(int).clip(0, max_index).T)

    def get_cell_centers(self, cell_mask: np.ndarray) -> np.ndarray:
        """Return the positions, shape (count, 2), of the cells in `cell_mask`."""
        return np.argwhere(cell_mask) * self._resolution + self._origin

    def _convert_to_grid(self, position: np.ndarray) -> np.ndarray:
        return (position - self._origin) / self._resolution


@numba.njit(cache=True)
def _solve_eikonal(cell_costs: np.ndarray, goal_row: int, goal_column: int) -> np.ndarray:
    """Return each cell's distance to the goal, by fast sweeping from each corner in turn."""
    row_count, column_count = cell_costs.shape
    # One cell of padding gives every cell four neighbors.
    distances = np.full((row_count + 2, column_count + 2), UNVISITED_DISTANCE)
    distances[goal_row + 1, goal_column + 1] = 0
    for sweep_index in range(4 * max(row_count, column_count)):
        max_decrease = 0.0
        for i in range(row_count):
            row = row_count - i if sweep_index % 4 in (1, 2) else i + 1
            for j in range(column_count):
                column = column_count - j if sweep_index % 4 > 1 else j + 1
                min_x = min(distances[row - 1, column], distances[row + 1, column])
                min_y = min(distances[row, column - 1], distances[row, column + 1])
                cost, distance = cell_costs[row - 1, column - 1], distances[row, column]
                if min(min_x, min_y) + cost / 2 < distance:
                    if abs(min_x - min_y) < cost:
                        discriminant = 2 * cost * cost - (min_x - min_y) ** 2
                        candidate = (min_x + min_y + math.sqrt(discriminant)) / 2
                    else:
                        candidate = min(min_x, min_y) + cost
                    if candidate < distance:
                        distances[row, column] = candidate
                        max_decrease = max(max_decrease, (distance - candidate) / cost)
        if max_decrease < CONVERGENCE_TOLERANCE:
            break
    return distances[1:-1, 1:-1]


@numba.njit(cache=True)
def _descend_gradient(distances: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return fractional indices from `start`, each the lowest of the points half a cell away."""
    path = np.empty((MAX_PATH_POINTS, 2))
    path[0] = start
    for index in range(1, MAX_PATH_POINTS):
        x, y = path[index - 1]
        distance = _interpolate_bilinear(distances, x, y)
        lowest = _find_lowest_point(distances, x, y, _DESCENT_STEPS)
        if lowest[0] >= distance:  # In a narrow valley, only the center of a cell may be lower.
            lowest = _find_lowest_point(distances, np.rint(x), np.rint(y), _NEIGHBOR_STEPS)
        if lowest[0] >= distance:
            return path[:index]
        path[index] = lowest[1:]
    return path


@numba.njit(cache=True)
def _find_lowest_point(
    grid: np.ndarray, x: float, y: float, steps: np.ndarray
) -> tuple[float, float, float]:
    """Return the least value at (x, y) plus one of the complex `steps`, and its position."""
    lowest = math.inf, x, y
    for step in steps:
        next_x, next_y = x + step.real, y + step.imag
        if 0 <= next_x <= grid.shape[0] - 1 and 0 <= next_y <= grid.shape[1] - 1:
            value = _interpolate_bilinear(grid, next_x, next_y)
            if value < lowest[0]:
                lowest = value, next_x, next_y
    return lowest


@numba.njit(cache=True)
def _interpolate_bilinear(grid: np.ndarray, x: float, y: float) -> float:
    """Return the value at the fractional index (x, y), extrapolated if that is outside `grid`."""
    row = min(max(int(x), 0), grid.shape[0] - 2)
    column = min(max(int(y), 0), grid.shape[1] - 2)
    u, v = x - row, y - column
    row_value = grid[row, column] * (1 - v) + grid[row, column + 1] * v
    next_row_value = grid[row + 1, column] * (1 - v) + grid[row + 1, column + 1] * v
    return row_value * (1 - u) + next_row_value * u
