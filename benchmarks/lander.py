"""Wall time until a mean return of 200 over 100 unseen episodes of LunarLander-v3.

    lander.py [LIBRARY ...]

Our time is that of the whole command, with its start-up and validations. A baseline's
time counts only its training. Each trains alone, and evaluation time is excluded.
"""

import math
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from baselines import (
    LANDER_ID,
    SB3_LIBRARIES,
    make_sb3_lander_trainer,
    make_tianshou_lander_trainer,
)
from common import build_cli_command, collect_snapshots, load_checkpoint_policy, set_up_benchmark

from rover_dqn.evaluation.metrics import summarize_episodes
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.tasks.registry import get_task
from rover_dqn.utils.allocator import tune_allocator
from rover_dqn.utils.seeding import derive_env_seed

SEEDS = [1, 2, 3, 4, 5]
SOLVED_RETURN, MAX_OUR_SECONDS, MAX_BASELINE_SECONDS = 200, 55, 210
# A policy with a lower mean return on 20 other episodes is not evaluated on the 100.
MIN_SCREENING_RETURN = 140
# Each is 12% later than the previous one, for ours and the baselines alike.
EVALUATION_SECONDS = np.geomspace(10, MAX_BASELINE_SECONDS, 28)


class BaselinePolicy:
    def __init__(self, trainer):
        self._trainer = trainer

    def act(self, observations, first):
        return self._trainer.select_actions(observations["observation"])


def generate_our_policies(env, seed):
    """Yield (seconds, policy) for each evaluation time at which a checkpoint existed."""
    with tempfile.TemporaryDirectory() as run_directory:
        flags = ["--env", LANDER_ID, "--seed", seed, "--out", run_directory]
        snapshot_paths = collect_snapshots(
            build_cli_command("train", *flags, "--checkpoint-seconds", 0.5, "--minutes", 1),
            Path(run_directory, "checkpoint.safetensors"),
            EVALUATION_SECONDS[EVALUATION_SECONDS <= MAX_OUR_SECONDS],
        )
        for seconds, path in snapshot_paths.items():
            yield seconds, load_checkpoint_policy(path, env, {"env": LANDER_ID})


def generate_baseline_policies(make_trainer, seed):
    """Yield (seconds, policy) for each evaluation time. The clock stops between yields."""
    trainer, elapsed_seconds = make_trainer(seed), 0
    for seconds in EVALUATION_SECONDS:
        start_time = time.monotonic() - elapsed_seconds
        while (elapsed_seconds := time.monotonic() - start_time) < seconds:
            trainer.run_steps()
        yield seconds, BaselinePolicy(trainer)


def find_time_to_solve(timed_policies, env, seed):
    """Return the first solving policy's seconds and return, or infinity and the last return."""
    for index, (seconds, policy) in enumerate(timed_policies):
        for episode_count in (20, 100):
            env_seed = derive_env_seed("evaluation", seed, index, episode_count)
            episodes = evaluate_policy(policy, env, episode_count, env_seed)
            if (mean_return := summarize_episodes(episodes)["mean_return"]) < MIN_SCREENING_RETURN:
                break
        if mean_return >= SOLVED_RETURN:
            return seconds, mean_return
    return math.inf, mean_return


def main(*names):
    set_up_benchmark()
    tune_allocator()  # As our nodes do. It also speeds up the baselines.
    torch.set_num_threads(1)
    env = get_task(LANDER_ID).make_evaluation_env(20, {})
    policy_generators = {
        "ours": partial(generate_our_policies, env),
        "Tianshou": partial(generate_baseline_policies, make_tianshou_lander_trainer),
    } | {
        name: partial(generate_baseline_policies, partial(make_sb3_lander_trainer, library))
        for name, library in SB3_LIBRARIES.items()
    }
    solve_times = {name: [] for name in names or policy_generators}
    for seed in SEEDS:
        for name, times in solve_times.items():
            seconds, mean_return = find_time_to_solve(policy_generators[name](seed), env, seed)
            times.append(seconds)
            print(f"seed {seed}, {name}: {mean_return:.0f} at {seconds:.1f} s", flush=True)
    for name, times in solve_times.items():
        print(f"median, {name}: {statistics.median(times):.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
