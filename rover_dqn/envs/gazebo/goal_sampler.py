"""Reachable goals for each rover, and its geodesic progress toward them."""

import copy
import logging
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.route import Route, format_position
from rover_dqn.envs.gazebo.scenes.distance_field import CELL_SIZE_METERS
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.errors import SettingsError
from rover_dqn.navigation.goal_checker import GOAL_TOLERANCE_METERS
from rover_dqn.navigation.planner import GeodesicDistanceField

MIN_GOAL_DISTANCE_METERS = 2.0
MAX_START_ATTEMPTS = 100
# Added to the robot's circumscribed radius. The reference rover then passes gaps of 0.5 m.
CLEARANCE_MARGIN_METERS = 0.06
GRID_STRIDE = 2  # The cost grid's cell size, in cells of the scene's distance field.
# Cells in or near an obstacle have a high finite cost, so every cell has a geodesic distance.
INFLATED_CELL_COST, OCCUPIED_CELL_COST = 6.0, 100.0
_log_warning_once = cache(logging.getLogger(__name__).warning)


class SceneGrid:
    """A scene's cost grid, for a robot that needs `min_clearance` meters around its center."""

    def __init__(self, scene: Scene, min_clearance: float) -> None:
        clearances = scene.distance_field.distances_cm[::GRID_STRIDE, ::GRID_STRIDE] / 100
        self.scene, self._min_clearance = scene, min_clearance
        self._traversable_mask = clearances >= min_clearance
        self._goal_mask = self._traversable_mask & (clearances >= scene.start_clearance)
        obstacle_costs = np.where(clearances > 0, INFLATED_CELL_COST, OCCUPIED_CELL_COST)
        self.planner = GeodesicDistanceField(
            costs=np.where(self._traversable_mask, 1, obstacle_costs),
            resolution=GRID_STRIDE * CELL_SIZE_METERS,
            origin=np.full(2, -scene.distance_field.half_extent),
        )

    def find_reachable_goals(self, position: np.ndarray) -> np.ndarray:
        """Return the goals, shape (count, 2), that traversable cells connect to `position`."""
        return self.planner.get_cell_centers(self._goal_mask & self._find_component(position))

    def is_reachable(self, position: np.ndarray, goal: np.ndarray) -> bool:
        """Return whether traversable cells lead from `position` to within tolerance of `goal`."""
        centers = self.planner.get_cell_centers(self._find_component(position))
        return bool((np.linalg.norm(centers - goal, axis=1) <= GOAL_TOLERANCE_METERS).any())

    @cached_property
    def _component_labels(self) -> np.ndarray:
        return ndimage.label(self._traversable_mask, np.ones((3, 3)))[0]

    def _find_component(self, position: np.ndarray) -> np.ndarray:
        """Return the mask of the traversable cells that are connected to `position`."""
        labels = self._component_labels
        if not (label := labels[self.planner.find_nearest_cell(position)]):
            # A cell within `min_clearance` cannot be on the other side of an obstacle.
            centers = self.planner.get_cell_centers(self._traversable_mask)
            near_mask = np.linalg.norm(centers - position, axis=1) <= self._min_clearance
            label = labels[self._traversable_mask][near_mask].max(initial=0)
        return self._traversable_mask & (labels == label)


