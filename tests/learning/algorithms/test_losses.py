"""Losses of transitions, against manually computed values."""

import math

import pytest
import torch
from torch import tensor

from rover_dqn.learning.algorithms.losses import (
    compute_categorical_loss,
    compute_huber_loss,
    project_distribution,
)

SUPPORT = tensor([-1.0, 0, 1])


def test_huber_loss_returns_absolute_td_error_as_priority():
    q_values, rewards, discounts, next_q_values = tensor([[3.0, 1], [1, 1.5], [0.5, 0], [10, 8]])
    losses, priorities = compute_huber_loss(q_values, rewards, discounts, next_q_values)
    assert losses.tolist() == [2.5, 0.125] and priorities.tolist() == [3, 0.5]


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([-1, 0, 1], [0.2, 0.3, 0.5]),
        ([0, 0, 0], [0, 1, 0]),
        ([-9, -1, 9], [0.5, 0, 0.5]),
        ([-0.25, 0.25, 0.75], [0.05, 0.15 + 0.225 + 0.125, 0.075 + 0.375]),
    ],
    ids=["on atoms", "termination", "outside support", "between atoms"],
)
def test_projection_splits_probability_between_adjacent_atoms(returns, expected):
    projected = project_distribution(tensor([returns]).float(), tensor([[0.2, 0.3, 0.5]]), SUPPORT)
    assert projected[0].tolist() == pytest.approx(expected)


def test_projection_preserves_total_probability_and_mean():
    torch.manual_seed(0)
    support, returns = torch.linspace(-7, 13, 51), 10 * torch.randn(500, 51)
    returns[:100] = support
    probabilities = torch.randn(500, 51).softmax(dim=1)
    projected = project_distribution(returns, probabilities, support)
    assert projected.min() >= 0 and torch.allclose(projected.sum(dim=1), tensor(1.0))
    expected_means = (returns.clamp(-7, 13) * probabilities).sum(dim=1)
    assert torch.allclose(projected @ support, expected_means, atol=1e-4)


def test_categorical_loss_returns_cross_entropy_as_priority():
    log_probabilities = tensor([[0.5, 0.25, 0.25]]).log()
    next_log_probabilities = tensor([[0.2, 0.3, 0.5]]).log()
    loss, priority = compute_categorical_loss(
        log_probabilities, tensor([0.25]), tensor([0.5]), next_log_probabilities, SUPPORT
    )
    assert loss.item() == priority.item() == pytest.approx(0.05 * math.log(2) + 0.95 * math.log(4))
