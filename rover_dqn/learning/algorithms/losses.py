"""Losses of transitions, as pure functions. The first axis of every tensor is the batch."""

import torch
from torch import Tensor
from torch.nn import functional


def gather_action_values(output: Tensor, actions: Tensor) -> Tensor:
    """Return `output[i, actions[i]]` for each i: a Q-value, or a distribution over atoms."""
    indices = actions.view(-1, *[1] * (output.dim() - 1)).expand(-1, 1, *output.shape[2:])
    return output.gather(1, indices).squeeze(1)


def compute_huber_loss(
    q_values: Tensor, rewards: Tensor, discounts: Tensor, next_q_values: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each transition's Huber loss, and its absolute TD error as the priority."""
    targets = torch.addcmul(rewards, discounts, next_q_values)
    losses = functional.huber_loss(q_values, targets, reduction="none")
    return losses, (targets - q_values.detach()).abs_()


def compute_categorical_loss(
    log_probabilities: Tensor,
    rewards: Tensor,
    discounts: Tensor,
    next_log_probabilities: Tensor,
    support: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return each transition's C51 cross-entropy, both as the loss and as the priority."""
    returns = rewards[:, None] + discounts[:, None] * support
    targets = project_distribution(returns, next_log_probabilities.exp(), support)
    losses = -(targets * log_probabilities).sum(dim=1)
    return losses, losses.detach()


def project_distribution(returns: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Split each return's probability between the two adjacent atoms, preserving the mean."""
    max_index = len(support) - 1
    positions = (returns - support[0]) * (max_index / (support[-1] - support[0]))
    positions.clamp_(0, max_index)
    lower_indices = positions.long().clamp_(0, max_index - 1)
    upper_probabilities = probabilities * (positions - lower_indices)
    projected = torch.zeros_like(probabilities)
    projected.scatter_add_(1, lower_indices, probabilities - upper_probabilities)
    return projected.scatter_add_(1, lower_indices + 1, upper_probabilities)
