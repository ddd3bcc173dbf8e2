"""Gazebo frames from seeded camera mountings, labeled by casting rays at the scene's meshes."""

import json
import math
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from rover_dqn.core.robot_geometry import FLOOR_FRAME, RobotGeometry
from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend.client import Simulator
from rover_dqn.envs.gazebo.backend.protocol import StepRequest
from rover_dqn.envs.gazebo.backend.world_builder import WorldBuilder
from rover_dqn.envs.gazebo.lens import FisheyeMapping, Lens
from rover_dqn.envs.gazebo.options import BENCHMARK_ROOM_COUNT, BENCHMARK_WORLDS
from rover_dqn.envs.gazebo.robot import CameraPerturbation, Robot
from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation
from rover_dqn.perception.camera_limits import check_camera_limits
from rover_dqn.perception.canonical_view import project_rays

MOUNTING_COUNT = 12
IMAGE_SIZE = (320, 240)
MAX_PINHOLE_FOV_DEGREES = 125
MIN_OBSTACLE_HEIGHT_METERS, MAX_RANGE_METERS = 0.06, 2.5
BEAM_BEARINGS_DEGREES = np.arange(-68, 69, 2)
RAYS_PER_BEAM, ELEVATION_STEP_DEGREES = 4, 0.4
MIN_ROVER_SPACING_METERS = 0.45


class Mounting(NamedTuple):
    """A camera above the base frame's origin. Lengths are in meters, and angles in degrees."""

    height: float
    pitch: float
    fov: float
    robot_height: float

    @property
    def lens(self):
        mapping = FisheyeMapping("id", 1) if self.fov > MAX_PINHOLE_FOV_DEGREES else None
        return Lens(math.radians(self.fov), IMAGE_SIZE[1] / IMAGE_SIZE[0], mapping)

    @property
    def camera(self):
        return self.lens.compute_intrinsics(*IMAGE_SIZE)

    @property
    def geometry(self):
        orientation = 0, math.radians(self.pitch), 0
        return RobotGeometry((0, 0, self.height), orientation, None, self.robot_height, FLOOR_FRAME)


def sample_mountings(seed):
    """Return a Latin hypercube sample of the supported range that includes each limit."""
    rng = np.random.default_rng(seed)
    while True:
        columns = (
            np.geomspace(0.05, 0.8, MOUNTING_COUNT),
            rng.permutation(np.linspace(-5, 35, MOUNTING_COUNT)),
            rng.permutation(np.geomspace(55, 180, MOUNTING_COUNT)),
            rng.permutation(np.geomspace(0.03, 0.4, MOUNTING_COUNT)),
        )
        mountings = [
            Mounting(round(height, 3), round(pitch, 1), round(fov), round(height + mast, 2))
            for height, pitch, fov, mast in np.column_stack(columns).tolist()
        ]
        try:
            for mounting in mountings:
                check_camera_limits(mounting.camera, mounting.geometry)
        except InvalidFrameError:
            continue
        return mountings


@dataclass
class MountingWorld(WorldBuilder):
    """A world with one invisible rover for each of `mountings`. They share the scenes."""

    mountings: tuple[Mounting, ...] = ()

    def _add_rovers(self, world, output_directory):
        for index, (name, mounting) in enumerate(
            zip(self.rover_names, self.mountings, strict=True)
        ):
            model = self.robot.build_model(
                name, self.image_size, self.period, False, CameraPerturbation(), None
            )
            sdf.remove_children(sdf.find_element(model, "link"), "visual")
            sensor, geometry = model.find(".//sensor[@type='camera']"), mounting.geometry
            sdf.set_text(sensor, "pose", *geometry.camera_position, *geometry.camera_orientation)
            mounting.lens.configure_sensor(sensor, *self.image_size)
            if mounting.lens.mapping:  # It still exceeds the frame's angular resolution.
                sdf.set_text(sensor, "camera/lens/env_texture_size", 256)
            # The simulator needs one first frame that is not blank. Blank ones are faster.
            start = self.scene_origins[0] + self.scenes[0].start_positions[0]
            position = (self.half_extent + 10, index) if index else start
            sdf.set_text(model, "pose", *position, 0, 0, 0, 0)
            world.append(model)


def start_simulator(scenes, mountings, engine, period=0.2, image_size=IMAGE_SIZE):
    """Return a `MountingWorld` and the simulator that runs it."""
    perturbations = [CameraPerturbation()] * len(mountings)
    world = MountingWorld(
        scenes, Robot(), perturbations, image_size, period, 0.01, False, mountings=mountings
    )
    return world, Simulator([world], engine, 120)


