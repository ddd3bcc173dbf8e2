"""A fleet of random robots that drive to goals, with modeled scans in place of camera frames."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.spaces import Observation
from rover_dqn.envs.gazebo.odometry import DriftingOdometry
from rover_dqn.envs.navigation_env import Info, NavigationVectorEnv
from rover_dqn.envs.planar.episode import Episode
from rover_dqn.geometry.se2 import compute_range_and_bearing
from rover_dqn.navigation.local_navigator import LocalNavigator

GOAL_TOLERANCE_METERS = 0.15  # Less than the deploy node's default, which users may reduce.
ODOMETRY_DRIFT = 0.02


class PlanarVectorEnv(VectorEnv):
    """The robots, and their range sensor. Actions are (m/s, rad/s)."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int, max_episode_steps: int) -> None:
        self.num_envs, self._max_episode_steps = num_envs, max_episode_steps
        self.single_observation_space = spaces.Dict(goal=spaces.Box(-np.inf, np.inf, (2,)))
        self._episodes: dict[int, Episode] = {}
        self._odometry = DriftingOdometry(num_envs, ODOMETRY_DRIFT)
        self._step_counts = np.zeros(num_envs, int)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._done_mask = np.ones(self.num_envs, bool)
        observation, _, _, _, info = self.step(np.zeros((self.num_envs, 2)))
        return observation, info

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        reset_mask, episodes = self._done_mask, self._episodes.values()
        for index, command in enumerate(actions):
            if reset_mask[index]:
                self._episodes[index] = Episode(rng := self.np_random.spawn(1)[0])
                self._odometry.sample_errors(index, rng)
            else:
                self._episodes[index].apply_command(command)
        self._step_counts = np.where(reset_mask, 0, self._step_counts + 1)
        poses = np.array([episode.pose for episode in episodes])
        clearances = np.array([episode.measure_clearance() for episode in episodes])
        goals = compute_range_and_bearing(poses, np.array([episode.goal for episode in episodes]))
        info = {
            "odometry": self._odometry.update_poses(poses, reset_mask),
            "clearance": clearances,
            "contact": clearances <= 0,
            "arrived": (goals[:, 0] <= GOAL_TOLERANCE_METERS) & (clearances > 0),
            "metres": np.array([episode.distance for episode in episodes]),
        }
        terminated = info["contact"] | info["arrived"]
        truncated = (self._step_counts >= self._max_episode_steps) & ~terminated
        self._done_mask = terminated | truncated
        return {"goal": goals}, np.zeros(self.num_envs), terminated, truncated, info

    def create_navigator(self, robot_index: int) -> LocalNavigator:
        episode = self._episodes[robot_index]
        blind_range = episode.scan_model.blind_range
        return LocalNavigator(episode.footprint, blind_range, episode.speed_limits)

    def read_scans(self, observation: Observation) -> list[RangeScan]:
        return [
            episode.scan_model.measure_scan(episode.plan, episode.pose, episode.crowd)
            for episode in self._episodes.values()
        ]


def make_planar_env(num_envs: int = 16, max_episode_steps: int = 300) -> NavigationVectorEnv:
    env = PlanarVectorEnv(num_envs, max_episode_steps)
    return NavigationVectorEnv(env, env)
