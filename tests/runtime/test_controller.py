"""Velocity commands from a policy's actions."""

import numpy as np
import pytest

from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.controller import PolicyController
from tests.support.policies import build_rover_policy


@pytest.mark.parametrize(
    ("action", "velocity_limits", "expected"),
    [(1, (9, 9), (0.4, 0.6)), (1, (0.2, 9), (0.2, 0.3)), (4, (0.2, 0.3), (0.05, -0.3))],
)
def test_velocity_limits_preserve_curvature(action, velocity_limits, expected):
    controller = PolicyController(
        Policy(build_rover_policy(fixed_action=action)[1]), *velocity_limits
    )
    command = controller.compute_velocity_command(np.zeros((48, 64, 3), np.uint8))
    assert command == pytest.approx(expected)
