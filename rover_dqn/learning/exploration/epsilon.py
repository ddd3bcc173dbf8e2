"""The epsilon schedule, and the per-environment epsilons of Ape-X."""

from typing import NamedTuple

import numpy as np

from rover_dqn.learning.options import ExplorationOptions


class ActorRank(NamedTuple):
    """The position of one actor among those of a run. The default is a run with no other actor."""

    actor_index: int = 0
    actor_count: int = 1


def compute_epsilons(
    options: ExplorationOptions, step_count: int, env_count: int, rank: ActorRank
) -> np.ndarray:
    """Return the epsilon of each of one actor's `env_count` environments at `step_count`.

    With `epsilon_ladder`, each environment of the run has its own lower bound. The bounds are
    assigned to the actors round-robin, so that every actor has both high and low ones.
    """
    scheduled_epsilon = np.interp(
        step_count, [0, options.epsilon_steps], [options.epsilon_start, options.epsilon_end]
    )
    epsilons = np.full(env_count, scheduled_epsilon)
    if not options.epsilon_ladder:
        return epsilons
    fractions = np.linspace(0, 1, env_count * rank.actor_count)
    exponents = 1 + 7 * fractions[rank.actor_index :: rank.actor_count]
    return np.maximum(epsilons, 0.4**exponents)
