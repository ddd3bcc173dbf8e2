"""The scan node's accuracy on photographs and on Gazebo frames, and its latency and memory.

    python benchmarks/scan.py photos DIRECTORY [DIRECTORY ...]
    python benchmarks/scan.py gazebo [WORLD_FILE ...] --cache DIRECTORY [--dev] [--worst FILE.png]
    python benchmarks/scan.py latency --cache DIRECTORY

A beam is correct within 15% of its true range, and at least 0.1 m, with both capped at 2.5 m. An
obstacle within 2 m is missed if its beam's estimate is farther than that, or unknown.
"""

import argparse
import json
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rclpy
from common import get_resident_bytes, set_up_benchmark
from scan_client import ScanClient
from scan_frames import (
    BEAM_BEARINGS_DEGREES,
    MAX_RANGE_METERS,
    load_world_frames,
    sample_mountings,
)
from scan_mounting import MOUNTINGS, correct_geometry, load_drives

from rover_dqn.core.robot_geometry import FLOOR_FRAME, RobotGeometry
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation
from rover_dqn.perception.canonical_view import project_rays
from rover_dqn.perception.scan_drawing import draw_caption

PHOTO_BEARINGS_DEGREES, PHOTO_ROBOT_HEIGHT_METERS = np.arange(-24, 25, 2), 0.45
NEAR_RANGE_METERS = 2.0
TEST_SEED, DEV_SEED = 1, 100
ANGLE_ERROR, HEIGHT_ERROR_METERS = math.radians(2), 0.01
COLUMN_TITLES = (
    "exact description",
    "off by 2 degrees and 1 cm",
    "exact, after a 30 s drive",
    "off, after a 30 s drive",
)
SHEET_SHAPE, TILE_SIZE = (5, 6), (320, 240)


class Sample(NamedTuple):
    """A frame, and the true and estimated ranges at `bearings` in degrees. NaN is unknown."""

    path: Path
    camera: CameraIntrinsics
    geometry: RobotGeometry
    bearings: np.ndarray
    expected: np.ndarray
    estimated: np.ndarray

    def count_beams(self):
        """Return the numbers of known, correct, near and missed beams."""
        tolerances = np.maximum(0.15 * self.expected, 0.1)
        errors, near_mask = self.estimated - self.expected, self.expected <= NEAR_RANGE_METERS
        masks = np.isfinite(self.expected), abs(errors) <= tolerances, near_mask
        return np.sum([*masks, near_mask & ~(errors <= tolerances)], axis=1)


def read_frame(path):
    return cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)


def scan_frames(client, directory, frames, camera, geometry, bearings):
    """Return a `Sample` for each of `frames`, with the nearest estimate within 1 degree."""
    client.set_camera(camera, geometry)
    samples = []
    for frame in frames:
        scan = client.request_scan(read_frame(path := directory / frame["image"]))
        angles = np.degrees(scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges)))
        ranges = np.where(abs(angles - bearings[:, None]) <= 1, scan.ranges, np.nan)
        estimated = np.fmin.reduce(ranges, axis=1).clip(max=MAX_RANGE_METERS)
        expected = np.array(frame["ranges"], float)
        samples.append(Sample(path, camera, geometry, bearings, expected, estimated))
    return samples


def format_score(samples):
    known, correct, near, missed = sum(sample.count_beams() for sample in samples)
    return f"{correct / known:6.1%} correct, {missed / max(near, 1):5.1%} missed"


