"""Learning targets along sequences, as pure functions. The first axis of every tensor is time.

`values` has T + 1 entries, one per observation. The other tensors have T, one per transition, and
`valid_mask` is false for the transitions past the end of a sequence.
"""

import torch
from torch import Tensor


def compute_n_step_targets(
    rewards: Tensor, discounts: Tensor, values: Tensor, valid_mask: Tensor, step_count: int
) -> Tensor:
    """Return `step_count`-step returns, which are truncated at the end of a sequence."""
    returns = values
    for _ in range(step_count):
        extended = torch.where(valid_mask, rewards + discounts * returns[1:], values[:-1])
        returns = torch.cat([extended, values[-1:]])
    return returns[:-1]


def compute_retrace_targets(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    valid_mask: Tensor,
    action_values: Tensor,
    trace_coefficients: Tensor,
) -> Tensor:
    """Return Retrace targets.

    `action_values` are the Q-values of the actions taken, and `trace_coefficients` λ min(1, π/μ).
    """
    corrections = (rewards + discounts * values[1:] - action_values) * valid_mask
    decay_factors = discounts[:-1] * trace_coefficients[1:]
    for step in reversed(range(len(decay_factors))):
        corrections[step].addcmul_(decay_factors[step], corrections[step + 1])
    return action_values + corrections
