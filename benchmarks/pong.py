"""Wall time and return of the default training on Pong with sticky actions.

    pong.py [SEED ...]

The policy plays unseen games with 5% random actions, as `evaluate` does by default, and with none.
"""

import sys
import tempfile

from common import SEEDS, run_evaluate_command, run_train_command, set_up_benchmark

EPISODE_COUNT = 32


def main(*seeds):
    set_up_benchmark()
    for seed in seeds or SEEDS:
        with tempfile.TemporaryDirectory() as run_directory:
            seconds = run_train_command(run_directory, seed, "--env", "ALE/Pong-v5")
            returns = [
                run_evaluate_command(run_directory, seed, EPISODE_COUNT, *flags)["mean_return"]
                for flags in ((), ("--epsilon", 0))
            ]
        print(f"seed {seed}: {returns[0]:+.1f} in {seconds / 60:.1f} min; greedy {returns[1]:+.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
