"""False alarms and detections of the mounting monitor, on drives through Gazebo's rooms.

    python benchmarks/scan_mounting.py --cache DIRECTORY [--dev]

Each drive is rendered once, and replayed with right and wrong descriptions and with disturbances.
"""

import argparse
import re
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scan_frames import Mounting, start_simulator

from rover_dqn.envs.gazebo.backend.protocol import StepRequest
from rover_dqn.envs.gazebo.options import DEFAULT_ACTIONS
from rover_dqn.envs.gazebo.scenes.benchmark.rooms import BenchmarkRoom
from rover_dqn.geometry.se2 import transform_points
from rover_dqn.perception.mounting_monitor import MountingMonitor

MOUNTINGS = (
    Mounting(0.22, 15, 100, 0.3),
    Mounting(0.1, 0, 62, 0.2),
    Mounting(0.5, 20, 63, 0.55),
    Mounting(0.15, 5, 160, 0.2),
    Mounting(0.7, 30, 90, 0.8),
    Mounting(0.3, 8, 75, 0.4),
)
STEP_COUNT, PERIOD_SECONDS = 150, 0.2
# Degrees of roll, pitch and yaw by which the camera differs from its description.
RIGHT_ERRORS = ((0, 0, 0), (2, 2, 2), (-2, -2, 0), (2, -2, -2), (-2, 2, 0))
WRONG_ERRORS = (
    *((0, 8, 0), (0, -8, 0), (8, 0, 0), (-8, 0, 0), (0, 15, 0), (10, -10, 0)),
    *((180, 0, 0), (0, 0, 180)),
)


def select_command(scene, pose, previous_command, rng):
    """Return a random action that leads to free space, usually the previous one."""
    actions = [tuple(action) for action in rng.permutation(DEFAULT_ACTIONS)]
    preferred = [previous_command] if rng.random() < 0.8 else [DEFAULT_ACTIONS[0]]
    for linear, angular in preferred + actions:
        point = transform_points(pose, linear * np.array([[0.8, 0.3 * angular]]))
        if not linear or scene.distance_field.get_distances(point)[0] > 0.3:
            return linear, angular


def render_drives(world_name, mountings, path):
    """Write the frames, the commands and the measured velocities of a drive for each mounting."""
    rng, count = np.random.default_rng(0), len(mountings)
    scenes = [BenchmarkRoom(world_name, index, 0.8) for index in range(count)]
    world, simulator = start_simulator(scenes, mountings, "auto", PERIOD_SECONDS)
    origins = np.pad(world.scene_origins, ((0, 0), (0, 1)))
    poses = origins + [scene.sample_start_pose(rng) for scene in scenes]
    idle = StepRequest.make_idle(count)
    response = simulator.step(idle._replace(reset_mask=~idle.reset_mask, start_poses=poses))
    commands, steps = [DEFAULT_ACTIONS[0]] * count, []
    for _ in range(STEP_COUNT):
        poses = response.poses[:, [0, 1, 5]] - origins
        commands = [select_command(*row, rng) for row in zip(scenes, poses, commands, strict=True)]
        response = simulator.step(idle._replace(commands=np.array(commands)))
        steps.append((response.images, commands, response.velocities))
    simulator.close()
    np.savez(path, *(np.stack(arrays, axis=1) for arrays in zip(*steps, strict=True)))


def load_drives(world_name, mountings, path):
    """Return each of `mountings` with its drive's arrays. Render them unless `path` exists."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        render_drives(world_name, mountings, path)
    return list(zip(mountings, *np.load(path).values(), strict=True))


def correct_geometry(drive, geometry):
    """Return the described `geometry` as the monitor corrects it during `drive`."""
    mounting, frames, _, velocities = drive
    monitor = MountingMonitor(mounting.camera, geometry)
    for index, (frame, velocity) in enumerate(zip(frames, velocities.tolist(), strict=True)):
        monitor.add_frame(index * PERIOD_SECONDS, velocity, frame.view)
    return monitor.geometry


def add_passersby(frames, rng):
    """Return `frames` with textured figures, a third of a frame wide, that keep walking across."""
    _, height, width, _ = frames.shape
    figure = cv2.resize(rng.integers(0, 256, (20, 9, 3), np.uint8), (width // 3, height))
    frames = frames.copy()
    for index, frame in enumerate(frames):
        columns = (12 * index + np.arange(width // 3)) % (4 * width // 3)
        frame[:, columns[columns < width]] = figure[:, columns < width]
    return frames


def add_noise(frames, rng):
    noise = rng.integers(-7, 8, (*frames.shape[:3], 1), np.int16)
    return (frames + noise).clip(0, 255).astype(np.uint8)


def list_disturbances(frames, commands, velocities, rng):
    """Return the frames and the reported velocities of each disturbance, by name."""
    held_frames = frames[:1].repeat(len(frames), axis=0)
    return {
        "odometry": (frames, velocities),
        "commands, 0.2 s early": (frames[:-1], commands[1:]),
        "wheel slip": (frames, velocities * (2.5, 1.6) + (0, 0.1)),
        "held": (add_noise(held_frames, rng), commands),
        "textureless": (add_noise(np.full_like(frames, 128), rng), velocities),
        "passersby": (add_passersby(frames, rng), velocities),
        "held, passersby": (add_passersby(held_frames, rng), commands),
        "held, textureless, passersby": (add_passersby(0 * frames, rng), commands),
    }


def replay_drive(mounting, error, frames, velocities, cpu_seconds):
    """Return the seconds until the monitor reports a fault and its name, or None."""
    orientation = tuple(mounting.geometry.camera_orientation - np.radians(error))
    geometry = replace(mounting.geometry, camera_orientation=orientation)
    monitor = MountingMonitor(mounting.camera, geometry)
    for index, (frame, velocity) in enumerate(zip(frames, velocities.tolist(), strict=True)):
        start_time = time.thread_time()
        monitor.add_frame(index * PERIOD_SECONDS, velocity, frame.view)
        cpu_seconds.append(time.thread_time() - start_time)
        if monitor.fault:
            return index * PERIOD_SECONDS, re.search("shows it (.*?);", monitor.fault)[1]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="a directory for the frames")
    parser.add_argument("--dev", action="store_true", help="the dev rooms")
    arguments = parser.parse_args()
    world_name = "dev-rooms" if arguments.dev else "rooms"
    cv2.setNumThreads(1)
    drives = load_drives(world_name, MOUNTINGS, arguments.cache / f"{world_name}_drives.npz")
    rng, cpu_seconds, alarms = np.random.default_rng(0), [], {}
    for error in WRONG_ERRORS:
        results = [replay_drive(m, error, frames, v, cpu_seconds) for m, frames, _, v in drives]
        delays = " ".join(f"{result[0]:4.1f}" if result else "   -" for result in results)
        names = Counter(result[1] for result in results if result)
        print(f"{error!s:14} detected after {delays} s: {dict(names)}", flush=True)
    print(f"CPU time per frame: median {1000 * np.median(cpu_seconds):.1f} ms")
    for mounting, *arrays in drives:
        for name, inputs in list_disturbances(*arrays, rng).items():
            errors = RIGHT_ERRORS if name == "odometry" else RIGHT_ERRORS[1:3]
            alarms.setdefault(name, []).extend(
                replay_drive(mounting, error, *inputs, []) for error in errors
            )
    for name, results in alarms.items():
        print(f"{name}: {len(results)} drives, false alarms {list(filter(None, results))}")


if __name__ == "__main__":
    main()
