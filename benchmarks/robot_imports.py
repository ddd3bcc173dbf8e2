"""What is read from robot files, and the speeds that each robot then reaches in Gazebo.

    robot_imports.py FILE... [--frames DIRECTORY]

A FILE is SDF, URDF or xacro, and may be followed by xacro arguments: 'FILE NAME:=VALUE'. --frames
saves a camera frame of each robot. The exit status is the number of files that were rejected.
"""

import argparse
import math
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from rover_dqn.envs.gazebo.fleet import CONTROL_PERIOD_SECONDS, Fleet
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import RoverError

MAX_ATTEMPT_COUNT = 10


def print_robot(robot):
    drive, camera, (length, width) = robot.drive, robot.camera, np.ptp(robot.footprint, axis=0)
    print(
        f"  camera: {math.degrees(robot.lens.horizontal_fov):.1f} degrees wide"
        f"{' (fisheye)' if robot.lens.mapping else ''}, {camera.height:.3f} m high, pitched "
        f"{math.degrees(camera.pitch):z.1f} degrees down, {camera.ahead:z.3f} m ahead of the axle\n"
        f"  body: {length:.3f} x {width:.3f} x {robot.height:.3f} m\n"
        f"  wheels: radius {drive.wheel_radius:.4f} m, separation {drive.wheel_separation:.3f} m"
    )
    for warning in robot.warnings:
        print(f"  warning: {warning}")


def measure_speed(fleet, axis):
    """Command the limit of `axis` (0 linear, 1 angular), and return the speed that is reached."""
    drive = fleet.robot.drive
    command = np.eye(2)[[axis]] * drive.max_velocity
    ramp_seconds = drive.max_velocity[axis] / drive.max_acceleration[axis]
    step_count = math.ceil(ramp_seconds / CONTROL_PERIOD_SECONDS) + 2
    for _ in range(MAX_ATTEMPT_COUNT):
        fleet.step(command, np.ones(1, bool))
        infos = [fleet.step(command, np.zeros(1, bool))[1] for _ in range(step_count)]
        if not any(info["contact"][0] for info in infos):
            return infos[-1]["velocity"][0, axis]
    return math.nan


def drive_robot(robot, frame_path):
    options = RoverOptions.parse_values({"arenas": 1, "image_size": robot.get_intrinsics()[:2]})
    fleet = Fleet(1, robot, options, np.random.default_rng(0))
    with closing(fleet.simulator):
        response, _ = fleet.step(np.zeros((1, 2)), np.ones(1, bool))
        if frame_path:
            Image.fromarray(response.images[0]).save(frame_path)
        for axis, unit in enumerate(("m/s", "rad/s")):
            limit = robot.drive.max_velocity[axis]
            print(f"  limit {limit:.3f} {unit}, measured {measure_speed(fleet, axis):.3f}")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--frames", type=Path)
    arguments = parser.parse_args()
    if arguments.frames:
        arguments.frames.mkdir(parents=True, exist_ok=True)
    rejection_count = 0
    for index, path in enumerate(arguments.files):
        print(path, flush=True)
        start_time = time.perf_counter()
        try:
            robot = Robot(path.absolute())
        except RoverError as error:
            print(f"  rejected: {error}")
            rejection_count += 1
            continue
        print(f"  loaded in {time.perf_counter() - start_time:.1f} s")
        print_robot(robot)
        drive_robot(robot, arguments.frames and arguments.frames / f"{index}.png")
    return rejection_count


if __name__ == "__main__":
    sys.exit(main())
