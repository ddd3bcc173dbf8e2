"""Dead reckoning of obstacles and of the path history."""

import numpy as np
import pytest
import torch

from rover_dqn.learning.processors.obstacle_memory import ObstacleMemory

DRIVE = {
    "period": 0.2,
    "camera": {"horizontal_fov": np.radians(100), "height": 0.22, "pitch": 0.26},
}


def compute_final_features(scans, velocities):
    """Return the features after `scans` of inverse ranges, with a velocity between each two."""
    memory, commands = ObstacleMemory(24, DRIVE), torch.zeros(1, 4, 2)
    state = torch.zeros(1, memory.state_size)
    for scan, velocity in zip(scans, [(0, 0), *velocities], strict=True):
        commands = torch.cat([torch.tensor([[velocity]]), commands[:, :-1]], dim=1).float()
        features, state = memory(torch.tensor(scan[None]).float(), commands, state)
    return features[0].numpy()


def test_obstacle_is_tracked_after_leaving_field_of_view():
    scans = np.zeros((10, 24))
    scans[0, 11] = 0.3 / 0.8  # 0.8 m ahead, slightly to the left.
    # After 0.4 m forward and a quarter turn to the left, the obstacle is 0.4 m to the right.
    velocities = [(0.5, 0)] * 4 + [(0, np.pi / 2 / 0.8)] * 4 + [(0, 0)]
    features = compute_final_features(scans, velocities)
    sectors = np.concatenate([features[8:20], features[44:56]])
    assert 180 - 15 * (sectors.argmax() + 0.5) == pytest.approx(-90, abs=15)
    assert 0.2 / sectors.max() == pytest.approx(0.4, abs=0.05)
    assert np.sort(sectors)[-2] < 0.1


def test_visitation_ahead_is_high_only_after_turning_back():
    straight, half_turn = [(0.5, 0)] * 20, [(0, np.pi / 2)] * 10 + [(0, 0)]
    front_probes = [6, 7, 56, 57]
    assert compute_final_features(np.zeros((21, 24)), straight)[front_probes].max() < 0.01
    features = compute_final_features(np.zeros((32, 24)), straight + half_turn)
    assert features[front_probes].min() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_features_are_reversed_for_mirrored_trajectory(seed):
    rng = np.random.default_rng(seed)
    scans, velocities = rng.random((31, 24)) ** 3, rng.uniform((0, -1.5), (0.5, 1.5), (30, 2))
    features = compute_final_features(scans, velocities.tolist())
    mirrored = compute_final_features(scans[:, ::-1].copy(), (velocities * (1, -1)).tolist())
    np.testing.assert_allclose(mirrored[::-1], features, atol=1e-4)
