"""The learner of DQN and its feedforward extensions, up to Rainbow and Ape-X."""

import numpy as np
import torch
from torch import Tensor

from rover_dqn.learning.algorithms.base import BaseLearner
from rover_dqn.learning.algorithms.losses import (
    compute_categorical_loss,
    compute_huber_loss,
    gather_action_values,
)
from rover_dqn.learning.networks.q_network import QNetwork, mask_q_values
from rover_dqn.learning.replay.buffer import FrameStacks, TransitionBatch
from rover_dqn.learning.torch_utils.devices import copy_to_device


class DQNLearner(BaseLearner[QNetwork, TransitionBatch]):
    """Learns from independent n-step transitions."""

    def select_greedy_actions(self, stacks: FrameStacks) -> np.ndarray:
        return self._graph_cache.run_function(self._compute_greedy_actions, stacks).cpu().numpy()

    def set_support(self, low: float, high: float) -> None:
        """Move C51's atoms. This is an affine map of all Q-values, so greedy actions are kept."""
        for network in (self.online, self.target, self.ema_network):
            torch.linspace(low, high, len(network.support), out=network.support)

    @torch.no_grad()
    def _compute_greedy_actions(self, stacks: FrameStacks) -> Tensor:
        stacks = self._copy_stacks_to_device(stacks)
        with self._enable_autocast():
            output = self.acting_network(stacks)
        return mask_q_values(self.online.compute_q_values(output), stacks).argmax(dim=1)

    def _compute_losses(self, batch: TransitionBatch) -> tuple[Tensor, Tensor]:
        actions, rewards, discounts = (
            copy_to_device(column, self.device)
            for column in (batch.action, batch.reward, batch.discount)
        )
        stacks = self._copy_stacks_to_device(batch.observation)
        next_stacks = self._copy_stacks_to_device(batch.next_observation)
        is_double = self._options.double and self.target is not self.online
        # Autocast caches each weight's first cast, so the pass that needs gradients comes first.
        with self._enable_autocast():
            output = self.online(stacks)
            with torch.no_grad():
                target_output = self.target(next_stacks)
                selection_output = self.online(next_stacks) if is_double else target_output
        values = gather_action_values(output, actions)
        next_q_values = self.online.compute_q_values(selection_output)
        next_actions = mask_q_values(next_q_values, next_stacks).argmax(dim=1)
        next_values = gather_action_values(target_output, next_actions)
        if self.online.options.c51:
            support = self.online.support
            return compute_categorical_loss(values, rewards, discounts, next_values, support)
        return compute_huber_loss(values, rewards, discounts, next_values)
