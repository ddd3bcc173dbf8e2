"""Time from the command to weights with a success rate of 90%: ours, and Stable-Baselines3's.

    time_to_90.py [PRESET ...]          the comparison
    time_to_90.py --tune [PRESET ...]   the presets of sb3_rover.py, on a seed that is not reported

Each trainer runs alone while its saved weights are copied. The snapshots are evaluated afterward,
in order, in 200 unseen arenas. The baseline trains for five times our time.
"""

import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import sb3_rover
import torch
from common import (
    PLAIN_CONFIG,
    SEEDS,
    build_cli_command,
    build_python_command,
    collect_snapshots,
    load_checkpoint_policy,
    set_up_benchmark,
)

from rover_dqn.evaluation.metrics import summarize_episodes
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.tasks.registry import get_task
from rover_dqn.utils.seeding import derive_env_seed

EPISODE_COUNT, TARGET_SUCCESS_RATE, BASELINE_TIME_FACTOR = 200, 0.9, 5
MAX_OUR_SECONDS, TUNING_SECONDS, TUNING_SEED = 36, 90, 100
BEST_PRESET = "small-far-sighted"


class TargetUnreachableError(Exception):
    """So many episodes have failed that the evaluation cannot reach TARGET_SUCCESS_RATE."""


def collect_our_snapshots(seed, output_directory):
    run_directory = output_directory / f"ours_{seed}"
    flags = ["--config", PLAIN_CONFIG, "--seed", seed, "--out", run_directory]
    return collect_snapshots(
        build_cli_command("train", *flags, "--checkpoint-seconds", 1),
        run_directory / "checkpoint.safetensors",
        range(10, MAX_OUR_SECONDS + 1, 2),
    )


def collect_baseline_snapshots(preset, seed, snapshot_seconds, output_directory):
    weights_path = Path(tempfile.mkdtemp(dir=output_directory)) / "weights"
    command = build_python_command(sb3_rover.__file__, preset, seed, weights_path)
    return collect_snapshots(command, weights_path, snapshot_seconds)


def measure_success_rate(policy, env, seed, stop_early=False):
    """Return the success rate. With `stop_early`, return None once the target is unreachable."""
    episode_counts, failure_count = np.zeros(env.num_envs, int), 0

    def count_failures(steps):
        nonlocal failure_count
        counted_mask = steps.is_last & (episode_counts < EPISODE_COUNT // env.num_envs)
        failure_count += (counted_mask & ~steps.info["clean"]).sum()
        episode_counts[steps.is_last] += 1
        if stop_early and failure_count > EPISODE_COUNT - TARGET_SUCCESS_RATE * EPISODE_COUNT:
            raise TargetUnreachableError

    env_seed = derive_env_seed("evaluation", seed)
    try:
        episodes = evaluate_policy(policy, env, EPISODE_COUNT, env_seed, count_failures)
    except TargetUnreachableError:
        return None
    return summarize_episodes(episodes)["clean_share"]


def find_time_to_target(snapshot_paths, load_policy, env, seed):
    """Return the seconds and the success rate of the first snapshot that reaches the target.

    If none does, return None and the success rate of the last.
    """
    for seconds, path in snapshot_paths.items():
        success_rate = measure_success_rate(load_policy(path), env, seed, stop_early=True)
        if success_rate and success_rate >= TARGET_SUCCESS_RATE:
            return seconds, success_rate
    return None, measure_success_rate(load_policy(path), env, seed)


def compare_with_baseline(presets, env, output_directory):
    load_our_policy = partial(load_checkpoint_policy, env=env, settings={"config": PLAIN_CONFIG})
    for seed in SEEDS:
        paths = collect_our_snapshots(seed, output_directory)
        our_seconds, success_rate = find_time_to_target(paths, load_our_policy, env, seed)
        print(f"seed {seed}: ours {success_rate:.1%} at {our_seconds} s", flush=True)
        max_seconds = BASELINE_TIME_FACTOR * (our_seconds or MAX_OUR_SECONDS)
        snapshot_seconds = [max_seconds * fifths // 5 for fifths in range(1, 6)]
        for preset in presets:
            paths = collect_baseline_snapshots(preset, seed, snapshot_seconds, output_directory)
            load_policy = partial(sb3_rover.SavedPolicy, preset)
            seconds, success_rate = find_time_to_target(paths, load_policy, env, seed)
            print(
                f"seed {seed}: Stable-Baselines3 ({preset}) {success_rate:.1%} "
                f"at {seconds or max_seconds} s",
                flush=True,
            )


def tune_baseline(presets, env, output_directory):
    for preset in presets:
        paths = collect_baseline_snapshots(preset, TUNING_SEED, [TUNING_SECONDS], output_directory)
        policy = sb3_rover.SavedPolicy(preset, paths[TUNING_SECONDS])
        success_rate = measure_success_rate(policy, env, TUNING_SEED)
        print(f"{preset}: {success_rate:.1%} at {TUNING_SECONDS} s", flush=True)


def main(*arguments):
    set_up_benchmark()
    torch.set_num_threads(1)
    with (
        closing(get_task("rover").make_evaluation_env(EPISODE_COUNT, {})) as env,
        tempfile.TemporaryDirectory() as output_directory,
    ):
        if arguments[:1] == ("--tune",):
            tune_baseline(arguments[1:] or sb3_rover.PRESETS, env, Path(output_directory))
        else:
            compare_with_baseline(arguments or [BEST_PRESET], env, Path(output_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
