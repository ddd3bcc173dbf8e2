import io
from zipfile import ZipFile

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from rover_dqn.errors import RoverError
from rover_dqn.perception.canonical_view import HALF_SIZE, CanonicalView
from rover_dqn.perception.range_estimator import SHIPPED_ESTIMATOR, RangeEstimator
from rover_dqn.pretraining.catalog import load_catalog
from rover_dqn.pretraining.command import train_estimator
from rover_dqn.pretraining.export import join_models, split_model
from rover_dqn.pretraining.options import EstimatorTrainingOptions
from rover_dqn.pretraining.samples import sample_robot
from rover_dqn.pretraining.shards import render_rooms
from tests.support.paths import ROOT

WEDGE_OBJ = """mtllib wedge.mtl
usemtl wood
v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nvt 0 0\nvt 1 0\nvt 0 1
f 1/1 2/2 3/3\nf 1/1 3/2 4/3\nf 2/1 4/2 3/3
"""


@pytest.fixture
def library(tmp_path):
    texture = io.BytesIO()
    Image.new("RGB", (16, 16), (200, 100, 0)).save(texture, "png")
    with ZipFile(tmp_path / "library.sh3f", "w") as archive:
        properties = "model#1=/wedge/wedge.obj\nwidth#1=50\ndepth#1=60\nheight#1=70\n"
        archive.writestr("PluginFurnitureCatalog.properties", properties)
        archive.writestr("wedge/wedge.obj", WEDGE_OBJ)
        archive.writestr("wedge/wedge.mtl", "newmtl wood\nmap_Kd wood.png\n")
        archive.writestr("wedge/wood.png", texture.getvalue())
    return tmp_path / "library.sh3f"


def test_catalog_models_have_their_stated_size_and_furnish_seeded_rooms(library):
    catalog = load_catalog(library)
    [surface] = catalog.models[0].surfaces
    assert surface.triangles.positions.min(axis=(0, 1)) == pytest.approx((-0.25, -0.3, 0))
    assert surface.triangles.positions.max(axis=(0, 1)) == pytest.approx((0.25, 0.3, 0.7))
    assert catalog.textures[0][0, 0].tolist() == [200, 100, 0]
    first, second = (next(render_rooms(catalog, np.random.default_rng(3))) for _ in range(2))
    assert first.image.std() > 5
    assert np.array_equal(first.image, second.image)


def test_a_missing_library_names_its_package(tmp_path):
    with pytest.raises(RoverError, match="apt install sweethome3d-furniture"):
        load_catalog(tmp_path / "missing.sh3f")


def test_splitting_and_joining_an_estimator_keeps_its_scans(tmp_path):
    (tmp_path / "copy.onnx").write_bytes(join_models(*split_model(onnx.load(SHIPPED_ESTIMATOR))))
    rng = np.random.default_rng(0)
    view = CanonicalView(*sample_robot(rng), HALF_SIZE)
    frame = rng.integers(256, size=(view.camera.height, view.camera.width, 3), dtype=np.uint8)
    expected, actual = (
        RangeEstimator(path).estimate_scan(frame, view)
        for path in (SHIPPED_ESTIMATOR, tmp_path / "copy.onnx")
    )
    np.testing.assert_allclose(actual.ranges, expected.ranges, rtol=1e-4)


def test_fine_tuning_on_a_world_writes_a_new_estimator_and_never_overwrites_it(tmp_path):
    options = EstimatorTrainingOptions(
        out=tmp_path, init="shipped", world=ROOT / "worlds/arena.sdf", frames=2, updates=2
    )
    path = train_estimator(options)
    RangeEstimator(path)
    before, after = (split_model(onnx.load(source))[1] for source in (SHIPPED_ESTIMATOR, path))
    change = torch.dist(before.cell_output.weight, after.cell_output.weight)
    assert 0 < change < 0.1 * before.cell_output.weight.norm()
    with pytest.raises(RoverError, match="exists"):
        train_estimator(options)
