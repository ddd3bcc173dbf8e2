"""Simulated rovers that follow velocity commands. No two rovers share a scene."""

import logging
import math
from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np

from rover_dqn.envs.gazebo.backend.client import Simulator
from rover_dqn.envs.gazebo.backend.protocol import StepRequest, StepResponse
from rover_dqn.envs.gazebo.backend.renderer import Renderer
from rover_dqn.envs.gazebo.backend.world_builder import WorldBuilder
from rover_dqn.envs.gazebo.command_delay import CommandDelayLine
from rover_dqn.envs.gazebo.episode_sampler import EpisodeSampler
from rover_dqn.envs.gazebo.metrics import CoverageTracker
from rover_dqn.envs.gazebo.moving_obstacles import MovingObstacles
from rover_dqn.envs.gazebo.odometry import DriftingOdometry
from rover_dqn.envs.gazebo.options import BENCHMARK_WORLDS, RoverOptions
from rover_dqn.envs.gazebo.randomization import MAX_DELAY_SECONDS, ODOMETRY_DRIFT, DomainRandomizer
from rover_dqn.envs.gazebo.robot import CameraPerturbation, Robot
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.geometry.se2 import rotate_points, transform_points
from rover_dqn.utils.cpu_cores import CORE_COUNT

CONTROL_PERIOD_SECONDS = 0.2
MAX_PHYSICS_STEP_SECONDS = 0.05
MAX_PHYSICS_STEP_METERS = 0.05
BENCHMARK_PHYSICS_STEP_SECONDS = 0.01
MAX_RANGE_METERS = 4.0
ROVERS_PER_EXTRA_SERVER = 4  # Fewer do not justify another process.
Info = dict[str, np.ndarray]
_log_warning_once = cache(logging.getLogger(__name__).warning)


