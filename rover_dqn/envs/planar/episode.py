"""One random robot, in one random floor plan, on its way to a goal."""

import math
from collections import deque

import numpy as np
from scipy import ndimage

from rover_dqn.envs.gazebo.pedestrians import Crowd, compute_gaps
from rover_dqn.envs.gazebo.scenes.distance_field import CELL_SIZE_METERS
from rover_dqn.envs.planar.floor_plans import generate_floor_plan
from rover_dqn.envs.planar.scan_model import ScanModel
from rover_dqn.geometry.se2 import rotate_points, transform_points
from rover_dqn.navigation.command_history import TICK_SECONDS
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.local_navigator import PERIOD_SECONDS

MIN_GOAL_DISTANCE_METERS = 2.0
PASSAGE_MARGIN_METERS, START_MARGIN_METERS = 0.08, 0.1
GRID_STRIDE = 2
CROWD_PROBABILITY = 0.2
# In a step with no space to turn, the goal may move to the start, so that robots learn to reverse.
CONFINED_MARGIN_METERS, RECALL_PROBABILITY = 0.05, 0.06


class Episode:
    """`pose` is the true one, and `velocity` is in m/s and rad/s."""

    pose: np.ndarray
    _start_position: np.ndarray

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.footprint = Footprint(sample_footprint(rng))
        max_linear = rng.choice([rng.uniform(0.15, 0.5), 0.5, 0.5 * 4 ** rng.random()])
        self.speed_limits = np.array([max_linear, min(rng.uniform(0.7, 3), 1.5)])
        self._accelerations = rng.uniform((1.1, 3), (3, 10)).tolist()
        self._traction = 1 - rng.random() ** 2 * rng.uniform(0, (0.25, 0.35))
        self._delayed_commands = deque([(0.0, 0.0)] * int(9 * rng.random() ** 2))
        self.scan_model = ScanModel(self.footprint.front, rng)
        self.velocity, self.distance = (0.0, 0.0), 0.0
        while not self._sample_route():
            pass
        self.crowd: Crowd | None = None
        if rng.random() < CROWD_PROBABILITY:
            field, count = self.plan.field, int(rng.integers(1, 5))
            half_size = np.full(2, field.half_extent)
            self.crowd = Crowd(count, field.get_distances, half_size, self._get_boundary(), rng)

    def apply_command(self, command: np.ndarray) -> None:
        """Advance by one period."""
        (x, y, yaw), (linear, angular) = self.pose.tolist(), self.velocity
        max_linear, max_angular = (limit * TICK_SECONDS for limit in self._accelerations)
        target = (command * self._traction).tolist()
        for _ in range(round(PERIOD_SECONDS / TICK_SECONDS)):
            self._delayed_commands.append(target)
            target_linear, target_angular = self._delayed_commands.popleft()
            linear += min(max(target_linear - linear, -max_linear), max_linear)
            angular += min(max(target_angular - angular, -max_angular), max_angular)
            heading, step = yaw + angular * TICK_SECONDS / 2, linear * TICK_SECONDS
            x, y = x + step * math.cos(heading), y + step * math.sin(heading)
            yaw += angular * TICK_SECONDS
            self.distance += abs(step)
        self.pose, self.velocity = np.array([x, y, yaw]), (linear, angular)
        if self.crowd:
            self.crowd.step(self._get_boundary(), PERIOD_SECONDS)
        [clearance] = self.plan.field.get_distances(self.pose[None, :2])
        is_confined = clearance < self.footprint.radius + CONFINED_MARGIN_METERS
        if is_confined and self._rng.random() < RECALL_PROBABILITY:
            self.goal = self._start_position

    def measure_clearance(self) -> float:
        """Return the meters from the footprint to an obstacle. It is 0 at a contact."""
        clearance = self.plan.field.get_distances(boundary := self._get_boundary()).min()
        if self.crowd:
            clearance = compute_gaps(self.crowd.poses[:, :2], boundary).min(initial=clearance)
        return max(clearance, 0)

    def _get_boundary(self) -> np.ndarray:
        return transform_points(self.pose, self.footprint.boundary_points)

    def _sample_route(self) -> bool:
        """Set `plan`, `pose` and `goal`. Return False if the plan has no route for the robot."""
        rng, footprint = self._rng, self.footprint
        self.plan = generate_floor_plan(2 * footprint.half_width, rng)
        clearances = self.plan.field.distances_cm[::GRID_STRIDE, ::GRID_STRIDE] / 100
        labels, _ = ndimage.label(clearances > footprint.half_width + PASSAGE_MARGIN_METERS)
        cells = np.argwhere(clearances > footprint.radius + START_MARGIN_METERS)
        if not len(cells):
            return False
        positions = cells * GRID_STRIDE * CELL_SIZE_METERS - self.plan.field.half_extent
        cell_labels, index = labels[tuple(cells.T)], rng.integers(len(cells))
        is_distant = np.hypot(*(positions - positions[index]).T) > MIN_GOAL_DISTANCE_METERS
        if not len(goals := positions[is_distant & (cell_labels == cell_labels[index])]):
            return False
        self.pose = np.append(positions[index], rng.uniform(-math.pi, math.pi))
        self._start_position, self.goal = positions[index], rng.choice(goals)
        return True


def sample_footprint(rng: np.random.Generator) -> np.ndarray:
    """Return the vertices of a round or rectangular body, 0.15 to 0.7 m long, around its axle."""
    length = rng.uniform(0.15, 0.7)
    center = np.array([length * rng.uniform(-0.3, 0.3) * (rng.random() < 0.5), 0])
    if rng.random() < 0.25:
        angles = np.linspace(0, math.tau, 16, endpoint=False)
        return rotate_points(np.array([length / 2, 0]), angles) + center / 2
    corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
    return corners * (length, length * rng.uniform(0.55, 1.1)) + center
