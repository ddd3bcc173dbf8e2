"""Maximization bias: Q-learning prefers a noisy negative reward to 0; Double Q-learning does not.

The task is example 6.7 of Sutton and Barto's "Reinforcement Learning: An Introduction".
Usage: maximisation_bias.py [PLOT.png]
"""

import sys

import gymnasium
import numpy as np
from matplotlib.figure import Figure

from rover_dqn.learning.tabular import TabularAgent

LEFT = 0


class MaximizationBiasEnv(gymnasium.Env):
    """Right terminates with reward 0. Left leads to ten terminal actions, each with N(-0.1, 1)."""

    observation_space = gymnasium.spaces.Discrete(2)
    action_space = gymnasium.spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_initial_state = True
        return 0, {"action_mask": np.arange(10) < 2}

    def step(self, action):
        if self.is_initial_state:
            self.is_initial_state = False
            return 1, 0.0, action != LEFT, False, {}
        return 1, self.np_random.normal(-0.1, 1), True, False, {}


def measure_left_fraction(double, run_count=1000, episode_count=300):
    """Return, for each episode, the fraction of runs whose first action is LEFT."""
    agents = [
        TabularAgent(MaximizationBiasEnv(), double, gamma=1, seed=seed) for seed in range(run_count)
    ]
    first_actions = [[agent.episode()[0][1] for _ in range(episode_count)] for agent in agents]
    return np.equal(first_actions, LEFT).mean(axis=0)


if __name__ == "__main__":
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="Episode", ylabel="Left actions (%)", ylim=(0, 100))
    for name, double in (("Q-learning", False), ("Double Q-learning", True)):
        percent = 100 * measure_left_fraction(double)
        axes.plot(np.arange(len(percent)) + 1, percent, label=name)
        print(f"{name}: {percent.max():.0f}% at most, {percent[-10:].mean():.0f}% at the end")
    axes.axhline(5, color="gray", linestyle=":", label="Optimal")
    axes.legend()
    figure.savefig(sys.argv[1] if sys.argv[1:] else "maximisation_bias.png")
