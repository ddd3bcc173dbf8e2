"""The time to import, check and plan in worlds, and to scan bags, on small and large inputs.

    features.py [--worlds FILE ...] [--frames DIRECTORY]

It adds a generated hall of 98 m with 240 obstacles. The JPEG files of --frames become two bags, one
of 10 frames and one of all. evaluation.py times evaluations and their reports.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import format_durations, measure_command, measure_seconds
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.envs.gazebo.goal_sampler import GoalSampler
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.local_navigator import LocalNavigator, compile_functions

HALL_METERS, OBSTACLE_COUNT, GOAL_COUNT = 98, 240, 4
CAMERA_FLAGS = ["--horizontal-fov", 1.1, "--camera-height", 0.5, "--camera-pitch", 0.35]


def write_hall(path, rng):
    half = HALL_METERS / 2
    boxes = [(0, y, HALL_METERS, 0.2) for y in (-half, half)]
    boxes += [(x, 0, 0.2, HALL_METERS) for x in (-half, half)]
    for _ in range(OBSTACLE_COUNT):
        boxes.append((*rng.uniform(4 - half, half - 4, 2), *rng.permutation([5, 0.6])))
    models = "".join(
        f'<model name="box_{index}"><static>true</static><pose>{x} {y} 0.5 0 0 0</pose>'
        f'<link name="link"><collision name="box"><geometry><box><size>{length} {width} 1</size>'
        "</box></geometry></collision></link></model>"
        for index, (x, y, length, width) in enumerate(boxes)
    )
    path.write_text(f'<sdf version="1.8"><world name="hall">{models}</world></sdf>')
    return path


def write_bag(path, frame_paths):
    store, type_name = get_typestore(Stores.ROS2_JAZZY), "sensor_msgs/msg/CompressedImage"
    with Writer(path, version=8) as writer:
        connection = writer.add_connection("/camera/image/compressed", type_name, typestore=store)
        for second, frame_path in enumerate(frame_paths, 1):
            stamp = store.types["builtin_interfaces/msg/Time"](second, 0)
            header = store.types["std_msgs/msg/Header"](stamp, "camera")
            image = store.types[type_name](header, "jpeg", np.fromfile(frame_path, np.uint8))
            writer.write(connection, second * 10**9, store.serialize_cdr(image, type_name))


def measure_world(path, robot, rng):
    scenes, sampler = [], GoalSampler(1, robot, rng)
    import_seconds = measure_seconds(
        lambda: scenes.extend(build_scenes(str(path), 1, 1, robot.height, rng))
    )
    goal_seconds = [
        measure_seconds(sampler.sample_start_and_goal, 0, scenes[0]) for _ in range(GOAL_COUNT)
    ]
    return {
        "import": import_seconds,
        "check": measure_command("check", "--world", path),
        "shortest path of an episode": np.median(goal_seconds),
    }


def measure_navigation(robot, rng):
    """Return the seconds of each step of a straight drive of 100 m among random obstacles."""
    compile_functions()
    navigator = LocalNavigator(Footprint(robot.footprint), 0.3, np.array([0.5, 1.5]))
    bearings, durations = np.linspace(-0.8, 0.8, 56), []
    for x in np.arange(0, 100, 0.1):
        ranges = np.where(rng.random(56) < 0.05, rng.uniform(1, 4, 56), np.inf)
        scan = RangeScan((0, 0), bearings, ranges, np.full(56, 0.1), 4)
        pose, goal = np.array([x, 0, 0]), np.array([100 - x, 0])
        durations.append(measure_seconds(navigator.observe_scan, scan, pose, goal))
    return np.array(durations)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--worlds", nargs="*", type=Path, default=[])
    parser.add_argument("--frames", type=Path)
    arguments, robot, rng = parser.parse_args(), Robot(), np.random.default_rng(1)
    median, maximum = 1000 * np.percentile(measure_navigation(robot, rng), [50, 100])
    print(f"navigation over 100 m: median {median:.1f} ms, maximum {maximum:.1f} ms")
    with tempfile.TemporaryDirectory() as directory:
        for path in [*arguments.worlds, write_hall(Path(directory, "hall.sdf"), rng)]:
            print(f"{path.name}: {format_durations(measure_world(path, robot, rng))}", flush=True)
        frame_paths = sorted(arguments.frames.glob("*.jpg")) if arguments.frames else []
        for count in (10, len(frame_paths)) if frame_paths else ():
            write_bag(bag := Path(directory, f"bag_{count}"), frame_paths[:count])
            flags = ["--bag", bag, "--video", bag.with_suffix(".mp4"), *CAMERA_FLAGS]
            print(f"scan of {count} frames: {measure_command('scan', *flags):.1f} s")


if __name__ == "__main__":
    main()
