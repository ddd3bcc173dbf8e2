"""The Gazebo rover as a Gymnasium vector environment, and as a single environment."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rover_dqn.core.robot_spec import DriveSpec, push_command
from rover_dqn.core.spaces import Observation
from rover_dqn.envs.gazebo.backend.renderer import Renderer
from rover_dqn.envs.gazebo.fleet import CONTROL_PERIOD_SECONDS, Fleet, Info
from rover_dqn.envs.gazebo.metrics import (
    BARN_TIME_LIMIT_SECONDS,
    EPISODE_SECONDS,
    compute_barn_scores,
    compute_spl,
    compute_time_limits,
)
from rover_dqn.envs.gazebo.options import (
    GENERATED_WORLDS,
    MAX_ROVERS,
    WORLD_NAMES,
    RouteOptions,
    RoverOptions,
)
from rover_dqn.envs.gazebo.rewards import REWARD_FUNCTIONS, RewardFunction
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.envs.wrappers import SingleEnvAdapter
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se2 import compute_range_and_bearing
from rover_dqn.navigation.goal_checker import MAX_GOAL_DISTANCE_METERS
from rover_dqn.navigation.path_history import PathHistory

COMMAND_HISTORY_LENGTH = 4
EPISODE_STEPS = round(EPISODE_SECONDS / CONTROL_PERIOD_SECONDS)
GUI_FINAL_POSE_SECONDS = 2  # For which a real-time episode's last pose stays in the GUI.
_METADATA = {"render_modes": ["rgb_array"], "render_fps": round(1 / CONTROL_PERIOD_SECONDS)}

logger = logging.getLogger(__name__)


class RoverVectorEnv(VectorEnv):
    """A fleet of `num_envs` rovers. `options` are the fields of `RoverOptions`.

    A reset with a seed builds new scenes in new servers, so no earlier state affects the results.
    A world file is imported only once.
    `start` and `goal` are the fields of `RouteOptions`. With `replay`, a pair (episode_index,
    rover_count), the only rover repeats that episode of a fleet with the same options and seed.
    With `continuous`, an action is (m/s, rad/s), and is clipped to the robot's limits.
    """

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 16,
        reward: RewardFunction | str = "keep_moving",
        max_episode_steps: float = EPISODE_STEPS,
        gui: bool = False,
        render_mode: str | None = None,
        goals: bool = False,
        rectified: bool = False,
        start: Sequence[float] | None = None,
        goal: Sequence[float] | None = None,
        real_time: bool = False,
        replay: tuple[int, int] | None = None,
        continuous: bool = False,
        **options: Any,
    ) -> None:
        self.fleet: Fleet | None = None
        self._renderer: Renderer | None = None
        self._imported_scenes: list[Scene] | None = None
        if not 1 <= num_envs <= MAX_ROVERS:
            raise SettingsError(f"num_envs={num_envs} is invalid. Use 1 to {MAX_ROVERS} rovers.")
        self.num_envs, self.render_mode = num_envs, render_mode
        self._options = RoverOptions.parse_values(
            options | ({} if callable(reward) else {"reward": reward})
        )
        if reward == "reach" and not goals:
            raise SettingsError("reward='reach' needs goals. Use the environment rover-goal.")
        if self._options.world == "barn" and not goals:
            raise SettingsError(
                "world='barn' needs goals. Use the environment rover-goal, and a policy for it, "
                "such as shipped-goal."
            )
        if replay and (num_envs > 1 or self._options.faults):
            raise SettingsError(f"replay={replay} needs num_envs=1 and faults=False.")
        self._replayed_episode_index = replay[0] if replay else None
        self._fleet_size = replay[1] if replay else num_envs
        self._route = Route(**dict(RouteOptions.parse_values({"start": start, "goal": goal})))
        self._is_real_time, self._next_step_time = real_time, 0.0
        self._reward_function = reward if callable(reward) else REWARD_FUNCTIONS[reward]
        self._max_episode_steps, self._gui_enabled, self._has_goals = max_episode_steps, gui, goals
        self.robot = robot = self._options.make_robot(rectified)
        self._action_table = self._options.build_action_table(robot)

        drive_spec = DriveSpec(
            actions=self._action_table.tolist(), period=CONTROL_PERIOD_SECONDS, camera=robot.camera
        )
        self.metadata = self.metadata | {
            "drive": drive_spec.model_dump(),
            "geometry": asdict(robot.geometry),
        }
        self.single_observation_space = self._build_observation_space()
        self._is_continuous = continuous
        max_velocity = robot.drive.max_velocity.astype(np.float32)
        self.single_action_space = (
            spaces.Box(-max_velocity, max_velocity)
            if continuous
            else spaces.Discrete(len(self._action_table))
        )
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self._path_history = PathHistory(num_envs)
        self._command_history = np.zeros((num_envs, COMMAND_HISTORY_LENGTH, 2), np.float32)
        self._step_counts = np.zeros(num_envs, int)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        if options:
            raise SettingsError(
                f"reset() does not support the options {list(options)}. All rovers reset together."
            )
        super().reset(seed=seed)
        if seed is not None or self.fleet is None:
            self.close_extras()
            self.fleet = Fleet(
                self._fleet_size,
                self.robot,
                self._options,
                self.np_random,
                self._gui_enabled,
                has_goals=self._has_goals,
                renderer=self._renderer,
                route=self._route,
                replayed_episode_index=self._replayed_episode_index,
                scenes=self._imported_scenes,
            )
            if self._options.world not in WORLD_NAMES:  # A replay's fleet keeps only one copy.
                self._imported_scenes = self.fleet.scenes[:1] * self._fleet_size
            self._renderer = self.fleet.simulator.renderer
            self.metadata["renderer"] = self._renderer.description
            logger.info("Rendering with %s", self.metadata["renderer"])
            self.closed = False
            if self._is_real_time and self._gui_enabled:
                self.fleet.simulator.wait_for_gui()
        self._done_mask = np.ones(self.num_envs, bool)
        observation, _, _, _, info = self.step(np.zeros(self.action_space.shape or (), int))
        return observation, info | self.fleet.get_occupancy_maps()

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        if self.fleet is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        reset_mask, commands = self._done_mask, self._convert_actions(np.asarray(actions))
        response, info = self.fleet.step(commands, reset_mask)
        self._images = response.images
        self._command_history = push_command(self._command_history, commands)
        self._command_history[reset_mask] = 0
        self._step_counts = np.where(reset_mask, 0, self._step_counts + 1)

        terminated = info["contact"] | info.get("arrived", False)
        truncated = (self._step_counts >= self._compute_step_limits(info)) & ~terminated
        self._done_mask = terminated | truncated
        positions = info["pose"][:, :2]
        info["commands"] = self._command_history.copy()
        info["novelty"] = self._path_history.update_and_compute_novelty(positions, reset_mask)
        observation = {"commands": self._command_history.copy(), "image": response.images.copy()}
        if self._has_goals:
            observation["goal"] = compute_range_and_bearing(info["pose"], info["goal"])
            info["spl"] = compute_spl(info)
            if self._options.world == "barn":
                seconds = self._step_counts * CONTROL_PERIOD_SECONDS
                info["score"] = compute_barn_scores(info, seconds)
        else:
            full_length_mask = ~terminated & (self._step_counts >= EPISODE_STEPS)
            info["clean"] = full_length_mask & self.fleet.coverage_tracker.meets_coverage_threshold
        rewards = np.where(reset_mask, 0.0, self._reward_function(info))
        if self._is_real_time:
            is_final_pose = self._gui_enabled and self._done_mask.all()
            self._pace_step(GUI_FINAL_POSE_SECONDS if is_final_pose else CONTROL_PERIOD_SECONDS)
        return observation, rewards, terminated, truncated, info

    def render(self) -> Any:
        return tuple(self._images.copy()) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        if self.fleet:
            self.fleet.simulator.close()
        self.fleet = None

    def _convert_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the (m/s, rad/s) that `actions` command, shape (num_envs, 2)."""
        if self._is_continuous:
            if actions.shape == (self.num_envs, 2) and np.isfinite(actions).all():
                return actions.clip(-self.robot.drive.max_velocity, self.robot.drive.max_velocity)
            expected = "rows of finite (m/s, rad/s)"
        elif actions in self.action_space:
            return self._action_table[actions]
        else:
            expected = f"non-negative integers below {len(self._action_table)}"
        raise ValueError(f"actions={actions} is invalid. Give {self.num_envs} {expected}.")

    def _compute_step_limits(self, info: Info) -> np.ndarray | float:
        """Return `max_episode_steps`, whose default a long path or BARN's protocol extends."""
        world, step_limit = self._options.world, self._max_episode_steps
        if step_limit != EPISODE_STEPS or not self._has_goals or world in GENERATED_WORLDS:
            return step_limit
        seconds = BARN_TIME_LIMIT_SECONDS if world == "barn" else compute_time_limits(info)
        return np.round(seconds / CONTROL_PERIOD_SECONDS)

    def _pace_step(self, step_seconds: float) -> None:
        """Sleep until `step_seconds` after the previous call returned."""
        self._next_step_time = max(self._next_step_time + step_seconds, now := time.monotonic())
        time.sleep(self._next_step_time - now)

    def _build_observation_space(self) -> spaces.Dict:
        width, height = self._options.image_size
        max_velocity = self.robot.drive.max_velocity.astype(np.float32)
        max_commands = np.tile(max_velocity, (COMMAND_HISTORY_LENGTH, 1))
        space = spaces.Dict(
            {
                "commands": spaces.Box(-max_commands, max_commands),
                "image": spaces.Box(0, 255, (height, width, 3), np.uint8),
            }
        )
        if self._has_goals:  # Added last, because a policy's weights depend on the keys' order.
            bounds = np.array([[0, -np.pi], [MAX_GOAL_DISTANCE_METERS, np.pi]], np.float32)
            space["goal"] = spaces.Box(*bounds)
        return space


class RoverEnv(SingleEnvAdapter):
    """One rover, with the arguments of `RoverVectorEnv`. `gymnasium.make` adds the time limit."""

    metadata = _METADATA

    def __init__(self, **arguments: Any) -> None:
        super().__init__(RoverVectorEnv(1, max_episode_steps=np.inf, **arguments))