def score_photos(arguments):
    parameters = {"estimator": arguments.estimator, "robot_height": PHOTO_ROBOT_HEIGHT_METERS}
    all_samples = []
    with ScanClient(parameters) as client:
        for directory in arguments.directories:
            index = json.loads((directory / "frames.json").read_text())
            frames = index["frames"]
            camera = CameraIntrinsics(*(index[name] for name in CameraIntrinsics._fields[:6]))
            height = float(np.median([frame["camera_height"] for frame in frames]))
            normal = np.median([frame["floor_normal"] for frame in frames], axis=0)
            x, y, z = OPTICAL_AXES @ normal / np.linalg.norm(normal)
            orientation = math.atan2(y, z), math.asin(-x), 0
            geometry = RobotGeometry(
                (0, 0, height), orientation, None, PHOTO_ROBOT_HEIGHT_METERS, FLOOR_FRAME
            )
            samples = scan_frames(
                client, directory, frames, camera, geometry, PHOTO_BEARINGS_DEGREES
            )
            print(f"{directory.name}: {format_score(samples)}, {len(samples)} frames", flush=True)
            all_samples += samples
    return all_samples


def perturb_geometry(geometry, index):
    """Return `geometry` with errors in height, pitch and roll, whose signs `index` selects."""
    height_sign, pitch_sign, roll_sign = (1 - 2 * (index >> bit & 1) for bit in range(3))
    height = geometry.camera_position[2] + height_sign * HEIGHT_ERROR_METERS
    pitch = geometry.camera_orientation[1] + pitch_sign * ANGLE_ERROR
    orientation = roll_sign * ANGLE_ERROR, pitch, 0
    return replace(geometry, camera_position=(0, 0, height), camera_orientation=orientation)


def score_gazebo_frames(arguments):
    seed, rooms = (DEV_SEED, "dev-rooms") if arguments.dev else (TEST_SEED, "rooms")
    frame_counts = {rooms: 32} | dict.fromkeys(arguments.worlds, 16)  # For each mounting.
    worlds = {
        Path(name).stem: load_world_frames(name, frame_count, seed, arguments.cache)
        for name, frame_count in frame_counts.items()
    }
    mountings = sample_mountings(seed)
    if not arguments.exact:
        drives = load_drives(rooms, mountings, arguments.cache / f"{rooms}_seed{seed}_drives.npz")
    titles = COLUMN_TITLES[: 1 if arguments.exact else None]
    groups = {}  # Each label's samples, for each column.
    with ScanClient({"estimator": arguments.estimator}) as client:
        for world_index, (name, (directory, _, all_frames)) in enumerate(worlds.items()):
            for index, mounting in enumerate(mountings):
                frames = [frame for frame in all_frames if frame["mounting"] == index]
                geometries = [mounting.geometry]
                if not arguments.exact:
                    geometries.append(perturb_geometry(mounting.geometry, index + world_index))
                    geometries += [correct_geometry(drives[index], entry) for entry in geometries]
                for column, geometry in enumerate(geometries):
                    samples = scan_frames(
                        client, directory, frames, mounting.camera, geometry, BEAM_BEARINGS_DEGREES
                    )
                    for label in (format_mounting(mounting), name, "all"):
                        groups.setdefault(label, [[] for _ in titles])[column].extend(samples)
    print(" " * 55 + "".join(f"{title:32}" for title in titles))
    for label in [*map(format_mounting, mountings), *worlds, "all"]:
        print(f"{label:54}", "    ".join(map(format_score, groups[label])))
    return groups["all"][0]


def format_mounting(mounting):
    return "{:.2f} m high, {:3.0f} down, {:3.0f} wide, robot {:.2f} m".format(*mounting)


