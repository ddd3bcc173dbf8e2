"""Construction of the scenes that the `world` option names."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rover_dqn.envs.gazebo.options import BENCHMARK_ROOM_COUNT, BENCHMARK_WORLDS, CROWD_WORLDS
from rover_dqn.envs.gazebo.scenes.arena import Arena
from rover_dqn.envs.gazebo.scenes.benchmark.barn import BarnWorld, read_barn_layouts
from rover_dqn.envs.gazebo.scenes.benchmark.hall import Hall
from rover_dqn.envs.gazebo.scenes.benchmark.rooms import BenchmarkRoom
from rover_dqn.envs.gazebo.scenes.distance_field import START_CLEARANCE_METERS
from rover_dqn.envs.gazebo.scenes.primitives import MIN_VERTICAL_CLEARANCE_METERS
from rover_dqn.envs.gazebo.scenes.procedural.room import ProceduralRoom
from rover_dqn.envs.gazebo.scenes.scene import Light, Scene
from rover_dqn.errors import SettingsError

ARENA_PROBABILITY = 0.12  # For each scene of the world "varied".
APARTMENT_INDEX = 2  # Two rooms, with a wooden floor.
APARTMENT_LIGHT = Light((0.75, 0.74, 0.72), (0.5, 0.48, 0.44), (0.35, 0.25, -0.9), None)
START_MARGIN_METERS = 0.1  # Between an obstacle and a robot that turns at its start position.


def build_scenes(
    world: str,
    rover_count: int,
    scene_count: int,
    robot_height: float,
    rng: np.random.Generator,
    robot_radius: float = 0,
    scene_indices: Sequence[int] = (),
    barn_file: Path | None = None,
) -> list[Scene]:
    """Return each rover's scenes in turn: at least one, and `scene_count` in all if generated.

    `robot_radius` is the distance in meters from the axle's center to the footprint's far corner.
    `scene_indices` and `barn_file` are those of `RoverOptions`.
    """
    start_clearance = max(START_CLEARANCE_METERS, robot_radius + START_MARGIN_METERS)
    vertical_clearance = max(MIN_VERTICAL_CLEARANCE_METERS, robot_height + 0.02)
    generated_count = max(rover_count, scene_count)
    if world == "arenas":
        return [Arena(rng, start_clearance) for _ in range(generated_count)]
    if world == "varied":
        return [
            Arena(rng, start_clearance)
            if is_arena
            else ProceduralRoom(vertical_clearance, rng, start_clearance)
            for is_arena in rng.random(generated_count) < ARENA_PROBABILITY
        ]
    if world == "apartment":
        scene = BenchmarkRoom(world, APARTMENT_INDEX, vertical_clearance, start_clearance)
        scene.light, scene.is_lit_in_ogre1 = APARTMENT_LIGHT, True
        return [scene] * rover_count
    if world == "barn":
        layouts = read_barn_layouts(barn_file)
        indices = _cycle_indices(scene_indices or range(len(layouts)), len(layouts), rover_count)
        worlds = {index: BarnWorld(layouts[index]) for index in indices}
        return [worlds[index] for index in indices]
    if world in BENCHMARK_WORLDS:
        return _build_rooms(
            world, rover_count, scene_indices, rng, vertical_clearance, start_clearance
        )
    # Deferred, because the import takes a second.
    from rover_dqn.envs.gazebo.importers.world import ImportedWorld

    return [ImportedWorld(Path(world), vertical_clearance, start_clearance)] * rover_count


def _build_rooms(
    world: str,
    rover_count: int,
    indices: Sequence[int],
    rng: np.random.Generator,
    *clearances: float,
) -> list[Scene]:
    """Return benchmark rooms or halls. `clearances` are the vertical one and that of starts."""
    if indices:
        indices = _cycle_indices(indices, BENCHMARK_ROOM_COUNT, rover_count)
    else:  # Evenly spaced indices let a few rovers cover all lighting conditions.
        first_index = int(rng.integers(BENCHMARK_ROOM_COUNT))
        indices = sorted(
            (first_index + rover_index * BENCHMARK_ROOM_COUNT // rover_count) % BENCHMARK_ROOM_COUNT
            for rover_index in range(rover_count)
        )
    room_class = Hall if world in CROWD_WORLDS else BenchmarkRoom
    rooms: list[Scene] = [room_class(world, index, *clearances) for index in indices]
    if len(rooms) > rover_count and len({room.light for room in rooms}) > 1:
        raise SettingsError(
            f"scene_indices={sorted(set(indices))} have different lights, and a rover's scenes "
            "share one. Use a rover for each scene, or indices within 0-4, 5-9, 10-14 or 15-19."
        )
    return rooms


def _cycle_indices(indices: Sequence[int], scene_count: int, rover_count: int) -> list[int]:
    """Return each rover's scenes in turn, so that round-robin episodes cycle through `indices`.

    The order holds for at least two cycles, and always if `rover_count` divides twice their length.
    """
    if max(indices) >= scene_count:
        raise SettingsError(
            f"scene_indices has {max(indices)}, and the world has {scene_count} scenes. "
            f"Use 0 to {scene_count - 1}."
        )
    count = len(indices)
    round_count = min(count // math.gcd(count, rover_count), math.ceil(2 * count / rover_count))
    return [
        indices[(round_index * rover_count + rover_index) % count]
        for rover_index in range(rover_count)
        for round_index in range(round_count)
    ]
