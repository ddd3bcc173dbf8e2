"""One interface to a Gymnasium vector environment, for every autoreset mode."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rover_dqn.core.spaces import ACTION_MASK, Observation, ObservationFlattener, parse_action_mask
from rover_dqn.core.steps import StepBatch, TaskSpec
from rover_dqn.errors import SettingsError


class AutoresetAdapter:
    """Converts the results of a vector environment to StepBatch. Actions count from 0.

    `observation` is what the next actions are selected from. `autoreset_mask` marks the
    environments that the next step will reset, which happens only in next-step mode.
    """

    def __init__(self, env: VectorEnv) -> None:
        self.env = env
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        action_space = env.single_action_space
        if not isinstance(action_space, spaces.Discrete):
            raise SettingsError(
                f"DQN needs Discrete actions, not {action_space}. Register the environment wrapped "
                "in gymnasium.wrappers.DiscretizeAction or TransformAction, and give it as "
                "module:Id."
            )
        self._action_offset, self.action_count = int(action_space.start), int(action_space.n)
        self._flattener = ObservationFlattener(env.single_observation_space)
        self.observation_specs = self._flattener.specs
        self.observation: Observation = {}
        self.autoreset_mask = np.zeros(env.num_envs, bool)

    @property
    def task_spec(self) -> TaskSpec:
        return TaskSpec(
            self.observation_specs, self.action_count, self.env.num_envs, self.env.metadata
        )

    def reset(self, seed: int | None) -> StepBatch:
        raw_observation, info = self.env.reset(seed=seed)
        self.observation = self._convert_observation(raw_observation, info)
        self.autoreset_mask = np.zeros(self.env.num_envs, bool)
        return self._build_reset_batch(np.arange(self.env.num_envs), info)

    def apply_epsilon_greedy(
        self, actions: np.ndarray, epsilon: float | np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Replace each action with a uniformly random allowed one, with probability `epsilon`.

        A masked action is always replaced.
        """
        random_mask = rng.random(len(actions)) < epsilon
        actions = np.where(random_mask, rng.integers(self.action_count, size=len(actions)), actions)
        if (mask := self.observation.get(ACTION_MASK)) is not None:
            masked_rows = ~mask[np.arange(len(actions)), actions]
            allowed = mask[masked_rows]
            actions[masked_rows] = np.where(allowed, rng.random(allowed.shape), -1).argmax(axis=1)
        return actions

    def step(self, actions: np.ndarray) -> list[StepBatch]:
        """Return a batch of all environments, then one of any that were reset in this call."""
        raw_observation, reward, terminated, truncated, info = self.env.step(
            actions + self._action_offset
        )
        self.observation = self._convert_observation(raw_observation, info)
        is_last = terminated | truncated
        batch = StepBatch(
            env_indices=np.arange(len(is_last)),
            observation=self.observation,
            action=actions,
            reward=reward,
            terminated=terminated | info.get("life_lost", False),
            is_first=self.autoreset_mask,
            is_last=is_last,
            info=info,
        )
        if self._mode == AutoresetMode.NEXT_STEP:
            self.autoreset_mask = is_last
            return [batch]
        if not is_last.any():
            return [batch]
        if self._mode == AutoresetMode.DISABLED:
            raw_observation, info = self.env.reset(options={"reset_mask": is_last})
            self.observation = self._flattener(raw_observation) | _merge_action_masks(
                is_last, self._read_action_mask(info), batch.observation
            )
        else:
            # A second copy, because the batch's is about to be overwritten.
            self.observation = self._convert_observation(raw_observation, info)
            batch = self._restore_final_step(batch)
        return [batch, self._build_reset_batch(np.flatnonzero(is_last), info)]

    def _restore_final_step(self, batch: StepBatch) -> StepBatch:
        """Replace the results of a same-step reset in `batch` with those of the final step."""
        observation, final_info = batch.observation, batch.info["final_info"]
        observation |= _merge_action_masks(
            batch.is_last, self._read_action_mask(final_info), observation
        )
        for env_index in np.flatnonzero(batch.is_last):
            for key, array in self._flattener(batch.info["final_obs"][env_index]).items():
                observation[key][env_index] = array
        return batch._replace(info=final_info)

    def _convert_observation(self, raw_observation: Any, info: dict[str, Any]) -> Observation:
        return self._flattener(raw_observation) | self._read_action_mask(info)

    def _read_action_mask(self, info: dict[str, Any]) -> Observation:
        """Return `{ACTION_MASK: mask}`, or `{}` if `info` masks no action."""
        if "action_mask" not in info:
            return {}
        mask = parse_action_mask(info["action_mask"], self.env.num_envs, self.action_count)
        return {} if mask.all() else {ACTION_MASK: mask}

    def _build_reset_batch(self, env_indices: np.ndarray, info: dict[str, Any]) -> StepBatch:
        zeros, all_false = np.zeros(len(env_indices), int), np.zeros(len(env_indices), bool)
        return StepBatch(
            env_indices=env_indices,
            observation={key: array[env_indices] for key, array in self.observation.items()},
            action=zeros,
            reward=zeros,
            terminated=all_false,
            is_first=~all_false,
            is_last=all_false,
            info=info,
        )


def _merge_action_masks(
    is_last: np.ndarray, ended: Observation, continuing: Observation
) -> Observation:
    """Select the mask of `ended` in the rows where `is_last`, and else that of `continuing`."""
    if ACTION_MASK not in ended | continuing:
        return {}
    masks = (source.get(ACTION_MASK, True) for source in (ended, continuing))
    return {ACTION_MASK: np.where(is_last[:, None], *masks)}
