"""The cost of `evaluate --report` and `--video`.

Usage: python benchmarks/evaluation.py [POLICY [WORLD [EPISODE_COUNT]]]

Each variant runs in a new process, and includes its imports. Gazebo does the same work in each, so
its CPU time is listed apart.
"""

import resource
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

OUTPUT_NAMES = {"plain": None, "report": "report.html", "video": "video.mp4"}


def measure_evaluation(variant, policy="shipped", world="arenas", episode_count=100):
    start_time = time.monotonic()
    from rover_dqn.config.schema import EvaluateConfig
    from rover_dqn.evaluation.command import run_evaluation

    settings = {"policy": policy, "world": world, "episodes": episode_count}
    with tempfile.TemporaryDirectory() as output_directory:
        if name := OUTPUT_NAMES[variant]:
            settings[variant] = Path(output_directory, name)
        run_evaluation(EvaluateConfig.parse_values(settings))
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(
        f"{variant}: {time.monotonic() - start_time:.1f} s; "
        f"CPU {own.ru_utime + own.ru_stime:.1f} s, "
        f"Gazebo's {children.ru_utime + children.ru_stime:.1f} s; "
        f"peak memory {own.ru_maxrss / 1024:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    for variant in OUTPUT_NAMES:
        arguments = (variant, *sys.argv[1:])
        process = get_context("spawn").Process(target=measure_evaluation, args=arguments)
        process.start()
        process.join()