class Fleet:
    """Steps every rover by `period` seconds at a time. Each cycles through scenes of its own.

    If `renderer` is set, the simulator tries no other. With `replayed_episode_index`, the fleet has
    one rover, which repeats that episode of the fleet that the other arguments describe.
    `scenes` are those of an earlier fleet in the same world, or None to build them.
    """

    def __init__(
        self,
        rover_count: int,
        robot: Robot,
        options: RoverOptions,
        rng: np.random.Generator,
        gui_enabled: bool = False,
        period: float = CONTROL_PERIOD_SECONDS,
        has_goals: bool = False,
        renderer: Renderer | None = None,
        route: Route | None = None,
        replayed_episode_index: int | None = None,
        scenes: list[Scene] | None = None,
    ) -> None:
        self.robot, self._period = robot, period
        self.scenes = scenes or build_scenes(
            options.world,
            rover_count,
            options.arenas,
            robot.height,
            rng,
            robot.radius,
            options.scene_indices,
            options.barn_file,
        )
        for warning in self.scenes[0].warnings:
            _log_warning_once(warning)
        sampler = EpisodeSampler(self.scenes, rover_count, robot, rng, has_goals, route or Route())
        sampler.check_route()
        self._pedestrian_count = options.pedestrians
        self._moving_count = options.pedestrians + len(self.scenes[0].actor_trajectories)
        self._moving_obstacles: dict[int, MovingObstacles] = {}  # By rover. Empty if none move.
        self._ground_rays = robot.compute_ground_rays(options.image_size[0])

        self._randomizer: DomainRandomizer | None = None
        perturbations = [CameraPerturbation()] * rover_count
        if options.faults:
            self._randomizer = DomainRandomizer(
                rover_count, options.image_size, rng, not options.fast_rendering
            )
            perturbations = self._randomizer.camera_perturbations

        is_replay = replayed_episode_index is not None
        worlds = self._build_worlds(
            sampler, perturbations, options, period, gui_enabled and not is_replay
        )
        self._scene_origins = np.concatenate([world.scene_origins for world in worlds])
        gui_view = None
        if replayed_episode_index is not None:
            scene_index, route = sampler.skip_to_episode(replayed_episode_index)
            episode_seed = sampler.episode_seeds[replayed_episode_index % rover_count]
            worlds = [_isolate_rover(worlds, scene_index, gui_enabled)]
            self.scenes, rover_count = [self.scenes[scene_index]], 1
            self._scene_origins = self._scene_origins[[scene_index]]
            sampler = EpisodeSampler(self.scenes, 1, robot, rng, has_goals, route, episode_seed)
            gui_view = self._scene_origins[0].tolist(), self.scenes[0].distance_field.half_extent

        self._sampler, self.goal_sampler = sampler, sampler.goal_sampler
        self._scene_centers = np.array([scene.origin[:2] for scene in self.scenes])
        self.coverage_tracker = CoverageTracker(rover_count, robot.speed_scale[0])
        self._delays = np.full(rover_count, options.command_delay)
        max_delay_seconds = options.command_delay + MAX_DELAY_SECONDS
        self._delay_line = CommandDelayLine(rover_count, period, max_delay_seconds)
        drift = options.odometry_drift
        self._odometry = DriftingOdometry(
            rover_count, ODOMETRY_DRIFT * options.faults if drift is None else drift
        )
        self.simulator = Simulator(
            worlds, options.renderer, options.timeout, renderer, gui_view, options.fast_rendering
        )
        # Ogre 2 fits its shadow map to the previous frame, in which new rovers are outside their
        # scenes. The first step is run twice, so that no frame depends on the number of rovers.
        is_lit = any(scene.light for scene in self.scenes)
        self._needs_shadow_update = is_lit and self.simulator.renderer.engine == "ogre2"

    def step(self, commands: np.ndarray, reset_mask: np.ndarray) -> tuple[StepResponse, Info]:
        """Apply `commands`, rows of (m/s, rad/s), for one period.

        Rovers in `reset_mask` move to their next scene instead. Poses are in the world's frame in
        the response, and relative to the scene's center in `info`.
        """
        rover_count = len(reset_mask)
        start_poses = np.zeros((rover_count, 3))
        for rover_index in np.flatnonzero(reset_mask).tolist():
            start_poses[rover_index] = self._start_episode(rover_index)
        moving_poses = self._step_moving_obstacles(reset_mask)
        origins = self._scene_origins[self._sampler.scene_indices]
        start_poses[:, :2] += origins
        world_poses = moving_poses + np.pad(origins, ((0, 0), (0, 1)))[:, None]
        request = StepRequest(commands, reset_mask, start_poses, self._delays, world_poses)
        if self._needs_shadow_update:
            self._needs_shadow_update = False
            self.simulator.step(request)
        response = self._step_simulator(request)
        positions = response.poses[:, :2] - origins
        poses = np.hstack([positions, response.poses[:, 5:]])
        self.coverage_tracker.update_coverage(positions, reset_mask)
        footprints = transform_points(poses[:, None], self.robot.footprint)
        moving_contact_mask, rest_mask = np.zeros((2, rover_count), bool)
        for index, obstacles in self._moving_obstacles.items():
            outcome = obstacles.update_footprint(footprints[index], self._period)
            moving_contact_mask[index], rest_mask[index] = outcome
        clearances, ranges = self._measure_obstacle_distances(poses, footprints)
        info = {
            "arena": self._sampler.scene_indices.copy(),
            "scene_center": self._scene_centers[self._sampler.scene_indices],
            "pose": poses,
            "odometry": self._odometry.update_poses(poses, reset_mask),
            "velocity": response.velocities,
            "pace": np.full(rover_count, self.robot.speed_scale[0]),
            "clearance": clearances,
            "ranges": ranges,
            "contact": (response.contacts | moving_contact_mask) & ~reset_mask,
            "metres": self.coverage_tracker.distances.copy(),
            "cells": self.coverage_tracker.cell_counts,
        }
        if self._moving_count:
            info["pedestrians"] = moving_poses
            info["contact_at_rest"] = info["contact"] & rest_mask & ~response.contacts
        if self.goal_sampler:
            info |= self.goal_sampler.update_progress(positions, info["contact"])
        return response, info

    def get_occupancy_maps(self) -> Info:
        """Return the map of each rover's scene, True in obstacles and indexed by x and then y."""
        fields = [self.scenes[index].distance_field for index in self._sampler.scene_indices]
        return {
            "map": np.array([field.compute_occupancy_map() for field in fields]),
            "map_bounds": np.outer([field.half_extent for field in fields], [-1, 1, -1, 1]),
        }

    def compute_floor_plan(self, scene_index: int, size: int) -> Info:
        """Return one row of `get_occupancy_maps`, with `size` cells per side, and its center."""
        field = self.scenes[scene_index].distance_field
        offsets = np.linspace(-field.half_extent, field.half_extent, 2 * size + 1)[1::2]
        points = np.stack(np.meshgrid(offsets, offsets, indexing="ij"), axis=-1).reshape(-1, 2)
        occupancy = field.get_distances(points) <= field.half_extent / size
        return {
            "map": occupancy.reshape(1, size, size),
            "map_bounds": np.outer(field.half_extent, [-1, 1, -1, 1]),
            "scene_center": self._scene_centers[[scene_index]],
        }

    def _start_episode(self, rover_index: int) -> np.ndarray:
        """Return the rover's start pose in its next scene."""
        start_pose = self._sampler.start_episode(rover_index)
        rng = np.random.default_rng(self._sampler.episode_seeds[rover_index])
        self._odometry.sample_errors(rover_index, rng)
        if self._moving_count:
            scene = self.scenes[self._sampler.scene_indices[rover_index]]
            footprint = transform_points(start_pose, self.robot.footprint)
            obstacles = MovingObstacles(scene, self._pedestrian_count, footprint, rng)
            self._moving_obstacles[rover_index] = obstacles
        return start_pose

    def _step_moving_obstacles(self, reset_mask: np.ndarray) -> np.ndarray:
        """Return the poses at the period's end, shape (rover_count, count, 3), NaN if absent."""
        poses = np.full((len(reset_mask), self._moving_count, 3), np.nan)
        for rover_index, obstacles in self._moving_obstacles.items():
            if not reset_mask[rover_index]:
                obstacles.step(self._period)
            poses[rover_index, : len(obstacles.poses)] = obstacles.poses
        return poses

    def _build_worlds(
        self,
        sampler: EpisodeSampler,
        perturbations: list[CameraPerturbation],
        options: RoverOptions,
        period: float,
        gui_enabled: bool,
    ) -> list[WorldBuilder]:
        """Return each server's world. `perturbations` has one element for each rover."""
        physics_step = min(MAX_PHYSICS_STEP_SECONDS, period / 4)
        if options.world in BENCHMARK_WORLDS:
            physics_step = BENCHMARK_PHYSICS_STEP_SECONDS
        elif self.robot.drive.max_velocity[0] * physics_step > MAX_PHYSICS_STEP_METERS:
            physics_step /= 2
        server_groups = self._group_rovers_by_server(len(perturbations), options, gui_enabled)
        return [
            WorldBuilder(
                scenes=[
                    self.scenes[scene_index]
                    for rover_index in group
                    for scene_index in sampler.scene_indices_by_rover[rover_index]
                ],
                robot=self.robot,
                camera_perturbations=[perturbations[rover_index] for rover_index in group],
                image_size=options.image_size,
                period=period,
                physics_step=physics_step,
                gui_enabled=gui_enabled and group is server_groups[-1],
                pedestrian_count=self._moving_count,
            )
            for group in server_groups
        ]

    def _group_rovers_by_server(
        self, rover_count: int, options: RoverOptions, gui_enabled: bool
    ) -> list[np.ndarray]:
        """Return the consecutive rover indices that each Gazebo server simulates."""
        if options.world in BENCHMARK_WORLDS and len(self.scenes) == rover_count:
            # A Gazebo world has one sun.
            groups = groupby(range(rover_count), lambda index: self.scenes[index].light)
            return [np.array(list(group)) for _, group in groups]
        default_count = min(CORE_COUNT, math.ceil(rover_count / ROVERS_PER_EXTRA_SERVER))
        server_count = min(options.servers or default_count, rover_count)
        # The GUI can show only one server.
        return np.array_split(np.arange(rover_count), 1 if gui_enabled else server_count)

    def _step_simulator(self, request: StepRequest) -> StepResponse:
        """Run one step, with the commands' delay, and domain randomization if that is enabled."""
        commands, delays = request.commands, request.delays
        if randomizer := self._randomizer:
            for rover_index in np.flatnonzero(request.reset_mask).tolist():
                randomizer.sample_parameters(rover_index)
            commands, delays = randomizer.apply_wheel_slip(commands), delays + randomizer.delays
        commands, delays = self._delay_line.delay_commands(commands, delays, request.reset_mask)
        response = self.simulator.step(request._replace(commands=commands, delays=delays))
        if not randomizer:
            return response
        images = randomizer.apply_camera_noise(response.images, response.velocities[:, 1])
        return response._replace(images=images)

    def _measure_obstacle_distances(
        self, poses: np.ndarray, footprints: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each footprint's clearance, and each image column's range, in meters.

        Arguments are in the scenes' frames. A range is measured forward from the axle.
        """
        fields = [self.scenes[index].distance_field for index in self._sampler.scene_indices]
        clearances = [
            field.get_distances(footprint).min()
            for field, footprint in zip(fields, footprints, strict=True)
        ]
        ray_origin, ray_directions = self._ground_rays
        origins = transform_points(poses, ray_origin)
        rays = list(zip(origins, rotate_points(ray_directions, poses[:, 2:]), strict=True))
        ranges = [
            field.cast_rays(origin, directions, MAX_RANGE_METERS - ray_origin[0])
            for field, (origin, directions) in zip(fields, rays, strict=True)
        ]
        for index, obstacles in self._moving_obstacles.items():
            clearances[index] = min(clearances[index], obstacles.compute_clearance())
            ranges[index] = np.minimum(ranges[index], obstacles.cast_rays(*rays[index]))
        return np.array(clearances), (np.array(ranges) + ray_origin[0]).astype(np.float32)


def _isolate_rover(worlds: list[WorldBuilder], scene_index: int, gui_enabled: bool) -> WorldBuilder:
    """Return the one of `worlds` that holds the scene `scene_index`, with a single rover.

    Every scene stays where it was. Frames depend on their scene's position, through rounding, and
    on the other scenes, through the bounds of the shadow map.
    """
    scene_ends = np.cumsum([len(world.scenes) for world in worlds])
    original = worlds[np.searchsorted(scene_ends, scene_index, side="right")]
    world = replace(original, camera_perturbations=[CameraPerturbation()], gui_enabled=gui_enabled)
    world.scene_origins = original.scene_origins
    return world
