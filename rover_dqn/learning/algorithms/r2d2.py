"""The learner of R2D2 and Agent57. Every policy of a family learns from every sequence."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rover_dqn.learning.algorithms.base import BaseLearner
from rover_dqn.learning.algorithms.returns import compute_n_step_targets, compute_retrace_targets
from rover_dqn.learning.exploration.intrinsic_reward import IntrinsicRewardModel
from rover_dqn.learning.networks.policy_family import compute_betas_and_gammas
from rover_dqn.learning.networks.q_network import mask_q_values
from rover_dqn.learning.networks.recurrent import DecomposedQNetwork
from rover_dqn.learning.networks.value_rescaling import invert_rescaling, rescale_values
from rover_dqn.learning.options import UpdateOptions
from rover_dqn.learning.replay.buffer import FrameStacks
from rover_dqn.learning.replay.sequence_buffer import SequenceBatch
from rover_dqn.learning.torch_utils.devices import copy_to_device

PRIORITY_MAX_WEIGHT = 0.9
# The intrinsic reward model is trained on one in this many transitions of a batch.
INTRINSIC_LOSS_STRIDE = 4


def compute_sequence_priorities(td_errors: Tensor, valid_mask: Tensor) -> Tensor:
    """Return a weighted sum of the maximum and the mean of |td_errors| (time, sequence)."""
    magnitudes = td_errors.abs() * valid_mask
    means = magnitudes.sum(dim=0) / valid_mask.sum(dim=0)
    return PRIORITY_MAX_WEIGHT * magnitudes.amax(dim=0) + (1 - PRIORITY_MAX_WEIGHT) * means


class R2D2Learner(BaseLearner[DecomposedQNetwork, SequenceBatch]):
    """Learns from sequences. Values have shape (time, sequence, network, policy, action)."""

    def __init__(
        self,
        network: DecomposedQNetwork,
        intrinsic_reward_model: IntrinsicRewardModel | None,
        device: torch.device,
        options: UpdateOptions,
    ) -> None:
        self.intrinsic_reward_model = model = intrinsic_reward_model
        super().__init__(network, device, options, {"novelty": model.to(device)} if model else {})
        _, gammas = compute_betas_and_gammas(network.options)
        self._gammas = torch.tensor(gammas, device=device).float()

    def select_greedy_actions(
        self, stacks: FrameStacks, states: np.ndarray, policy_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each environment's action under its own policy, and its next recurrent state."""
        actions, next_states = self._graph_cache.run_function(
            self._compute_greedy_actions, stacks, states
        )
        env_indices = np.arange(len(policy_indices))
        return actions.cpu().numpy()[env_indices, policy_indices], next_states.cpu().numpy()

    def update_weights(self, batch: SequenceBatch) -> Tensor:
        if self.intrinsic_reward_model:
            indices = np.flatnonzero(batch.valid_mask)
            offset = self.update_count % min(INTRINSIC_LOSS_STRIDE, len(indices))
            indices = indices[offset::INTRINSIC_LOSS_STRIDE]
            if self.device.type == "cuda":
                # Repeat indices up to a fixed count, because each count needs its own CUDA graph.
                index_count = math.ceil(batch.valid_mask.size / INTRINSIC_LOSS_STRIDE)
                indices = np.resize(indices, index_count)
            batch = batch._replace(intrinsic_loss_indices=indices)
        return super().update_weights(batch)

    @torch.no_grad()
    def _compute_greedy_actions(
        self, stacks: FrameStacks, states: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        stacks = self._copy_stacks_to_device(stacks)
        with self._enable_autocast():
            values, next_states = self.acting_network(stacks, copy_to_device(states, self.device))
        q_values = mask_q_values(self.online.compute_q_values(values), stacks)
        return q_values[0].argmax(dim=2), next_states

    def _compute_losses(self, batch: SequenceBatch) -> tuple[Tensor, Tensor]:
        stacks = self._copy_stacks_to_device(batch.observation)
        burn_in_stacks = batch.burn_in and self._copy_stacks_to_device(batch.burn_in)
        sequence_length = self._options.trace
        actions = copy_to_device(batch.action, self.device)
        valid_mask = copy_to_device(batch.valid_mask, self.device)[:sequence_length]
        values = self._unroll_network(self.online, batch, burn_in_stacks, stacks)
        with torch.no_grad():
            target_values = self._unroll_network(self.target, batch, burn_in_stacks, stacks)
            selection_values = values if self._options.double else target_values
            q_values = mask_q_values(self.online.compute_q_values(selection_values), stacks)
            rewards = self._compute_rewards(batch, stacks)
            targets = self._compute_targets(batch, rewards, target_values, q_values.argmax(dim=3))
            targets = targets[:sequence_length]
        action_values = _gather_policy_values(values[:-1], actions[..., None])[:sequence_length]
        losses = functional.huber_loss(action_values, targets, reduction="none")
        losses = losses.sum(dim=2).mean(dim=2)
        td_errors = self.online.combine_td_errors(targets - action_values.detach())
        return (losses * valid_mask).mean(dim=0), compute_sequence_priorities(td_errors, valid_mask)

    def _unroll_network(
        self,
        network: DecomposedQNetwork,
        batch: SequenceBatch,
        burn_in_stacks: FrameStacks | None,
        stacks: FrameStacks,
    ) -> Tensor:
        """Return the values of `stacks`, from the stored state after the burn-in has updated it."""
        state = copy_to_device(batch.state, self.device)
        if burn_in_stacks:
            continuation_mask = copy_to_device(~batch.episode_start_mask[:, None], self.device)
            with torch.no_grad(), self._enable_autocast():
                state = network(burn_in_stacks, state)[1] * continuation_mask
        with self._enable_autocast():
            return network(stacks, state)[0]

    def _compute_rewards(self, batch: SequenceBatch, stacks: FrameStacks) -> Tensor:
        """Return rewards (time, sequence, network).

        The episodic reward is the stored one, and its lifelong multiplier is computed anew.
        """
        rewards = [copy_to_device(batch.reward, self.device)]
        if self.intrinsic_reward_model:
            with self._enable_autocast():
                multipliers = self.intrinsic_reward_model.compute_multipliers(stacks)
            multipliers = multipliers.view(-1, len(batch.episode_start_mask))[1:]
            rewards.append(copy_to_device(batch.novelty, self.device) * multipliers)
        return torch.stack(rewards, dim=2)

    def _compute_targets(
        self, batch: SequenceBatch, rewards: Tensor, target_values: Tensor, greedy_actions: Tensor
    ) -> Tensor:
        """Return rescaled targets (time, sequence, network, policy)."""
        actions, continuation_mask, valid_mask = (
            copy_to_device(column, self.device)
            for column in (batch.action, ~batch.terminated, batch.valid_mask)
        )
        greedy_values = invert_rescaling(_gather_policy_values(target_values, greedy_actions))
        discounts = continuation_mask[..., None, None] * self._gammas
        trajectory = rewards[..., None], discounts, greedy_values, valid_mask[..., None, None]
        if not self._options.retrace:
            return rescale_values(compute_n_step_targets(*trajectory, self._options.n_step))
        # The target policy is greedy, so min(1, π/μ) is 1 for its action and 0 for any other.
        greedy_mask = actions[..., None] == greedy_actions[:-1]
        trace_coefficients = self._options.retrace * greedy_mask[:, :, None]
        action_values = _gather_policy_values(target_values[:-1], actions[..., None])
        return rescale_values(
            compute_retrace_targets(
                *trajectory, invert_rescaling(action_values), trace_coefficients
            )
        )

    def _compute_auxiliary_loss(self, batch: SequenceBatch) -> Tensor | None:
        indices = batch.intrinsic_loss_indices
        if not self.intrinsic_reward_model or indices is None:
            return None
        stacks = self._copy_stacks_to_device(batch.observation)

        def select_rows(row_indices: np.ndarray) -> FrameStacks:
            device_indices = copy_to_device(row_indices, self.device)
            return {key: stack.index_select(0, device_indices) for key, stack in stacks.items()}

        sequence_count = len(batch.episode_start_mask)
        current_stacks, next_stacks = select_rows(indices), select_rows(indices + sequence_count)
        actions = copy_to_device(batch.action.ravel()[indices], self.device)
        with self._enable_autocast():
            return self.intrinsic_reward_model.compute_loss(current_stacks, actions, next_stacks)


def _gather_policy_values(values: Tensor, actions: Tensor) -> Tensor:
    """Return each network's values of `actions` (time, sequence, policy or 1)."""
    return values.gather(4, actions[:, :, None, :, None].expand(*values.shape[:4], 1))[..., 0]