def measure_latency(arguments):
    """Replay a drive with its odometry, so that the mounting monitor runs too."""
    drives = load_drives("dev-rooms", MOUNTINGS, arguments.cache / "dev-rooms_drives.npz")
    (mounting, frames, _, velocities), latencies = drives[-1], []
    with ScanClient({"estimator": arguments.estimator}) as client:
        client.set_camera(mounting.camera.resize(640, 480), mounting.geometry)
        start_cpu_seconds = sum(client.process.cpu_times()[:2])
        for index in range(arguments.frames):
            client.publish_velocity(*velocities[index % len(frames)].tolist())
            time.sleep(0.02)
            scan = client.request_scan(cv2.resize(frames[index % len(frames)], (640, 480)))
            assert not np.isnan(scan.ranges).all(), "The node did not run the estimator."
            latencies.append(1000 * client.latency_seconds)
        cpu_ms = 1000 * (sum(client.process.cpu_times()[:2]) - start_cpu_seconds) / len(latencies)
        megabytes = get_resident_bytes(client.process) / 1e6
    median, p99 = np.percentile(latencies, (50, 99))
    print(
        f"640x480 frame to scan: median {median:.1f} ms, p99 {p99:.1f} ms; "
        f"{cpu_ms:.1f} ms of CPU time per frame; {megabytes:.0f} MB resident"
    )


def draw_sample(sample):
    """Return the frame with its true ranges in green, and its estimates in red, on the floor."""
    image, geometry = cv2.resize(read_frame(sample.path), TILE_SIZE), sample.geometry
    rotation = build_rotation(*geometry.camera_orientation) @ OPTICAL_AXES
    bearings = np.radians(sample.bearings)
    for ranges, color, radius in (
        (sample.expected, (0, 255, 0), 3),
        (sample.estimated, (255, 0, 0), 2),
    ):
        slopes = geometry.camera_position[2] / np.nan_to_num(ranges, nan=1)
        rays = np.column_stack([np.cos(bearings), np.sin(bearings), -slopes])
        pixels, _ = project_rays(sample.camera.resize(*TILE_SIZE), rays @ rotation)
        for pixel in pixels[(ranges < MAX_RANGE_METERS) & np.isfinite(sample.expected)]:
            cv2.circle(image, pixel.clip(0, np.array(TILE_SIZE) - 1).astype(int), radius, color, -1)
    (known, correct, _, _), camera_height = sample.count_beams(), geometry.camera_position[2]
    name = f"{sample.path.parent.name}/{sample.path.stem}"
    draw_caption(
        image, f"{name} {correct}/{known} camera {camera_height:.2f} top {geometry.height:.2f}"
    )
    return image


def write_contact_sheet(samples, path):
    def compute_accuracy(sample):
        known, correct, _, _ = sample.count_beams()
        return correct / max(known, 1)

    worst_samples = sorted(samples, key=compute_accuracy)[: math.prod(SHEET_SHAPE)]
    tiles = np.reshape(list(map(draw_sample, worst_samples)), (*SHEET_SHAPE, *TILE_SIZE[::-1], 3))
    cv2.imwrite(str(path), np.vstack(list(map(np.hstack, tiles)))[..., ::-1])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    subparsers = parser.add_subparsers(required=True)
    photos, gazebo, latency = map(subparsers.add_parser, ("photos", "gazebo", "latency"))
    photos.add_argument("directories", nargs="+", type=Path, help="each has a frames.json")
    gazebo.add_argument("worlds", nargs="*", help="world files, in addition to the test rooms")
    gazebo.add_argument("--dev", action="store_true", help="the dev rooms, and other mountings")
    gazebo.add_argument("--exact", action="store_true", help="skip the wrong descriptions")
    latency.add_argument("--frames", type=int, default=1000)
    commands = {photos: score_photos, gazebo: score_gazebo_frames, latency: measure_latency}
    for command, function in commands.items():
        command.add_argument("--estimator", default="shipped")
        command.set_defaults(function=function, worst=None)
    for command in (gazebo, latency):
        command.add_argument("--cache", type=Path, required=True, help="a directory for the frames")
    for command in (photos, gazebo):
        command.add_argument("--worst", type=Path, help="write a contact sheet of the worst frames")
    arguments = parser.parse_args()
    set_up_benchmark()
    rclpy.init()
    samples = arguments.function(arguments)
    if arguments.worst:
        write_contact_sheet(samples, arguments.worst)


if __name__ == "__main__":
    main()
