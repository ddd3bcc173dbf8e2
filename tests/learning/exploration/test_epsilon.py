"""Epsilon-greedy exploration rates."""

import numpy as np

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.learning.exploration.epsilon import ActorRank, compute_epsilons
from rover_dqn.learning.options import LearnerOptions


def test_per_environment_epsilons_interleave_across_actors():
    options = LearnerOptions(**AGENT_PRESETS["apex"])
    epsilons = [compute_epsilons(options, 10**6, 4, ActorRank(index, 2)) for index in range(2)]
    np.testing.assert_allclose(np.ravel(epsilons, "F"), 0.4 ** np.arange(1, 9))
