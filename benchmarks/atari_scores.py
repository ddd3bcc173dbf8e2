"""Each baseline's score after 30 minutes on a game, and the default training's over time.

    atari_scores.py GAME [LIBRARY ...]

Scores are means over unseen whole games, without sticky actions and with 5% random actions. A
baseline plays in the wrappers of Stable-Baselines3, which also press fire for it. Our run is
resumed after each evaluation, and its time includes every start-up, validation and export.
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
from baselines import (
    SB3_LIBRARIES,
    make_sb3_atari_env,
    make_sb3_atari_trainer,
    make_tianshou_atari_trainer,
)
from common import run_evaluate_command, run_train_command, set_up_benchmark

from rover_dqn.utils.allocator import tune_allocator

SEED, EPISODE_COUNT, EPSILON = 1, 32, 0.05
BASELINE_MINUTES, OUR_MINUTES = 30, (2, 4, 6, 8.5)


def evaluate_baseline(trainer, game):
    """Return the mean score of the first game of each of EPISODE_COUNT environments."""
    env, rng = make_sb3_atari_env(game, 1000 + SEED, EPISODE_COUNT), np.random.default_rng(SEED)
    observations, scores = env.reset(), {}
    while len(scores) < EPISODE_COUNT:
        actions = trainer.select_actions(observations.transpose(0, 3, 1, 2))
        random_actions = rng.integers(env.action_space.n, size=EPISODE_COUNT)
        actions = np.where(rng.random(EPISODE_COUNT) < EPSILON, random_actions, actions)
        observations, _, _, infos = env.step(actions)
        for index, info in enumerate(infos):
            if "episode" in info:
                scores.setdefault(index, info["episode"]["r"])
    return np.mean([*scores.values()])


def measure_baseline(make_trainer, game):
    trainer = make_trainer(game, SEED, "cpu")
    end_time, step_count = time.monotonic() + 60 * BASELINE_MINUTES, 0
    while time.monotonic() < end_time:
        step_count += trainer.run_steps()
    return f"{evaluate_baseline(trainer, game):.1f} after {step_count:,} steps"


def measure_ours(game):
    seconds, results = 0, []
    with tempfile.TemporaryDirectory() as run_directory:
        for minutes in OUR_MINUTES:
            flags = ["--resume"] if results else ["--env", f"{game}NoFrameskip-v4"]
            seconds += run_train_command(run_directory, SEED, *flags, "--minutes", minutes)
            score = run_evaluate_command(run_directory, SEED, EPISODE_COUNT)["mean_return"]
            results.append(f"{score:.1f} after {seconds / 60:.1f} min")
    return ", ".join(results)


def main(game, *names):
    set_up_benchmark()
    tune_allocator()  # As our nodes do. It also speeds up the baselines.
    measurements = {
        "ours": measure_ours,
        "Tianshou": partial(measure_baseline, make_tianshou_atari_trainer),
    } | {
        name: partial(measure_baseline, partial(make_sb3_atari_trainer, library))
        for name, library in SB3_LIBRARIES.items()
    }
    for name in names or measurements:
        print(f"{game}, {name}: {measurements[name](game)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
