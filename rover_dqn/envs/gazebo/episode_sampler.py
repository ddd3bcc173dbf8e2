"""The scene, start pose and goal of each rover's episodes."""

import numpy as np

from rover_dqn.envs.gazebo.goal_sampler import GoalSampler
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.errors import SettingsError


class EpisodeSampler:
    """Each rover cycles through scenes of its own. `scene_indices` holds the current ones.

    No episode depends on the order in which earlier ones ended: the first episodes are sampled
    together from `rng`, and each later one from a generator of its own. `episode_seeds` holds the
    seed of each current episode's other random values. A replay passes its `episode_seed`.
    """

    def __init__(
        self,
        scenes: list[Scene],
        rover_count: int,
        robot: Robot,
        rng: np.random.Generator,
        has_goals: bool,
        route: Route,
        episode_seed: tuple[int, ...] = (),
    ) -> None:
        self._scenes, self._robot, self._rng, self._route = scenes, robot, rng, route
        self._entropy = int(rng.spawn(1)[0].integers(2**63))
        self._distinct_scene_count = len(set(map(id, scenes)))
        self._episode_counts = np.zeros(rover_count, int)
        self.scene_indices_by_rover = np.array_split(np.arange(len(scenes)), rover_count)
        self.scene_indices = np.zeros(rover_count, int)
        self._replayed_seed, self.episode_seeds = episode_seed, [episode_seed] * rover_count
        self.goal_sampler = GoalSampler(rover_count, robot, rng) if has_goals else None

    def check_route(self) -> None:
        """Raise if the route is impossible in any scene."""
        if self._route.goal and not self.goal_sampler:
            raise SettingsError(
                "A goal needs the environment rover-goal. Use a policy that was trained for it, "
                "such as shipped-goal."
            )
        scenes = {id(scene): scene for scene in self._scenes if any(self._route)}
        for scene in scenes.values():
            try:
                self._route.check_free_space(scene, self._robot)
                self._sample_start_pose(0, scene, np.random.default_rng(self._entropy), self._route)
            except SettingsError as error:
                if len(scenes) == 1:
                    raise
                raise SettingsError(
                    f"In one of the {len(scenes)} scenes, {error} Or use a single scene: a world "
                    "file, or --episodes 1."
                ) from None

    def start_episode(self, rover_index: int) -> np.ndarray:
        """Select the rover's next scene, and return a start pose (x, y, yaw) in that scene."""
        count = int(self._episode_counts[rover_index])
        self._episode_counts[rover_index] += 1
        indices = self.scene_indices_by_rover[rover_index]
        self.scene_indices[rover_index] = scene_index = indices[count % len(indices)]
        seed = self._entropy, rover_index, count
        self.episode_seeds[rover_index] = self._replayed_seed or (*seed, 1)
        rng = np.random.default_rng(seed) if count else self._rng
        scene, route = self._scenes[scene_index], self._route
        if count * len(self.scene_indices) + rover_index < self._distinct_scene_count:
            route = route._replace(start=route.start or scene.nominal_start)
        return self._sample_start_pose(rover_index, scene, rng, route)

    def skip_to_episode(self, episode_index: int) -> tuple[int, Route]:
        """Return an episode's scene index and route, from a sampler that is still unused.

        Episodes are indexed in round-robin order over the rovers.
        """
        count, rover_index = divmod(episode_index, len(self.scene_indices))
        for earlier_rover_index in range(0 if count else rover_index):
            self.start_episode(earlier_rover_index)
        self._episode_counts[rover_index] = count
        pose = self.start_episode(rover_index)
        scene_index = int(self.scene_indices[rover_index])
        center = self._scenes[scene_index].origin[:2]
        goal = tuple(self.goal_sampler.goals[rover_index] + center) if self.goal_sampler else None
        return scene_index, Route((*(pose[:2] + center), pose[2]), goal)

    def _sample_start_pose(
        self, rover_index: int, scene: Scene, rng: np.random.Generator, route: Route
    ) -> np.ndarray:
        if self.goal_sampler:
            return self.goal_sampler.sample_start_and_goal(rover_index, scene, rng, route)
        return route.sample_start_pose(scene, rng)
