"""The geometry of generated scenes, and the checksum of the benchmark rooms."""

import hashlib

import numpy as np
import pytest

from rover_dqn.envs.gazebo.scenes.arena import Arena
from rover_dqn.envs.gazebo.scenes.benchmark.rooms import BenchmarkRoom
from rover_dqn.envs.gazebo.scenes.distance_field import CELL_SIZE_METERS
from rover_dqn.envs.gazebo.scenes.primitives import Box
from rover_dqn.envs.gazebo.scenes.procedural.room import ProceduralRoom
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se2 import rotate_points


def compute_exact_distances(scene, points):
    distances = [obstacle.compute_signed_distances(points) for obstacle in scene.obstacles]
    return np.min(distances, axis=0)


def test_arena_has_four_boxes_four_cylinders_and_free_start_pose():
    rng = np.random.default_rng(0)
    for arena in (Arena(rng) for _ in range(30)):
        interior = [obstacle for obstacle in arena.obstacles if abs(obstacle.center).max() <= 2.4]
        assert (
            sorted(isinstance(obstacle, Box) for obstacle in interior) == [False] * 4 + [True] * 4
        )
        for obstacle in arena.obstacles:
            assert abs(obstacle.compute_signed_distances(obstacle.compute_footprint())).max() < 1e-9
        assert compute_exact_distances(arena, arena.sample_start_pose(rng)[None, :2]) >= 0.4


@pytest.mark.parametrize("seed", range(6))
def test_distance_field_matches_exact_geometry(seed):
    rng = np.random.default_rng(seed)
    scene = [Arena(rng), ProceduralRoom(0.26, rng), BenchmarkRoom("dev-rooms", seed)][seed % 3]
    points = rng.uniform(-1, 1, (300, 2)) * scene.floor.half_size
    expected = compute_exact_distances(scene, points).clip(0, 2.55)
    np.testing.assert_allclose(scene.distance_field.get_distances(points), expected, atol=0.04)
    assert compute_exact_distances(scene, scene.start_positions).min() >= 0.4
    assert (scene.floor.compute_signed_distances(scene.start_positions) < 0).all()

    origin = scene.sample_start_pose(rng)[:2]
    directions = rotate_points(np.array([1.0, 0]), rng.uniform(0, 7, 100))
    ranges = scene.distance_field.cast_rays(origin, directions, 4.0)
    rays = directions * ranges[:, None]
    hit_distances = compute_exact_distances(scene, origin + rays)[ranges < 4]
    assert (hit_distances < 1.5 * CELL_SIZE_METERS).all()
    points_along_rays = origin + rays * np.linspace(0, 1, 200)[:, None, None]
    assert compute_exact_distances(scene, points_along_rays).min() > -CELL_SIZE_METERS


def test_benchmark_rooms_match_checksum():
    """Scores are comparable only while these rooms do not change."""
    checksum = hashlib.sha256()
    for room_index in range(20):
        room = BenchmarkRoom("rooms", room_index)
        checksum.update(repr(room.light).encode())
        for texture, faces in room.build_visual_meshes():
            vertices = np.vstack([np.hstack(face) for face in faces])
            checksum.update(texture.tobytes())
            checksum.update((vertices.round(4) + 0).tobytes())  # Adding 0 turns -0.0 into 0.0.
    assert checksum.hexdigest()[:16] == "675999f671bfaf13"


@pytest.mark.parametrize("world", ["arenas", "varied", "dev-rooms"])
def test_start_clearance_follows_robot_radius(world):
    rng = np.random.default_rng(0)
    for scene in build_scenes(world, 3, 3, 0.2, rng, robot_radius=0.6):
        positions = np.array([scene.sample_start_pose(rng)[:2] for _ in range(30)])
        assert compute_exact_distances(scene, positions).min() > 0.68


@pytest.mark.parametrize("world", ["arenas", "dev-rooms"])
def test_robot_larger_than_scene_is_rejected(world):
    rng = np.random.default_rng(0)
    [scene] = build_scenes(world, 1, 1, 0.2, rng, robot_radius=3)
    with pytest.raises(SettingsError, match=r"needs 3\.10 m around its axle"):
        scene.sample_start_pose(rng)
