"""The shipped policy's success rates, and the fleet's speed, in turtlebot3_simulations' worlds.

    turtlebot.py DIRECTORY [--train]

DIRECTORY contains ROBOTIS's `worlds/` and `models/`. --train also trains the Waffle Pi in
turtlebot3_world.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from common import (
    SEEDS,
    build_cli_command,
    make_random_workload,
    run_evaluate_command,
    set_up_benchmark,
)
from frames import StockSimulation, measure_frame_rates

from rover_dqn.config.resolution import resolve_config
from rover_dqn.envs.gazebo.sdf import WORLDS_DIRECTORY
from rover_dqn.evaluation.metrics import format_summary

EPISODE_COUNT, SEED = 100, SEEDS[0]
WORLD_NAMES = ("turtlebot3_world", "turtlebot3_dqn_stage1", "turtlebot3_dqn_stage2")


def print_evaluation(label, policy, flags):
    summary = run_evaluate_command(policy, SEED, EPISODE_COUNT, *flags)
    print(f"{label}: {format_summary(summary)}", flush=True)


def compare_frame_rates(models_directory, world_path):
    os.environ["GZ_SIM_RESOURCE_PATH"] = str(models_directory)
    model_uris = [WORLDS_DIRECTORY / "ground_plane/model.sdf", "model://turtlebot3_world"]
    stock_simulation = StockSimulation(model_uris, start_position=(-2, -0.5))
    with closing(resolve_config({"env": "rover", "world": world_path}).make_training_env()) as env:
        workloads = [stock_simulation.step, make_random_workload(env, SEED)]
        stock_rate, fleet_rate = measure_frame_rates(workloads)
    print(
        f"frames/s: stock {stock_rate:.1f}, training fleet {fleet_rate:.0f} "
        f"({fleet_rate / stock_rate:.0f}x)",
        flush=True,
    )


def main(directory, *options):
    set_up_benchmark()
    directory = Path(directory).absolute()
    waffle_flags = ["--robot", directory / "models/turtlebot3_waffle_pi/model.sdf"]
    world_paths = [directory / f"worlds/{name}.world" for name in WORLD_NAMES]
    for robot, robot_flags in (("rover", []), ("Waffle Pi", waffle_flags)):
        for path in world_paths:
            print_evaluation(f"{robot}, {path.stem}", "shipped", ["--world", path, *robot_flags])
    if "--train" in options:
        run_directory, flags = tempfile.mkdtemp(), ["--world", world_paths[0], *waffle_flags]
        command = build_cli_command("train", *flags, "--seed", SEED, "--out", run_directory)
        subprocess.run(command, check=True)
        print_evaluation(f"Waffle Pi, trained in {WORLD_NAMES[0]}", run_directory, flags)
    compare_frame_rates(directory / "models", world_paths[0])
    os._exit(0)  # Gazebo's teardown can hang.


if __name__ == "__main__":
    main(*sys.argv[1:])
