"""A snapshot of a costmap, for display."""

from typing import NamedTuple

import numpy as np


class CostmapGrid(NamedTuple):
    """Its axes are those of the odometry's frame."""

    origin: tuple[float, float]  # The corner of the cell [0, 0], in meters.
    resolution: float  # Meters per cell.
    occupancy: np.ndarray  # int8, indexed [y, x]: -1 is unknown, 0 free and 100 occupied.
