"""The rover's default training with another task or agent, evaluated in 200 standard arenas.

Usage: variants.py [navigate] [apex] [r2d2] [agent57] [shipped-goal] [SEED ...]
"""

import subprocess
import sys
import tempfile
import time

from common import SEEDS, build_cli_command, run_evaluate_command, set_up_benchmark

from rover_dqn.evaluation.metrics import format_summary
from rover_dqn.policy.frozen import Policy


def evaluate_goal_policies(seed):
    for policy in ("shipped-goal", "random", "circle"):
        summary = run_evaluate_command(policy, seed, 200, "--env", "rover-goal")
        print(f"{policy}, seed {seed}: {format_summary(summary)}", flush=True)


def train_and_evaluate(variant, seed):
    run_directory, start_time = tempfile.mkdtemp(prefix=variant), time.monotonic()
    flags = ["--env" if variant == "navigate" else "--agent", variant, "--seed", seed]
    subprocess.run(build_cli_command("train", *flags, "--out", run_directory), check=True)
    seconds, step_count = time.monotonic() - start_time, Policy.load(run_directory).spec.steps
    summary = run_evaluate_command(run_directory, seed)
    print(
        f"{variant}, seed {seed}, {seconds:.0f} s, {step_count} steps: {format_summary(summary)}",
        flush=True,
    )


def main(*arguments):
    set_up_benchmark()
    seeds = [int(argument) for argument in arguments if argument.isdigit()] or SEEDS
    for variant in (argument for argument in arguments if not argument.isdigit()):
        for seed in seeds:
            if variant == "shipped-goal":
                evaluate_goal_policies(seed)
            else:
                train_and_evaluate(variant, seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
