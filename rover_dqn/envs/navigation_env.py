"""A robot environment as a navigation policy sees it: through the costmap and the planner."""

import math
from collections.abc import Iterable
from typing import Any, Protocol, cast

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.spaces import Observation
from rover_dqn.navigation.actions import ACTION_COUNT
from rover_dqn.navigation.features import FEATURE_COUNT
from rover_dqn.navigation.local_navigator import PERIOD_SECONDS, LocalNavigator

# The reward of one step toward the subgoal at the speed limit, or at REFERENCE_SPEED if that is
# lower. An arrival is worth about as much as driving on.
PROGRESS_REWARD, REFERENCE_SPEED = 0.2, 0.8
ARRIVAL_REWARD, CONTACT_REWARD = 3.5, -10.0
HEADING_REWARD = 0.25  # Per radian turned toward the subgoal.
STEERING_PENALTY = 0.02  # Per (rad/s)² of change between two commands.
PROXIMITY_PENALTY, SAFE_CLEARANCE_METERS = 0.25, 0.25
UNSEEN_PENALTY = 0.8  # For driving the whole footprint into cells that the camera has not seen.
Info = dict[str, Any]


class RangeSensor(Protocol):
    def create_navigator(self, robot_index: int) -> LocalNavigator:
        """Return a navigator for the episode that the robot has just started."""

    def read_scans(self, observation: Observation) -> Iterable[RangeScan]:
        """Return each robot's scan. An iterator lets the first ones be processed early."""


class NavigationVectorEnv(VectorWrapper):
    """Wraps `env`, whose actions are (m/s, rad/s), and whose `info` has odometry and clearance.

    The robots drive to `observation["goal"]` if there is one, and else explore. The collision
    check is `info["action_mask"]`. With `includes_frames`, `info["image"]` has the camera frames.
    """

    def __init__(self, env: VectorEnv, sensor: RangeSensor, includes_frames: bool = False) -> None:
        super().__init__(env)
        self._sensor, self._includes_frames = sensor, includes_frames
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (FEATURE_COUNT,))
        self.single_action_space = spaces.Discrete(ACTION_COUNT)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        self.navigators: dict[int, LocalNavigator] = {}

    @property  # type: ignore[misc]
    def metadata(self) -> dict[str, Any]:  # type: ignore[override]
        """That of `env`, with the fields of `NavigationSpec` in place of `drive`."""
        metadata = {key: value for key, value in self.env.metadata.items() if key != "drive"}
        follows_goals = "goal" in cast(spaces.Dict, self.env.single_observation_space).spaces
        spec = {"follows_goals": follows_goals, "geometry": metadata.get("geometry")}
        return metadata | {"navigation": spec}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._done_mask = np.ones(self.num_envs, bool)
        features, info = self._build_observation(*self.env.reset(seed=seed, options=options))
        self._done_mask[:] = False
        return features, info

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        navigators = self.navigators.values()
        previous = [(n.pose, n.command, n.subgoals[1]) for n in navigators]
        unseen_fractions = np.array(
            [
                n.check.unseen_fractions[action]
                for n, action in zip(navigators, actions, strict=True)
            ]
        )
        commands = np.array([n.select_action(a) for n, a in zip(navigators, actions, strict=True)])
        observation, _, terminated, truncated, info = self.env.step(commands)
        features, info = self._build_observation(observation, info)
        rewards = np.array(
            [
                _compute_motion_reward(navigator, *arguments)
                for navigator, arguments in zip(navigators, previous, strict=True)
            ]
        )
        rewards -= UNSEEN_PENALTY * unseen_fractions * (commands[:, 0] > 0)
        rewards -= PROXIMITY_PENALTY * (1 - info["clearance"] / SAFE_CLEARANCE_METERS).clip(0) ** 2
        rewards += ARRIVAL_REWARD * info.get("arrived", False) + CONTACT_REWARD * info["contact"]
        rewards[self._done_mask] = 0
        self._done_mask = terminated | truncated
        return features, rewards, terminated, truncated, info

    def _build_observation(self, observation: Observation, info: Info) -> tuple[np.ndarray, Info]:
        for index in np.flatnonzero(self._done_mask).tolist():
            self.navigators[index] = self._sensor.create_navigator(index)
        scans, goals = self._sensor.read_scans(observation), observation.get("goal")
        features = [
            navigator.observe_scan(scan, info["odometry"][i], None if goals is None else goals[i])
            for (i, navigator), scan in zip(self.navigators.items(), scans, strict=True)
        ]
        masks = [navigator.check.allowed_mask for navigator in self.navigators.values()]
        frames = {"image": observation["image"]} if self._includes_frames else {}
        return np.array(features), info | frames | {"action_mask": np.array(masks)}


def _compute_motion_reward(
    navigator: LocalNavigator, old_pose: np.ndarray, old_command: np.ndarray, subgoal: np.ndarray
) -> float:
    """Reward the step from `old_pose` by how it approached and turned to `subgoal`."""
    (x, y, yaw), (old_x, old_y, old_yaw) = navigator.pose.tolist(), old_pose.tolist()
    progress = math.dist((old_x, old_y), subgoal) - math.dist((x, y), subgoal)
    full_progress = PERIOD_SECONDS * min(navigator.speed_limits[0], REFERENCE_SPEED)
    direction = math.atan2(subgoal[1] - old_y, subgoal[0] - old_x)
    error, old_error = (abs(math.remainder(direction - a, math.tau)) for a in (yaw, old_yaw))
    return (
        PROGRESS_REWARD * min(progress / full_progress, 1.5)
        + HEADING_REWARD * (old_error - error)
        - STEERING_PENALTY * (navigator.command[1] - old_command[1]) ** 2
    )
