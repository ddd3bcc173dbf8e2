"""A robot among given boxes, with exact scans, driven by a `NavigationController`."""

import math
from collections import deque

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.envs.gazebo.scenes.distance_field import DistanceField, rasterize_polygons
from rover_dqn.geometry.se2 import rotate_points, transform_points
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.local_navigator import PERIOD_SECONDS
from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.navigation_controller import NavigationController
from rover_dqn.runtime.options import DeployOptions

BEARINGS = np.radians(np.linspace(-50, 50, 56))
HALF_SIZE = np.array([4.0, 3.0])


def build_box(x0, y0, x1, y1):
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float)


class PlanarRobot:
    """It is 0.4 by 0.3 m, and moves at `traction` times a command `delay_steps` periods old."""

    def __init__(self, boxes, pose, delay_steps=0, traction=1.0, **options):
        polygons = [build_box(*box) for box in boxes]
        self.field = DistanceField(rasterize_polygons(polygons, HALF_SIZE), HALF_SIZE)
        self.pose, self.traction, self.time = np.array(pose, float), traction, 1.0
        self.controller = NavigationController(
            Policy.load("shipped"), DeployOptions.parse_values(options)
        )
        self.controller.set_speed_limits(0.5, 1.5)
        self.navigator = self.controller.local_navigator
        self.navigator.footprint = Footprint(build_box(-0.2, -0.15, 0.2, 0.15))
        self._pending_commands = deque([(0, 0)] * delay_steps)
        self.commands, self.positions = [], []

    def measure_scan(self):
        directions = rotate_points(np.array([1.0, 0]), BEARINGS + self.pose[2])
        ranges = self.field.cast_rays(self.pose[:2], directions, 4.0)
        return RangeScan((0, 0), BEARINGS, np.where(ranges < 4, ranges, np.inf), 0.03 * ranges, 4)

    def apply_command(self, command):
        self._pending_commands.append(command)
        distance, turn = self.traction * PERIOD_SECONDS * np.array(self._pending_commands.popleft())
        position = transform_points(self.pose, rotate_points(np.array([distance, 0]), turn / 2))
        self.pose, self.time = np.append(position, self.pose[2] + turn), self.time + PERIOD_SECONDS
        self.commands.append(command)
        self.positions.append(position)
        boundary = transform_points(self.pose, self.navigator.footprint.boundary_points)
        assert self.field.get_distances(boundary).min() > 0, f"contact at {self.pose}"

    def run_controller(self, seconds, goal=None, has_odometry=True, heading_error=None):
        """Return whether the robot came within 0.3 m of `goal`."""
        target = None if goal is None else np.array(goal, float)
        for _ in range(round(seconds / PERIOD_SECONDS)):
            pose = self.pose if has_odometry else None
            self.apply_command(
                self.controller.compute_command(
                    self.measure_scan(), self.time, pose, target, heading_error
                )
            )
            if goal and heading_error is None and math.dist(self.pose[:2], goal) < 0.3:
                return True
        return False
