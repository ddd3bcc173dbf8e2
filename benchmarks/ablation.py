"""The effect of each Rainbow component on LunarLander-v3. Writes ablation.png.

ablation.py [AGENT ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import SEEDS, GreedyPolicy, set_up_benchmark
from matplotlib.figure import Figure

from rover_dqn.config.resolution import resolve_config
from rover_dqn.evaluation.metrics import summarize_episodes
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.learning.agent import Agent
from rover_dqn.tasks.registry import get_task
from rover_dqn.utils.seeding import derive_env_seed

# None selects the task's default agent.
AGENTS = ["dqn", "double", "dueling", "prioritized", "multistep", "c51", "noisy", "rainbow", None]
EVALUATION_STEPS = np.arange(1, 7) * 25_000
EPISODE_COUNT = 20
SOLVED_RETURN = 200
FIGURE_PATH = Path("ablation.png")


def measure_learning_curve(agent_name, seed):
    """Train an agent, and return its mean greedy return at each of EVALUATION_STEPS."""
    torch.set_num_threads(1)
    config = resolve_config({"env": "LunarLander-v3", "agent": agent_name})
    agent = Agent(config.make_training_env(), config.learner_options, seed, "cpu")
    env, mean_returns = get_task(config.env).make_evaluation_env(EPISODE_COUNT, {}), []
    for step_count in EVALUATION_STEPS:
        while agent.step_count < step_count:
            agent.step()
        policy = GreedyPolicy(agent.learner.ema_network)
        env_seed = derive_env_seed("evaluation", seed, step_count)
        episodes = evaluate_policy(policy, env, EPISODE_COUNT, env_seed)
        mean_returns.append(summarize_episodes(episodes)["mean_return"])
    return mean_returns


def plot_learning_curves(curves):
    """Write FIGURE_PATH. `curves` maps agent names to returns of shape (seeds, evaluations)."""
    figure, thousand_steps = Figure((9, 6.5), layout="constrained"), EVALUATION_STEPS / 1000
    panels = figure.subplots(3, 3, sharex=True, sharey=True).flat
    for axes, (name, returns) in zip(panels, curves.items(), strict=False):
        axes.axhline(SOLVED_RETURN, color="gray", linestyle=":")
        axes.plot(thousand_steps, curves["dqn"].mean(axis=0), color="gray")
        axes.plot(thousand_steps, returns.T, color="C0", alpha=0.3, linewidth=1)
        axes.plot(thousand_steps, returns.mean(axis=0), color="C0", linewidth=2.5)
        axes.set(title=name, ylim=(-300, 300))
    figure.supxlabel("Thousand steps")
    figure.supylabel("Greedy return")
    figure.savefig(FIGURE_PATH)


def main(*names):
    set_up_benchmark()
    agent_names = dict.fromkeys(["dqn", *(names or AGENTS)])
    with ProcessPoolExecutor() as pool:
        results = {
            name: pool.map(partial(measure_learning_curve, name), SEEDS) for name in agent_names
        }
        curves = {name or "default": np.array(list(result)) for name, result in results.items()}
    for name, returns in curves.items():
        print(f"{name}: mean {returns.mean():.0f}; last {returns[:, -1].round().tolist()}")
    plot_learning_curves(curves)


if __name__ == "__main__":
    main(*sys.argv[1:])
