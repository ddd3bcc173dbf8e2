"""The dynamics of the built-in banana world."""

import numpy as np
import pytest

from rover_dqn.envs.banana import physics, rays
from rover_dqn.envs.banana.physics import HEADING, VX, VY, Z
from tests.support.banana_arenas import build_arena, step_arena


@pytest.mark.parametrize(("banana_index", "expected_reward"), [(0, 1), (59, -1)])
def test_collected_banana_rewards_once_and_respawns_in_the_air(banana_index, expected_reward):
    agents, bananas = build_arena({banana_index: (1.2, 0, 90)})
    banana = bananas[0, banana_index]
    assert step_arena(agents, bananas, physics.FORWARD) == expected_reward
    assert 2.9 < banana[Z] <= 3
    assert [step_arena(agents, bananas, physics.LEFT) for _ in range(9)] == [0] * 9
    assert banana[Z] == 0 and abs(banana[:HEADING]).max() <= 45


def test_left_action_turns_counterclockwise_without_moving():
    agents, bananas = build_arena({0: (10 * np.cos(np.pi / 6), 5, 0)})
    step_arena(agents, bananas, physics.LEFT)
    assert np.degrees(agents[0, HEADING]) == pytest.approx(30) and not agents[0, VX : VY + 1].any()
    # Ray 1 points forward.
    assert rays.compute_observations(agents, bananas)[0, rays.VALUES_PER_RAY + rays.YELLOW] == 1
