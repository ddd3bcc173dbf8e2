"""The Q-network's head."""

import math

import pytest

from rover_dqn.learning.options import NetworkOptions
from tests.support.networks import OBSERVATION, build_two_action_network, set_head_output


def test_dueling_head_adds_value_to_centered_advantages():
    network = build_two_action_network(NetworkOptions())
    set_head_output(network, [10, 1, 3])
    assert network(OBSERVATION).tolist() == [[9, 11]]


def test_dueling_head_combines_each_atom_before_softmax():
    network = build_two_action_network(NetworkOptions(c51=True, atoms=2, support=(0, 1)))
    set_head_output(network, [[0, math.log(2)], [5, 2 * math.log(2)], [5, 0]])
    assert network.compute_q_values(network(OBSERVATION))[0].tolist() == pytest.approx([0.8, 0.5])