class GoalSampler:
    """Holds one goal for each rover. Positions are in meters from the center of its scene."""

    def __init__(self, rover_count: int, robot: Robot, rng: np.random.Generator) -> None:
        self._rng = rng
        self._min_clearance = robot.radius + CLEARANCE_MARGIN_METERS
        self._grids: dict[int, SceneGrid] = {}  # Rovers in copies of a scene share one.
        self._planners: dict[int, GeodesicDistanceField] = {}
        self.goals = np.zeros((rover_count, 2))
        self._remaining_distances, self._path_lengths, self._tolerances = np.zeros((3, rover_count))

    def sample_start_and_goal(
        self,
        rover_index: int,
        scene: Scene,
        rng: np.random.Generator | None = None,
        route: Route | None = None,
    ) -> np.ndarray:
        """Sample a start pose (x, y, yaw) in `scene` and a goal for it, and return the pose.

        What `route` gives is not sampled. `rng` replaces this sampler's generator for the call.
        """
        rng, route = rng or self._rng, route or Route()
        grid = next((grid for grid in self._grids.values() if grid.scene is scene), None)
        self._grids[rover_index] = grid = grid or SceneGrid(scene, self._min_clearance)
        min_distance = GOAL_TOLERANCE_METERS if all(route) else MIN_GOAL_DISTANCE_METERS
        for _ in range(1 if route.start else MAX_START_ATTEMPTS):
            start_pose = route.sample_start_pose(scene, rng)
            position = start_pose[:2]
            goal = route.goal - scene.origin[:2] if route.goal else scene.fixed_goal
            if goal is not None:
                is_distant = np.linalg.norm(goal - position) >= min_distance
                # A protocol's goal may need narrower passages than those of the grid.
                is_fixed = scene.fixed_goal is not None and np.allclose(goal, scene.fixed_goal)
                if is_fixed or (is_distant and grid.is_reachable(position, goal)):
                    self._set_goal(rover_index, position, goal)
                    return start_pose
            elif self.sample_goal(rover_index, position, rng):
                return start_pose
        if any(route):
            start = f"start={format_position(route.start)}" if route.start else "any start"
            goal_text = f"goal={format_position(route.goal)} is not" if route.goal else "No goal is"
            raise SettingsError(
                f"{goal_text} reachable from {start}. A goal must be at least {min_distance:g} m "
                f"from the start, and connected to it by passages {2 * self._min_clearance:.2f} m "
                "wide. Give another position."
            )
        raise SettingsError(
            f"The world has no two free positions {MIN_GOAL_DISTANCE_METERS:g} m apart that the "
            "robot can drive between. Use a larger world, or --env rover."
        )

    def sample_goal(
        self, rover_index: int, position: np.ndarray, rng: np.random.Generator | None = None
    ) -> bool:
        """Sample a reachable goal at least MIN_GOAL_DISTANCE_METERS from `position`.

        Return False, and keep the current goal, if none exists.
        """
        grid = self._grids[rover_index]
        goals = grid.find_reachable_goals(position)
        goals = goals[np.hypot(*(goals - position).T) >= MIN_GOAL_DISTANCE_METERS]
        if not len(goals):
            return False
        if len(selected_goals := grid.scene.select_goals(position, goals)):
            goals = selected_goals
        else:
            _log_warning_once(
                f"The robot needs passages {2 * self._min_clearance:.2f} m wide. Where none leads "
                "to another room, its goal is in the room of its start."
            )
        self._set_goal(rover_index, position, (rng or self._rng).choice(goals))
        return True

    def update_progress(
        self, positions: np.ndarray, contact_mask: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the `info` entries of the goals. `progress` is the geodesic distance gained."""
        previous_distances = self._remaining_distances
        self._remaining_distances = np.array(
            [
                self._planners[rover_index].get_distance_to_goal(position)
                for rover_index, position in enumerate(positions)
            ]
        )
        at_goal_mask = np.linalg.norm(self.goals - positions, axis=1) <= self._tolerances
        return {
            "goal": self.goals.copy(),
            "goal_tolerance": self._tolerances.copy(),
            "path_length": self._path_lengths.copy(),
            "progress": previous_distances - self._remaining_distances,
            "arrived": at_goal_mask & ~contact_mask,
        }

    def _set_goal(self, rover_index: int, position: np.ndarray, goal: np.ndarray) -> None:
        scene = self._grids[rover_index].scene
        self._planners[rover_index] = planner = copy.copy(self._grids[rover_index].planner)
        planner.set_goal(goal)
        self.goals[rover_index] = goal
        self._remaining_distances[rover_index] = distance = planner.get_distance_to_goal(position)
        self._path_lengths[rover_index] = scene.reference_path_length or distance
        self._tolerances[rover_index] = scene.goal_tolerance
