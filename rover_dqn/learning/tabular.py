"""Tabular Q-learning and Double Q-learning, for tasks with Discrete observations."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rover_dqn.errors import SettingsError


class TabularAgent:
    """An epsilon-greedy agent that respects `info["action_mask"]` if the environment provides it.

    `tables` has shape (2 if double else 1, state count, action count).
    """

    def __init__(
        self,
        env: gymnasium.Env,
        double: bool = False,
        step_size: float = 0.1,
        epsilon: float = 0.1,
        gamma: float = 0.99,
        seed: int = 0,
    ) -> None:
        state_space, action_space = env.observation_space, env.action_space
        if not (
            isinstance(state_space, spaces.Discrete) and isinstance(action_space, spaces.Discrete)
        ):
            raise SettingsError(
                "TabularAgent needs Discrete observations and actions, but env has "
                f"observation_space={state_space} and action_space={action_space}. "
                "Use rover_dqn.training.run.train."
            )
        self.step_size, self.epsilon, self.gamma = step_size, epsilon, gamma
        self.tables = np.zeros((1 + double, state_space.n, action_space.n))
        self._env = env
        self._state_offset, self._action_offset = state_space.start, action_space.start
        self._rng = np.random.default_rng(seed)
        env.reset(seed=seed)

    def episode(self) -> list[tuple[int, int, float]]:
        """Run one episode while learning. Return (observation, action, reward) for each step."""
        state, allowed_actions = self._parse_observation(*self._env.reset())
        steps, is_done = [], False
        while not is_done:
            action = self._select_epsilon_greedy_action(state, allowed_actions)
            env_action = action + self._action_offset
            observation, reward, terminated, truncated, info = self._env.step(env_action)
            steps.append((int(state + self._state_offset), int(env_action), float(reward)))
            next_state, allowed_actions = self._parse_observation(observation, info)
            self.update_table(
                state, action, float(reward), None if terminated else next_state, allowed_actions
            )
            state, is_done = next_state, terminated or truncated
        return steps

    def update_table(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int | None,
        allowed_actions: np.ndarray,
    ) -> None:
        """Update a random table from one transition. `next_state` is None after a termination.

        That table selects the next action among `allowed_actions`. The other table, if there is
        one, evaluates it.
        """
        table_index = self._rng.integers(len(self.tables))
        selection_table, evaluation_table = self.tables[table_index], self.tables[table_index - 1]
        target = reward
        if next_state is not None:
            next_action = self._select_greedy_action(selection_table[next_state], allowed_actions)
            target += self.gamma * evaluation_table[next_state, next_action]
        selection_table[state, action] += self.step_size * (target - selection_table[state, action])

    def _parse_observation(self, observation: int, info: dict[str, Any]) -> tuple[int, np.ndarray]:
        """Return the state index and the indices of the allowed actions."""
        action_mask = info.get("action_mask", np.ones(self.tables.shape[2]))
        return int(observation - self._state_offset), np.flatnonzero(action_mask)

    def _select_epsilon_greedy_action(self, state: int, allowed_actions: np.ndarray) -> int:
        if self._rng.random() < self.epsilon:
            return self._sample_action(allowed_actions)
        return self._select_greedy_action(self.tables[:, state].sum(axis=0), allowed_actions)

    def _select_greedy_action(self, q_values: np.ndarray, allowed_actions: np.ndarray) -> int:
        """Return the allowed action with the highest value, breaking ties at random."""
        allowed_q_values = q_values[allowed_actions]
        return self._sample_action(allowed_actions[allowed_q_values == allowed_q_values.max()])

    def _sample_action(self, actions: np.ndarray) -> int:
        return int(actions[self._rng.integers(len(actions))])
