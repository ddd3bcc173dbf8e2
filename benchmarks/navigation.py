"""The navigation benchmarks, through a real deploy node in lockstep with Gazebo.

A run has one rover and one node, and uses one core. Each finished episode is a line of JSON. A run
skips the episodes that --output already holds, and then summarizes all of them.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import yaml
from common import set_up_benchmark
from deploy_harness import DeployNodeHarness, initialize_ros, iterate_episode
from random_robots import DEV_SEED, TEST_SEED, write_random_robots

from rover_dqn.envs.gazebo.options import BENCHMARK_ROOM_COUNT, RoverOptions
from rover_dqn.envs.gazebo.rover_env import RoverVectorEnv
from rover_dqn.envs.gazebo.scenes.benchmark.barn import read_barn_layouts
from rover_dqn.evaluation.metrics import MEAN_METRICS, Episode, describe_episode
from rover_dqn.utils.seeding import derive_env_seed

ROOMS_PER_LIGHT = 5
BARN_WORLDS_PER_BATCH = 5  # With all 50 in one simulator, a step takes twice as long.
REFERENCE_ROBOT = "reference"


class Batch(NamedTuple):
    """The episodes of one simulator. Those of one `group` are also summarized together."""

    group: str
    env_arguments: dict
    episode_count: int


def spread_indices(scene_count, episode_count, offset=0):
    """Return each episode's scene. Those of an incomplete last cycle are evenly spaced."""
    cycle_count, remainder = divmod(episode_count, scene_count)
    spaced = [
        (offset + index * scene_count // remainder) % scene_count for index in range(remainder)
    ]
    return spaced + [*range(scene_count)] * cycle_count


def split_into_batches(group, scene_indices, scenes_per_batch, env_arguments):
    """Return batches of consecutive scenes. `scene_indices` has one element for each episode."""
    batches = []
    for batch_index in sorted({index // scenes_per_batch for index in scene_indices}):
        indices = [index for index in scene_indices if index // scenes_per_batch == batch_index]
        arguments = env_arguments | {"scene_indices": list(dict.fromkeys(indices))}
        batches.append(Batch(group, arguments, len(indices)))
    return batches


def plan_room_batches(group, episode_count, offset=0, **env_arguments):
    """Return a batch for each light, because a simulator has one."""
    indices = spread_indices(BENCHMARK_ROOM_COUNT, episode_count, offset)
    return split_into_batches(group, indices, ROOMS_PER_LIGHT, env_arguments)


def plan_barn(options):
    """BARN's worlds, on its default robot."""
    path = options.directory / ("dev.json" if options.dev else "test.json")
    indices = spread_indices(len(read_barn_layouts(path)), options.episodes)
    arguments = {"world": "barn", "barn_file": path}
    return split_into_batches("barn", indices, BARN_WORLDS_PER_BATCH, arguments)


def plan_exploration(options):
    """Exploring the rooms on eight random robots, and on the given ones."""
    robots = write_random_robots(DEV_SEED if options.dev else TEST_SEED, options.robot_directory)
    robots += [None if name == REFERENCE_ROBOT else name for name in options.robots]
    batches = []
    for index, (robot, count) in enumerate(split_episodes(robots, options.episodes)):
        path = Path(str(robot or REFERENCE_ROBOT).split(":=")[0])
        name = path.parent.name if path.stem == "model" else path.name.partition(".")[0]
        world = "dev-rooms" if options.dev else "rooms"
        batches += plan_room_batches(f"{index + 1} {name}", count, index, world=world, robot=robot)
    return batches


def plan_room_goals(options):
    """Goals in another room."""
    world = "dev-rooms" if options.dev else "rooms"
    return plan_room_batches(world, options.episodes, world=world)


def plan_world_goals(options):
    """Goals in the given world files."""
    counts = split_episodes(options.worlds, options.episodes)
    return [Batch(path.name, {"world": path}, count) for path, count in counts]


def plan_crowd(options):
    """Crossing a hall among pedestrians."""
    world = "dev-crowd" if options.dev else "crowd"
    return plan_room_batches(world, options.episodes, world=world)


def split_episodes(items, episode_count):
    """Return pairs of an item and its share of `episode_count`, without those that get none."""
    counts = map(len, np.array_split(range(episode_count), len(items)))
    return [(item, count) for item, count in zip(items, counts, strict=True) if count]


def iterate_results(batches, parameters, has_goals, seed, is_selected=lambda *_: True):
    """Yield the result of each episode for whose batch index and number `is_selected` is true."""
    first_numbers = np.cumsum([1, *(batch.episode_count for batch in batches)]).tolist()
    jobs = []
    for index, batch in enumerate(batches):
        numbers = [n for n in range(*first_numbers[index : index + 2]) if is_selected(index, n)]
        jobs += [(index, batch, numbers)] if numbers else []
    for _, robot_jobs in groupby(jobs, lambda job: job[1].env_arguments.get("robot")):
        robot_jobs = list(robot_jobs)
        env_arguments = robot_jobs[0][1].env_arguments
        robot = RoverOptions.parse_known_values(env_arguments).make_robot()
        image_size = env_arguments.get("image_size") or robot.get_intrinsics()[:2]
        with DeployNodeHarness(robot, image_size, parameters) as harness:
            for index, batch, numbers in robot_jobs:
                arguments = batch.env_arguments | {"image_size": image_size}
                with closing(
                    RoverVectorEnv(1, goals=has_goals, continuous=True, **arguments)
                ) as env:
                    for number in range(first_numbers[index], numbers[-1] + 1):
                        is_first = number == first_numbers[index]
                        batch_seed = derive_env_seed(*seed, index) if is_first else None
                        reset_result = env.reset(seed=batch_seed)
                        if number in numbers:
                            yield run_episode(harness, env, batch, number, *reset_result)


def run_episode(harness, env, batch, number, observation, start_info):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    node_processes = [harness.process, *harness.process.children(recursive=True)]
    start_time, start_cpu = (
        time.monotonic(),
        [sum_cpu_seconds(processes), sum_cpu_seconds(node_processes)],
    )
    infos = list(iterate_episode(harness, env, observation, start_info))
    episode = Episode(0, infos[-1], number, len(infos), start_info["pose"][0])
    result = {"group": batch.group} | describe_episode(episode)
    del result["return"]
    if indices := batch.env_arguments.get("scene_indices"):
        result["scene_index"] = indices[episode.info["arena"]]
    if "path_length" in episode.info:
        result["path_length"] = round(float(episode.info["path_length"]), 2)
    return result | {
        "cells": int(episode.info["cells"]),
        "min_clearance": round(float(min(info["clearance"] for info in infos)), 2),
        "unanswered_frames": harness.unanswered_frame_count,
        "node_status": harness.goal_state if harness.has_goal_ended else harness.status,
        "wall_seconds": round(time.monotonic() - start_time, 2),
        "cpu_seconds": round(sum_cpu_seconds(processes) - start_cpu[0], 2),
        "node_cpu_seconds": round(sum_cpu_seconds(node_processes) - start_cpu[1], 2),
    }


def sum_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def format_results(results):
    def sum_values(key):
        return sum(result.get(key, 0) for result in results)

    outcomes, count = [result["outcome"] for result in results], len(results)
    parts = [f"{outcomes.count('success') / count:.1%} success of {count}"]
    parts += [
        f"{label} {sum_values(key) / count:.3f}"
        for key, label in MEAN_METRICS.items()
        if key in results[0]
    ]
    parts += [f"{sum_values('distance'):.0f} m", f"timeouts {outcomes.count('timeout')}"]
    parts.append(f"contacts {outcomes.count('contact')} ({sum_values('contact_at_rest')} at rest)")
    parts.append(f"{sum_values('unanswered_frames')} of {sum_values('steps')} frames unanswered")
    total, node = (
        sum_values(key) / sum_values("steps") for key in ("cpu_seconds", "node_cpu_seconds")
    )
    return ", ".join([*parts, f"CPU {total:.3f} s a step ({node:.3f} in the node)"])


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="row", required=True)

    def add_row(name, plan_batches, episode_count=100, speed=None, policy="shipped-goal"):
        row = subparsers.add_parser(
            name, help=plan_batches.__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        )
        row.set_defaults(plan_batches=plan_batches)
        row.add_argument(
            "--dev", action="store_true", help="use the development scenes, robots and seeds"
        )
        row.add_argument("--episodes", type=int, default=episode_count, help="in all")
        row.add_argument("--seed", type=int, default=1, help="selects the starts and the goals")
        row.add_argument("--policy", default=policy, help="the node's policy")
        row.add_argument(
            "--speed",
            type=float,
            default=speed,
            help="the node's max_linear_speed; None is the robot's, up to 0.5",
        )
        row.add_argument(
            "-p",
            dest="parameters",
            action="append",
            default=[],
            metavar="NAME:=VALUE",
            help="another parameter of the node",
        )
        row.add_argument(
            "--env-args", type=yaml.safe_load, default={}, help="such as '{odometry_drift: 0.02}'"
        )
        row.add_argument("--output", type=Path, help="a file to append to; None is stdout")
        row.add_argument(
            "--shard",
            type=int,
            nargs=2,
            default=(0, 1),
            metavar=("INDEX", "COUNT"),
            help="run only this share of the simulators; shards may have one --output",
        )
        return row

    for name, speed in (("barn", 0.5), ("barn-score", 2.0)):
        add_row(name, plan_barn, speed=speed).add_argument(
            "directory", type=Path, help="with test.json and dev.json"
        )
    add_row("explore", plan_exploration, 120, policy="shipped").add_argument(
        "robots", nargs="*", help=f"robot files, or {REFERENCE_ROBOT}"
    )
    add_row("room-goals", plan_room_goals)
    add_row("world-goals", plan_world_goals).add_argument("worlds", nargs="+", type=Path)
    add_row("crowd", plan_crowd)
    return parser.parse_args()


def describe_settings(options):
    """Return all that determines the episodes, as a JSON value."""
    names = vars(options).keys() - {"plan_batches", "output", "shard", "robot_directory"}
    return json.loads(
        json.dumps({name: getattr(options, name) for name in sorted(names)}, default=str)
    )


def read_results(options):
    """Return the episodes in --output, whose other lines must hold the settings of this run."""
    lines = [json.loads(line) for line in options.output.read_text().splitlines()]
    for line in lines:
        if "episode" not in line and line != describe_settings(options):
            sys.exit(f"--output {options.output} has other settings: {line}. Use another file.")
    return [line for line in lines if "episode" in line]


def main():
    options = parse_options()
    set_up_benchmark()
    initialize_ros()

    def write_line(values):
        if options.output:
            with options.output.open("a") as file:
                file.write(json.dumps(values) + "\n")
        print(json.dumps(values), flush=True)

    results = read_results(options) if options.output and options.output.exists() else []
    finished_numbers = {result["episode"] for result in results}
    write_line(describe_settings(options))
    parameters = {"policy": options.policy} | (
        {"max_linear_speed": options.speed} if options.speed else {}
    )
    parameters |= dict(parameter.split(":=", 1) for parameter in options.parameters)
    seed = "validation" if options.dev else "evaluation", options.seed
    shard_index, shard_count = options.shard

    def is_selected(batch_index, number):
        return batch_index % shard_count == shard_index and number not in finished_numbers

    with tempfile.TemporaryDirectory() as directory:
        options.robot_directory = Path(directory)
        batches = [
            batch._replace(env_arguments=batch.env_arguments | options.env_args)
            for batch in options.plan_batches(options)
        ]
        has_goals = options.plan_batches is not plan_exploration
        for result in iterate_results(batches, parameters, has_goals, seed, is_selected):
            results.append(result)
            write_line(result)
    results = sorted(
        read_results(options) if options.output else results, key=lambda result: result["episode"]
    )
    for group, group_results in groupby(results, lambda result: result["group"]):
        print(f"{group}: {format_results(list(group_results))}")
    if len({result["group"] for result in results}) > 1:
        print(f"all: {format_results(results)}")


if __name__ == "__main__":
    main()
