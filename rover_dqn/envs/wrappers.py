"""Adapters for vector environments: to the single-environment interface, and for Atari."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

ATARI_FRAME_SKIP = 4


class SingleEnvAdapter(gymnasium.Env):
    """Presents a vector environment with `num_envs=1` as a plain Gymnasium environment."""

    def __init__(self, env: VectorEnv) -> None:
        self._env, self.render_mode = env, env.render_mode
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self._env.reset(seed=seed, options=options)
        self.metadata = {
            key: value for key, value in self._env.metadata.items() if key != "autoreset_mode"
        }
        return _remove_batch_axis(observation), _remove_batch_axis(info)

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(np.array([action]))
        outcome = reward.item(), terminated.item(), truncated.item()
        if "final_obs" in info:
            return info["final_obs"][0], *outcome, _remove_batch_axis(info["final_info"])
        return _remove_batch_axis(observation), *outcome, _remove_batch_axis(info)

    def render(self) -> Any:
        frames: Any = self._env.render() if self.render_mode else [None]
        return frames[0]

    def close(self) -> None:
        self._env.close()


def _remove_batch_axis(batch: Any) -> Any:
    return {key: rows[0] for key, rows in batch.items()} if isinstance(batch, dict) else batch[0]


def add_vector_entry_point(spec: EnvSpec) -> EnvSpec:
    """Return the Atari `spec` with a vector entry point, which the NoFrameskip ids lack.

    Those ids leave frame skipping to the preprocessing, which the vector environment includes.
    """
    if spec.vector_entry_point:
        return spec
    return replace(
        spec,
        vector_entry_point="ale_py.vector_env:AtariVectorEnv",
        kwargs=spec.kwargs | {"frameskip": ATARI_FRAME_SKIP},
    )


class AtariFrameWrapper(VectorWrapper):
    """Returns frames as (batch, height, width, channels), and adds `info["life_lost"]`.

    `env` must have `stack_num=1`. The learner stacks frames, so each is sent and stored once.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        _, height, width, *channel_axis = env.single_observation_space.shape or ()
        self._frame_shape = (height, width, *(channel_axis or [1]))
        self.single_observation_space = spaces.Box(0, 255, self._frame_shape, np.uint8)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.metadata = env.metadata | {"render_fps": 15}
        self._lives = np.zeros(env.num_envs, int)

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        frames, info = self.env.reset(**arguments)
        self._lives = info["lives"].copy()
        return frames.reshape(-1, *self._frame_shape), info

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:  # type: ignore[override]
        frames, *outcome, info = self.env.step(actions)
        info["life_lost"], self._lives = info["lives"] < self._lives, info["lives"].copy()
        return frames.reshape(-1, *self._frame_shape), *outcome, info
