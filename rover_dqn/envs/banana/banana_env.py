"""The built-in banana world as a Gymnasium vector environment and as a single environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rover_dqn.envs.banana import physics, rays
from rover_dqn.envs.banana.camera import IMAGE_SIZE, render_frames
from rover_dqn.envs.unity.registry import BUILT_IN_BANANA
from rover_dqn.envs.wrappers import SingleEnvAdapter

MAX_SPEED = 20  # Bounds the observation space. Thrust and braking balance at 12.5 m/s.
_VALID_ACTIONS = frozenset(range(physics.ACTION_COUNT))
_METADATA = {
    "render_modes": ["rgb_array"],
    "render_fps": round(1 / physics.STEP_SECONDS),
    "world": BUILT_IN_BANANA,
}


class BananaVectorEnv(VectorEnv):
    """One arena for each environment. With `camera`, observations are images instead of vectors."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 16,
        camera: bool = False,
        max_episode_steps: float = physics.MAX_EPISODE_STEPS,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs, self.render_mode = num_envs, render_mode
        self._has_camera, self._max_episode_steps = camera, max_episode_steps
        if camera:
            image_shape = IMAGE_SIZE, IMAGE_SIZE, 3
            self.single_observation_space = spaces.Box(0, 255, image_shape, np.uint8)
        else:
            low, high = np.repeat(
                [[0, -MAX_SPEED], [1, MAX_SPEED]], [rays.OBSERVATION_SIZE - 2, 2], axis=1
            )
            self.single_observation_space = spaces.Box(low, high)
        self.single_action_space = spaces.Discrete(physics.ACTION_COUNT)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        # Episodes end only by truncation, so all arenas share one step count.
        self._step_count: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if options:
            raise ValueError(
                f"reset() got the options {list(options)} and supports none: all arenas reset "
                "together."
            )
        super().reset(seed=seed)
        self.agents, self.bananas = physics.sample_initial_state(self.num_envs, self.np_random)
        self._step_count = 0
        return self._build_observation_and_info()

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:  # type: ignore[override]
        if self._step_count is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or not set(actions.tolist()) <= _VALID_ACTIONS:
            raise ValueError(
                f"actions={actions} is invalid. Pass {self.num_envs} integers from 0 to "
                f"{physics.ACTION_COUNT - 1}."
            )
        if self._step_count >= self._max_episode_steps:
            rewards, (observation, info) = np.zeros(self.num_envs), self.reset()
        else:
            self._step_count += 1
            rewards = physics.step_arenas(
                self.agents, self.bananas, actions.astype(np.int64), self.np_random
            )
            observation, info = self._build_observation_and_info()
        truncated = np.full(self.num_envs, self._step_count >= self._max_episode_steps)
        return observation, rewards, np.zeros(self.num_envs, bool), truncated, info

    def _build_observation_and_info(self) -> tuple[np.ndarray, dict[str, Any]]:
        compute_observations = render_frames if self._has_camera else rays.compute_observations
        info = {
            "pose": self.agents[:, : physics.Z + 1].astype(np.float32),
            "bananas": self.bananas[..., : physics.Z + 1].astype(np.float32),
        }
        return compute_observations(self.agents, self.bananas), info

    def render(self) -> Any:
        return tuple(render_frames(self.agents, self.bananas)) if self.render_mode else None

    def state_dict(self) -> dict[str, Any]:
        return {
            "agents": self.agents.copy(),
            "bananas": self.bananas.copy(),
            "steps": self._step_count,
            "rng": self.np_random.bit_generator.state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.agents, self.bananas = np.array(state["agents"]), np.array(state["bananas"])
        self._step_count, self.np_random.bit_generator.state = state["steps"], state["rng"]


class BananaEnv(SingleEnvAdapter):
    """One arena. `gymnasium.make` adds the time limit."""

    metadata = _METADATA

    def __init__(self, camera: bool = False, render_mode: str | None = None) -> None:
        super().__init__(BananaVectorEnv(1, camera, np.inf, render_mode))