class RangeLabeler:
    """Finds the nearest visible point of each beam that the robot of `mounting` would hit."""

    def __init__(self, mounting):
        self._mounting = mounting
        offsets = (np.arange(RAYS_PER_BEAM) + 0.5) * 2 / RAYS_PER_BEAM - 1
        bearings, elevations = np.meshgrid(
            np.radians(BEAM_BEARINGS_DEGREES[:, None] + offsets),
            np.radians(np.arange(-75, 60, ELEVATION_STEP_DEGREES)),
        )
        rays = np.dstack([np.cos(bearings), np.sin(bearings), np.tan(elevations)])
        rotation = build_rotation(*mounting.geometry.camera_orientation) @ OPTICAL_AXES
        visible_mask = project_rays(mounting.camera, rays @ rotation)[1]
        self._rays = rays[visible_mask]
        self._beam_indices = np.nonzero(visible_mask)[1] // RAYS_PER_BEAM
        ray_counts = np.bincount(self._beam_indices, minlength=len(BEAM_BEARINGS_DEGREES))
        self._known_mask = ray_counts >= 0.75 * ray_counts.max()

    def measure_ranges(self, ray_scene, pose, floor_height):
        """Return meters from the camera, or NaN for a beam that is partly outside the frame.

        `pose` is the robot's x, y, z, roll, pitch and yaw in the scene.
        """
        rotation, mounting = build_rotation(*pose[3:]), self._mounting
        origin = pose[:3] + rotation[:, 2] * (mounting.height + floor_height)
        directions = (self._rays @ rotation.T).astype(np.float32)
        origins = np.broadcast_to(origin, directions.shape).astype(np.float32, order="C")
        # Each ray has unit horizontal length, so its parameter is the range.
        distances = ray_scene.run(origins, directions, query="DISTANCE").clip(max=100)
        heights = origin[2] - floor_height + distances * directions[:, 2]
        hit_mask = (heights >= MIN_OBSTACLE_HEIGHT_METERS) & (heights <= mounting.robot_height)
        ranges = np.full(len(BEAM_BEARINGS_DEGREES), MAX_RANGE_METERS)
        np.minimum.at(ranges, self._beam_indices[hit_mask], distances[hit_mask])
        return np.where(self._known_mask, ranges, np.nan)


def build_ray_scene(scene):
    triangles = [
        TriangleArray.from_faces(mesh.faces).positions for mesh in scene.build_visual_meshes()
    ]
    ray_scene = EmbreeScene()
    TriangleMesh(ray_scene, np.concatenate(triangles, dtype=np.float32))
    return ray_scene


def measure_floor_height(scene, ray_scene):
    """Return the height of the visible floor, which may differ from that of its collision."""
    origins = np.pad(scene.start_positions, ((0, 0), (0, 1)), constant_values=0.1)
    directions = np.tile(np.float32([0, 0, -1]), (len(origins), 1))
    depths = ray_scene.run(origins.astype(np.float32), directions, query="DISTANCE")
    return 0.1 - float(np.median(depths))


def sample_poses(scenes, origins, rover_count, rng):
    """Return each rover's scene index, and its (x, y, yaw) in the world, clear of the others."""
    scene_indices, poses = [], np.zeros((0, 3))
    while len(poses) < rover_count:
        scene_index = rng.integers(len(scenes))
        pose = scenes[scene_index].sample_start_pose(rng) + np.append(origins[scene_index], 0)
        if (np.linalg.norm(poses[:, :2] - pose[:2], axis=1) > MIN_ROVER_SPACING_METERS).all():
            scene_indices, poses = [*scene_indices, scene_index], np.vstack([poses, pose])
    return scene_indices, poses


def render_world(world_name, mountings, frames_per_mounting, seed, output_directory):
    """Write the frames of a built-in world or a world file, and `frames.json` with their labels."""
    rng, is_benchmark = np.random.default_rng(seed), world_name in BENCHMARK_WORLDS
    robot_height = max(mounting.robot_height for mounting in mountings)
    scene_count = BENCHMARK_ROOM_COUNT if is_benchmark else 1
    all_scenes = build_scenes(world_name, scene_count, scene_count, robot_height, rng)
    groups = [list(group) for _, group in groupby(all_scenes, lambda scene: scene.light)]
    labelers, frames = list(map(RangeLabeler, mountings)), []
    output_directory.mkdir(parents=True, exist_ok=True)
    for scenes in groups:  # A Gazebo world has one sun.
        ray_scenes = list(map(build_ray_scene, scenes))
        floor_height = 0 if is_benchmark else measure_floor_height(scenes[0], ray_scenes[0])
        cameras = [entry._replace(height=entry.height + floor_height) for entry in mountings]
        world, simulator = start_simulator(scenes, cameras, "ogre2" if is_benchmark else "auto")
        for _ in range(frames_per_mounting // len(groups)):
            scene_indices, poses = sample_poses(scenes, world.scene_origins, len(mountings), rng)
            request = StepRequest.make_idle(len(mountings))
            response = simulator.step(
                request._replace(reset_mask=~request.reset_mask, start_poses=poses)
            )
            response.poses[:, :2] -= world.scene_origins[scene_indices]
            for index, scene_index in enumerate(scene_indices):
                name = f"{len(frames):04}.png"
                cv2.imwrite(str(output_directory / name), response.images[index, ..., ::-1])
                ranges = labelers[index].measure_ranges(
                    ray_scenes[scene_index], response.poses[index], floor_height
                )
                frames.append(
                    {"image": name, "mounting": index, "ranges": ranges.round(3).tolist()}
                )
        simulator.close()
    index = {"mountings": mountings, "frames": frames}
    (output_directory / "frames.json").write_text(json.dumps(index))


def load_world_frames(world_name, frames_per_mounting, seed, cache_directory):
    """Return the directory, the mountings and the frames of a world. Render them if not cached."""
    directory = cache_directory / f"{Path(world_name).stem}_seed{seed}_{frames_per_mounting}"
    if not (directory / "frames.json").exists():
        render_world(world_name, sample_mountings(seed), frames_per_mounting, seed, directory)
    index = json.loads((directory / "frames.json").read_text())
    return directory, [Mounting(*values) for values in index["mountings"]], index["frames"]
