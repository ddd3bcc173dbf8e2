from itertools import islice

import numpy as np
import pytest
import trimesh

from rover_dqn.perception.canonical_view import FULL_SIZE, HALF_SIZE, CanonicalView
from rover_dqn.pretraining.dataset import Dataset
from rover_dqn.pretraining.renderer import Renderer
from rover_dqn.pretraining.samples import render_samples, sample_robot
from rover_dqn.pretraining.shapes import build_box
from rover_dqn.pretraining.shards import add_features, stack_samples, write_shard
from rover_dqn.pretraining.surfaces import Material, Surface

FLOOR = Surface.from_triangles(build_box((99, 99, 1), (0, 0, -0.5)), Material())


def render_from_origin(surfaces, seed):
    rng = np.random.default_rng(seed)
    return render_samples(Renderer(surfaces), np.zeros(2), FULL_SIZE, rng)


def test_labels_give_the_range_of_a_surrounding_wall():
    wall = trimesh.creation.annulus(1.5, 1.6, 6, sections=90).triangles
    surfaces = [FLOOR, Surface.from_triangles(wall, Material(np.full(3, 0.5)))]
    for sample in islice(render_from_origin(surfaces, 0), 6):
        inverse_ranges = sample.obstacle_inverse_ranges.max(axis=0)
        assert 1 / inverse_ranges[inverse_ranges > 0] == pytest.approx(1.5, abs=0.01)
        assert inverse_ranges.any() == (sample.raised_fractions > 0.5).any()


def test_open_floor_and_a_ring_above_every_robot_are_free():
    ring = trimesh.creation.annulus(1.5, 1.6, 0.1).triangles + np.array([0, 0, 2.1])
    surfaces = [FLOOR, Surface.from_triangles(ring, Material())]
    for sample in islice(render_from_origin(surfaces, 1), 6):
        assert sample.obstacle_inverse_ranges.max() < 0.01


def test_half_size_batches_have_the_geometry_of_a_half_size_view(tmp_path):
    class MeanBackbone:
        def run(self, _, inputs):
            return [inputs["image"].mean(axis=(1, 2))]

    shard = stack_samples(render_from_origin([FLOOR], 2), 1)
    write_shard(add_features(shard, MeanBackbone()), tmp_path / "shard")
    batch = Dataset([tmp_path / "shard"]).sample_batch(8, True, np.random.default_rng(0))
    (rng := np.random.default_rng(2)).random()  # The draw that precedes the robot's.
    expected = CanonicalView(*sample_robot(rng), HALF_SIZE).geometry_channels
    errors = [
        abs(batch["geometry"] - side).mean(axis=(1, 2, 3))
        for side in (expected, expected[..., ::-1])
    ]
    assert np.min(errors, axis=0).max() < 0.01
    assert batch["image"].shape == (8, *HALF_SIZE[::-1], 3)
