"""The agents of one behavior in one `BaseEnv`, assigned to fixed slots and stepped together."""

import itertools
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionTuple, BaseEnv

from rover_dqn.errors import RoverError, SettingsError

MAX_IDLE_STEPS = 10_000  # Consecutive `BaseEnv` steps in which an agent may request no decision.

SensorArrays = list[np.ndarray]  # One agent's observation: an array for each sensor.


class StepResult(NamedTuple):
    """One entry for each slot. A final observation is None unless the slot's episode ended."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: list[SensorArrays | None]


class AgentGroup:
    """Has one slot for each agent that requests a decision in the first step with any request.

    `observations` has each slot's latest observation. `action_masks` has, for each slot whose
    agent sent a mask with that observation, a Boolean array for each branch that is true for the
    allowed actions, and None for any other slot.
    """

    def __init__(self, env: BaseEnv, behavior_name: str | None) -> None:
        self._env = env
        env.reset()
        for _ in range(MAX_IDLE_STEPS):
            if env.behavior_specs:
                break
            env.step()
        self._behavior_name = _select_behavior(list(env.behavior_specs), behavior_name)
        self.spec = env.behavior_specs[self._behavior_name]
        self.observations: list[SensorArrays] = []
        self._initialize_slots()

    @property
    def slot_count(self) -> int:
        return len(self.observations)

    def reset(self) -> None:
        self._env.reset()
        self._initialize_slots()

    def step(self, actions: np.ndarray) -> StepResult:
        """Apply `actions`, shape (slot, branch), and step until every slot requests a decision.

        An agent that requests a second decision in that time repeats its action.
        """
        self._send_actions(actions)
        self._env.step()
        return self._collect_steps(actions, after_reset=False)

    def _initialize_slots(self) -> None:
        """Assign the first requesting agents to the slots. The first call fixes `slot_count`."""
        for idle_step_count in itertools.count():
            if len(decision_steps := self._env.get_steps(self._behavior_name)[0]):
                break
            self._step_while_waiting(idle_step_count)
        self._agent_ids = decision_steps.agent_id.tolist()[: self.slot_count or None]
        self.observations = self.observations or [[] for _ in self._agent_ids]
        self._free_slots = list(range(len(self._agent_ids), self.slot_count))
        self._agent_ids += [None] * len(self._free_slots)
        self._pending_rewards = np.zeros(self.slot_count)
        self.action_masks: list[list[np.ndarray] | None] = [None] * self.slot_count
        default_actions = self.spec.action_spec.empty_action(self.slot_count).discrete
        self._collect_steps(default_actions, after_reset=True)

    def _collect_steps(self, actions: np.ndarray, after_reset: bool) -> StepResult:
        """Read steps, and repeat `actions`, until every slot has requested a decision."""
        slot_count = self.slot_count
        rewards = self._pending_rewards
        terminated, truncated = np.zeros(slot_count, bool), np.zeros(slot_count, bool)
        final_observations: list[SensorArrays | None] = [None] * slot_count
        # Rewards that precede an episode's first returned observation are added to its first step.
        self._pending_rewards = np.zeros(slot_count)
        waiting_slots = set(range(slot_count))
        for idle_step_count in itertools.count():
            decisions, terminals = self._env.get_steps(self._behavior_name)
            for row, slot_index in enumerate(map(self._find_slot, terminals.agent_id.tolist())):
                if slot_index is None or (after_reset and not idle_step_count):
                    continue
                if final_observations[slot_index] is None:
                    rewards[slot_index] += terminals.reward[row] + terminals.group_reward[row]
                    final_observations[slot_index] = [batch[row] for batch in terminals.obs]
                    truncated[slot_index] = terminals.interrupted[row]
                    terminated[slot_index] = not terminals.interrupted[row]
                self._pending_rewards[slot_index] = 0
                waiting_slots.add(slot_index)
                self._free_slots.append(slot_index)
            self._requesting_slots = self._assign_slots(decisions.agent_id.tolist())
            # ML-Agents marks the masked actions. A branch that is entirely masked is unrestricted.
            self._branch_masks = [
                ~masked | masked.all(axis=1, keepdims=True)
                for masked in decisions.action_mask or ()
            ]
            for row, slot_index in enumerate(self._requesting_slots):
                if slot_index is not None:
                    is_new_episode = after_reset or final_observations[slot_index] is not None
                    reward_sums = self._pending_rewards if is_new_episode else rewards
                    reward_sums[slot_index] += decisions.reward[row] + decisions.group_reward[row]
                    self.observations[slot_index] = [batch[row] for batch in decisions.obs]
                    masks = [mask[row] for mask in self._branch_masks]
                    self.action_masks[slot_index] = masks or None
                    waiting_slots.discard(slot_index)
            if not waiting_slots:
                break
            self._send_actions(actions)
            self._step_while_waiting(idle_step_count)
        return StepResult(rewards, terminated, truncated, final_observations)

    def _find_slot(self, agent_id: int) -> int | None:
        return self._agent_ids.index(agent_id) if agent_id in self._agent_ids else None

    def _assign_slots(self, agent_ids: list[int]) -> list[int | None]:
        """Return each agent's slot, which it keeps across episodes. A new id takes a free slot."""
        self._free_slots = [
            index for index in set(self._free_slots) if self._agent_ids[index] not in agent_ids
        ]
        for agent_id in agent_ids:
            if self._free_slots and agent_id not in self._agent_ids:
                self._agent_ids[self._free_slots.pop(0)] = agent_id
        return list(map(self._find_slot, agent_ids))

    def _send_actions(self, actions: np.ndarray) -> None:
        """Send `actions`, with each branch's first allowed action in place of a masked one.

        A repeated action, or the 0 for an agent without a slot, was not selected under its mask.
        """
        if not self._requesting_slots:
            return
        selected_actions = np.array(
            [
                0 * actions[0] if index is None else actions[index]
                for index in self._requesting_slots
            ]
        )
        for branch, mask in enumerate(self._branch_masks):
            masked_rows = ~mask[np.arange(len(mask)), selected_actions[:, branch]]
            selected_actions[masked_rows, branch] = mask[masked_rows].argmax(axis=1)
        self._env.set_actions(self._behavior_name, ActionTuple(discrete=selected_actions))

    def _step_while_waiting(self, idle_step_count: int) -> None:
        if idle_step_count >= MAX_IDLE_STEPS:
            raise RoverError(
                f"An agent of {self._behavior_name} requested no decision for {MAX_IDLE_STEPS:,} "
                "steps. Give each agent a Decision Requester, and replace destroyed agents."
            )
        self._env.step()


def _select_behavior(names: list[str], requested_name: str | None) -> str:
    """Return the only one of `names` that matches `requested_name`, which may omit '?team=0'."""
    matches = [name for name in names if requested_name in (None, name, name.partition("?")[0])]
    if len(matches) != 1:
        raise SettingsError(
            f"behaviour={requested_name!r} matches {len(matches)} of the world's behaviors "
            f"{names}. Name one as `behaviour` in its YAML file."
        )
    return matches[0]
