import numpy as np
import pytest

from rover_dqn.envs.gazebo.pedestrians import Crowd, Trajectory, cast_rays, compute_gaps
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.arena import Arena


@pytest.mark.parametrize("seed", [0, 2])
def test_pedestrians_keep_walking_among_obstacles_and_stop_short_of_the_robot(seed):
    rng = np.random.default_rng(seed)
    arena = Arena(rng)
    footprint = arena.sample_start_pose(rng)[:2] + Robot().footprint
    crowd = Crowd(6, arena.distance_field.get_distances, arena.floor.half_size, footprint, rng)
    positions = [crowd.poses[:, :2].copy()]
    for _ in range(300):
        crowd.step(footprint, 0.2)
        positions.append(crowd.poses[:, :2].copy())
    speeds = np.linalg.norm(np.diff(positions, axis=0), axis=2) / 0.2
    assert speeds.max() == pytest.approx(0.8) == np.median(speeds)
    assert compute_gaps(positions[0], footprint).min() >= 1
    assert 0.4 <= compute_gaps(np.concatenate(positions), footprint).min() < 0.6
    assert arena.compute_signed_distances(np.concatenate(positions)).min() > 0.25


def test_ray_ranges_match_sampled_rays():
    rng = np.random.default_rng(0)
    positions, directions = rng.uniform(0.5, 2, (4, 2)), rng.uniform(-0.5, 2, (200, 2))
    directions /= abs(directions).max(axis=1, keepdims=True)
    ranges = np.arange(0, 3, 0.002)
    points = ranges[:, None, None, None] * directions[:, None]
    hit_mask = (np.linalg.norm(points - positions, axis=3) <= 0.25).any(axis=2)
    expected = np.where(hit_mask.any(axis=0), ranges[hit_mask.argmax(axis=0)], np.inf)
    assert 20 < np.isfinite(expected).sum() < 180
    np.testing.assert_allclose(
        cast_rays(positions + 7, np.full(2, 7), directions), expected, atol=0.003
    )


@pytest.mark.parametrize(
    ("time", "is_looping", "expected"),
    [
        (1, True, (0, 1, np.pi / 2)),
        (3, True, (0, 2, np.pi / 2)),
        (11, True, (1, 2, 0)),
        (11, False, (2, 2, 0)),
    ],
)
def test_trajectory_interpolates_pauses_and_loops(time, is_looping, expected):
    positions = np.array([(0, 0), (0, 2), (0, 2), (2, 2)])
    trajectory = Trajectory(np.array([0, 2, 4, 6]), positions, is_looping)
    assert trajectory.compute_pose(time) == pytest.approx(expected)
