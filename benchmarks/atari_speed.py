"""Steps and updates per second on Atari: ours and each baseline's, with that baseline's settings.

Measurements are interleaved, so that a change in the machine's speed affects both alike. Each is
made with one thread and with all, and the higher median is reported.

    atari_speed.py [cpu|cuda] [GAME] [SEED ...]
"""

import os
import statistics
import sys
from functools import partial

import torch
from baselines import SB3_LIBRARIES, make_sb3_atari_trainer, make_tianshou_atari_trainer
from common import SEEDS, measure_rate, set_up_benchmark, step_agent

from rover_dqn.config.resolution import resolve_config
from rover_dqn.learning.agent import Agent
from rover_dqn.utils.allocator import tune_allocator

INTERVAL_COUNT, INTERVAL_SECONDS = 5, 1.5
# The first frames of all games are alike, which would favor our deduplication of patches.
DESYNCHRONIZATION_STEPS = 12_000
SB3_OPTIONS = {
    "optimiser": "adam",
    "learning_rate": 1e-4,
    "replay_size": 100_000,
    "warmup_steps": 500,
}
TIANSHOU_OPTIONS = SB3_OPTIONS | {
    "double": True,
    "n_step": 3,
    "steps_per_update": 10,
    "target_every": 500,
}
RAINBOW_OPTIONS = TIANSHOU_OPTIONS | {
    "dueling": True,
    "prioritized": True,
    "c51": True,
    "noisy": True,
    # One layer stands for Tianshou's two streams of 512, so our head is twice the size of theirs.
    "hidden": [1024],
    "support": [-10, 10],
    "noise_sigma": 0.1,
    "priority_alpha": 0.5,
}


def make_our_agent(game, learner_options, seed, device):
    settings = {"env": f"{game}NoFrameskip-v4", "agent": "nature", "learner": learner_options}
    config = resolve_config(settings)
    agent = Agent(config.make_training_env(), config.learner_options, seed, device)
    agent.ensure_reset()
    while agent.step_count < DESYNCHRONIZATION_STEPS:
        agent.collector.collect_step(0)
    return agent


def compare_rates(title, our_workload, baseline_workload):
    """Print each workload's median rate, at the thread count that is fastest for it."""
    workloads, thread_counts = (our_workload, baseline_workload), {1, len(os.sched_getaffinity(0))}
    rates = {(workload, count): [] for workload in workloads for count in thread_counts}
    for _ in range(1 + INTERVAL_COUNT):  # The first interval is a warm-up.
        for (workload, thread_count), samples in rates.items():
            torch.set_num_threads(thread_count)
            samples.append(measure_rate(workload, INTERVAL_SECONDS))
    (our_rate, our_thread_count), (baseline_rate, baseline_thread_count) = (
        max((statistics.median(rates[workload, count][1:]), count) for count in thread_counts)
        for workload in workloads
    )
    print(
        f"{title}: ours {our_rate:.0f} ({our_thread_count} threads), baseline {baseline_rate:.1f} "
        f"({baseline_thread_count} threads), {our_rate / baseline_rate:.2f}x",
        flush=True,
    )


def make_update_workload(run_update):
    def count_update():
        run_update()
        return 1

    return count_update


def compare_libraries(game, seed, device):
    compare_rates(
        "Steps/s, Tianshou",
        partial(step_agent, make_our_agent(game, TIANSHOU_OPTIONS, seed, device)),
        make_tianshou_atari_trainer(game, seed, device).run_steps,
    )
    rainbow_agent = make_our_agent(game, RAINBOW_OPTIONS, seed, device)
    rainbow_baseline = make_tianshou_atari_trainer(game, seed, device, use_rainbow=True)
    compare_rates(
        "Rainbow updates/s, Tianshou",
        make_update_workload(partial(rainbow_agent.run_updates, 1)),
        make_update_workload(rainbow_baseline.run_update),
    )
    agent = make_our_agent(game, SB3_OPTIONS, seed, device)
    for name, library in SB3_LIBRARIES.items():
        baseline = make_sb3_atari_trainer(library, game, seed, device)
        compare_rates(f"Steps/s, {name}", partial(step_agent, agent), baseline.run_steps)
        if device == "cuda":
            compare_rates(
                f"Updates/s, {name}",
                make_update_workload(partial(agent.run_updates, 1)),
                make_update_workload(baseline.run_update),
            )


def main(device="cpu", game="Pong", *seeds):
    set_up_benchmark()
    tune_allocator()  # As our nodes do. It also speeds up the baselines.
    for seed in [*map(int, seeds)] or SEEDS:
        print(f"{game}, seed {seed}", flush=True)
        compare_libraries(game, seed, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
