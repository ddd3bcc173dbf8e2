"""Updates of the DQN learner, against manually computed values."""

import math

import numpy as np
import pytest

from rover_dqn.learning.algorithms.dqn import DQNLearner
from rover_dqn.learning.options import NetworkOptions, UpdateOptions
from rover_dqn.learning.replay.buffer import TransitionBatch
from rover_dqn.learning.torch_utils.devices import CPU
from tests.support.networks import OBSERVATION, build_two_action_network, set_head_output

TRANSITION = TransitionBatch(
    observation=OBSERVATION,
    action=np.array([0]),
    reward=np.float32([1]),
    discount=np.float32([0.5]),
    next_observation=OBSERVATION,
)


def build_learner(double, **network_options):
    network = build_two_action_network(NetworkOptions(dueling=False, **network_options))
    return DQNLearner(network, CPU, UpdateOptions(double=double))


@pytest.mark.parametrize(("double", "td_error"), [(False, 1 + 10 / 2 - 2), (True, 1 + 4 / 2 - 2)])
def test_online_network_selects_next_action_only_if_double(double, td_error):
    learner = build_learner(double)
    set_head_output(learner.online, [2, 1])
    set_head_output(learner.target, [4, 10])
    priorities = learner.update_weights(TRANSITION._replace(weight=np.float32([0.25])))
    assert priorities.tolist() == [td_error]
    assert learner.loss == 0.25 * (td_error - 0.5)


@pytest.mark.parametrize(("double", "upper_probability"), [(False, 0.75), (True, 0.25)])
def test_c51_selects_next_action_by_expected_return(double, upper_probability):
    learner = build_learner(double, c51=True, atoms=2, support=(0, 2))
    set_head_output(learner.online, np.log([[0.2, 0.8], [0.5, 0.5]]))
    set_head_output(learner.target, np.log([[0.75, 0.25], [0.25, 0.75]]))
    # The atoms map to 1 and 2, so half of the lower atom's probability goes to the upper atom.
    upper_target = upper_probability + (1 - upper_probability) / 2
    expected = -(1 - upper_target) * math.log(0.2) - upper_target * math.log(0.8)
    assert learner.update_weights(TRANSITION).item() == pytest.approx(expected)
