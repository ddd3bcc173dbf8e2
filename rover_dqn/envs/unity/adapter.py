"""ML-Agents environments as one Gymnasium vector environment."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from mlagents_envs.base_env import BaseEnv, BehaviorSpec, DimensionProperty, ObservationSpec

from rover_dqn.envs.unity.agent_group import AgentGroup, SensorArrays
from rover_dqn.errors import RoverError, SettingsError

MAX_ACTION_COUNT = 10_000


class MLAgentsVectorEnv(VectorEnv):
    """One sub-environment for each agent of one behavior, in each of `envs`. Closes `envs`.

    A `BaseEnv` is seeded at construction, so the `seed` of `reset` does not affect it.
    `max_episode_steps` is for worlds whose episodes never end: it reports a truncation, and does
    not reset the agent.
    """

    _is_freshly_reset: bool

    def __init__(
        self, *envs: BaseEnv, behaviour: str | None = None, max_episode_steps: int | None = None
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_fps": 10}
        self._behavior_name = behaviour
        self._thread_pool = ThreadPoolExecutor(64)
        self._attach_envs(envs)
        behavior_spec = self._groups[0].spec
        self._action_table = _build_action_table(behavior_spec)
        # Unity sends a vector sensor even when it is empty.
        self._sensor_specs = {
            index: spec
            for index, spec in enumerate(behavior_spec.observation_specs)
            if all(spec.shape)
        }
        self.num_envs = sum(group.slot_count for group in self._groups)

        names = [spec.name for spec in self._sensor_specs.values()]
        has_unique_names = len(set(names) - {""}) == len(names)
        self._sensor_keys = names if has_unique_names else list(map(str, range(len(names))))
        subspaces = self._key_by_sensor(list(map(_build_sensor_space, self._sensor_specs.values())))
        self.single_observation_space = spaces.Dict(subspaces) if len(names) > 1 else subspaces
        self.single_action_space = spaces.Discrete(len(self._action_table))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._step_counts = np.zeros(self.num_envs, int)
        self._max_episode_steps = max_episode_steps or math.inf

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError(
                f"reset() got the options {list(options)} and supports none: all agents of a Unity "
                "world reset together."
            )
        super().reset(seed=seed)
        if not self._is_freshly_reset:
            self._map_concurrently(AgentGroup.reset, self._groups)
        self._is_freshly_reset, self._step_counts[:] = False, 0
        return self._build_observation_batch(), self._build_mask_info()

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:  # type: ignore[override]
        if np.asarray(actions) not in self.action_space:
            raise ValueError(
                f"actions={actions} is invalid. Pass {self.num_envs} integers from 0 to "
                f"{len(self._action_table) - 1}."
            )
        self._is_freshly_reset = False
        group_ends = np.cumsum([group.slot_count for group in self._groups])
        group_actions = np.split(self._action_table[actions], group_ends[:-1])
        results = self._map_concurrently(AgentGroup.step, self._groups, group_actions)
        rewards = np.concatenate([result.rewards for result in results])
        terminated = np.concatenate([result.terminated for result in results])
        truncated = np.concatenate([result.truncated for result in results])
        self._step_counts += 1
        truncated |= (self._step_counts >= self._max_episode_steps) & ~terminated
        info = self._build_mask_info()
        if (ended_mask := terminated | truncated).any():
            self._step_counts[ended_mask] = 0
            final_arrays = [arrays for result in results for arrays in result.final_observations]
            info |= self._build_final_info(ended_mask, final_arrays, info.get("action_mask"))
        return self._build_observation_batch(), rewards, terminated, truncated, info

    def close_extras(self, **_: Any) -> None:
        self._map_concurrently(lambda env: env.close(), self._envs)

    def _attach_envs(self, envs: Iterable[BaseEnv]) -> None:
        """Reset `envs` and assign their agents to slots. The next `reset` reuses this state."""
        self._envs = list(envs)
        self._groups = self._map_concurrently(
            lambda env: AgentGroup(env, self._behavior_name), self._envs
        )
        self._is_freshly_reset = True

    def _map_concurrently(
        self, function: Callable[..., Any], *iterables: Iterable[Any]
    ) -> list[Any]:
        """Like `map`, in threads. An exception is raised only after every call has finished."""
        argument_tuples = list(zip(*iterables, strict=True))
        if len(argument_tuples) == 1:
            return [function(*argument_tuples[0])]
        futures = [self._thread_pool.submit(function, *arguments) for arguments in argument_tuples]
        wait(futures)
        return [future.result() for future in futures]

    def _build_mask_info(self) -> dict[str, Any]:
        """Return `{}` if no agent sent a mask. An action is allowed if every branch allows it."""
        branch_masks = [masks for group in self._groups for masks in group.action_masks]
        if not any(branch_masks):
            return {}
        action_mask = np.ones((self.num_envs, len(self._action_table)), np.int8)
        for env_index, masks in enumerate(branch_masks):
            for branch, mask in enumerate(masks or ()):
                action_mask[env_index] &= mask[self._action_table[:, branch]]
        return {"action_mask": action_mask, "_action_mask": np.ones(self.num_envs, bool)}

    def _build_final_info(
        self,
        ended_mask: np.ndarray,
        final_arrays: list[SensorArrays | None],
        action_mask: np.ndarray | None,
    ) -> dict[str, Any]:
        """Return the `info` entries of Gymnasium's same-step autoreset.

        After a truncation by `max_episode_steps`, `final_arrays` has None, and the current
        observation and `action_mask` are the final ones. `TerminalSteps` has no action mask, so
        every other final mask allows all actions.
        """
        final_info = {}
        if action_mask is not None:
            step_limit_mask = ended_mask & [arrays is None for arrays in final_arrays]
            final_mask = action_mask | ~step_limit_mask[:, None]
            final_info = {"action_mask": final_mask, "_action_mask": ended_mask}
        slots = zip(ended_mask, final_arrays, self._get_sensor_arrays(), strict=True)
        final_observations = (
            self._convert_observation(final or current) if has_ended else None
            for has_ended, final, current in slots
        )
        return {
            "final_obs": np.fromiter(final_observations, object),
            "_final_obs": ended_mask,
            "final_info": final_info,
            "_final_info": ended_mask,
        }

    def _get_sensor_arrays(self) -> list[SensorArrays]:
        return [arrays for group in self._groups for arrays in group.observations]

    def _build_observation_batch(self) -> Any:
        batches = map(np.stack, zip(*self._get_sensor_arrays(), strict=True))
        return self._convert_observation(list(batches))

    def _convert_observation(self, arrays: SensorArrays) -> Any:
        return self._key_by_sensor(
            [_convert_array(arrays[index], spec) for index, spec in self._sensor_specs.items()]
        )

    def _key_by_sensor(self, values: list[Any]) -> Any:
        """Return `values` as a dictionary, or the only value if there is one sensor."""
        return dict(zip(self._sensor_keys, values, strict=True)) if len(values) > 1 else values[0]


def _build_action_table(spec: BehaviorSpec) -> np.ndarray:
    """Return every combination of branch actions, shape (action, branch), in row-major order."""
    branch_sizes = spec.action_spec.discrete_branches
    if not spec.action_spec.is_discrete() or math.prod(branch_sizes) > MAX_ACTION_COUNT:
        raise SettingsError(
            f"DQN supports only discrete actions, in at most {MAX_ACTION_COUNT:,} combinations, "
            f"and this behavior has {spec.action_spec}. Change its Behavior Parameters in Unity."
        )
    return np.array(list(np.ndindex(*branch_sizes)), np.int32)


def _is_channels_first(spec: ObservationSpec) -> bool:
    """Use the dimension properties, or the shape for older players, which declare none."""
    is_first_spatial, _, is_last_spatial = (
        dimension == DimensionProperty.TRANSLATIONAL_EQUIVARIANCE
        for dimension in spec.dimension_property
    )
    return is_last_spatial if is_first_spatial != is_last_spatial else spec.shape[0] < spec.shape[2]


def _build_sensor_space(spec: ObservationSpec) -> spaces.Box:
    if len(spec.shape) != 3:
        return spaces.Box(-np.inf, np.inf, spec.shape)
    return spaces.Box(0, 255, _convert_array(np.zeros(spec.shape), spec).shape, np.uint8)


def _convert_array(array: np.ndarray, spec: ObservationSpec) -> np.ndarray:
    """Convert an image to channels-last uint8, and any other array to float32.

    As in ML-Agents, every three-dimensional observation is an image. `array` may be a batch.
    """
    if len(spec.shape) != 3:
        return array.astype(np.float32)
    if array.dtype != np.uint8:
        if not 0 <= array.min() <= array.max() <= 1:
            raise RoverError(
                f"The image '{spec.name}' has values from {array.min():g} to {array.max():g}, "
                "outside 0 to 1. Scale them in its sensor."
            )
        array = (array * 255).round().astype(np.uint8)
    return np.ascontiguousarray(np.moveaxis(array, -3, -1)) if _is_channels_first(spec) else array
