"""Targets along sequences, against manually computed values."""

from torch import tensor

from rover_dqn.learning.algorithms.returns import compute_n_step_targets, compute_retrace_targets

REWARDS, DISCOUNTS = tensor([1.0, 2, 4]), tensor([0.5, 0.5, 0.5])
VALUES, ALL_VALID = tensor([9.0, 8, 16, 32]), tensor([True] * 3)


def test_n_step_targets_are_truncated_at_sequence_end_and_termination():
    targets = compute_n_step_targets(REWARDS, DISCOUNTS, VALUES, ALL_VALID, 2)
    assert targets.tolist() == [1 + 1 + 4, 2 + 2 + 8, 4 + 16]
    valid_mask = tensor([True, False, False])
    assert compute_n_step_targets(REWARDS, DISCOUNTS, VALUES, valid_mask, 2)[0] == 1 + 4
    assert compute_n_step_targets(REWARDS, tensor([0.5, 0, 0.5]), VALUES, ALL_VALID, 3)[0] == 1 + 1


def test_retrace_targets_weight_td_errors_by_trace_coefficients():
    action_values = tensor([3.0, 6, 10])  # The TD errors are 2, 4 and 10.

    def compute_targets(coefficients, valid_mask=ALL_VALID):
        return compute_retrace_targets(
            REWARDS, DISCOUNTS, VALUES, valid_mask, action_values, tensor(coefficients)
        ).tolist()

    assert compute_targets([0, 0.5, 1]) == [3 + 2 + 0.25 * (4 + 0.5 * 10), 6 + 4 + 0.5 * 10, 20]
    assert compute_targets([1.0, 0, 0]) == [5, 10, 20]
    assert compute_targets([1.0, 1, 1], tensor([True, True, False]))[:2] == [3 + 2 + 0.5 * 4, 10]
