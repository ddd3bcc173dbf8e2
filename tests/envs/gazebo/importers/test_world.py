"""Scenes imported from a user's world file."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
import trimesh

from rover_dqn.envs.gazebo.importers.world import ImportedWorld
from rover_dqn.errors import SettingsError
from tests.support.model_files import build_box_model, build_model, build_wall_models, write_world

VERTICAL_CLEARANCE = 0.26


@pytest.fixture
def world_path(tmp_path):
    return tmp_path / "my é.world"


def test_world_imports_nested_models_and_meshes(world_path, tmp_path):
    """The file is in Gazebo Classic's style, with its floor 0.2 m up and far from the origin."""
    model_directory = tmp_path / "models/post"
    model_directory.mkdir(parents=True)
    trimesh.creation.box((400, 400, 1000)).export(model_directory / "post.stl")
    mesh = "<mesh><uri>model://post/post.stl</uri><scale>0.001 0.001 0.001</scale></mesh>"
    post = build_model("post", mesh)
    (model_directory / "model.sdf").write_text(f"<sdf version='1.6'>{post}</sdf>")
    model_config = "<model><sdf version='1.6'>model.sdf</sdf></model>"
    (model_directory / "model.config").write_text(model_config)
    content = f"""
        <include><uri>model://sun</uri></include><include><uri>model://ground_plane</uri></include>
        <plugin name='absent' filename='libgazebo_ros_absent.so'/>
        <model name='house'><pose>20 -7 0.2 0 0 {np.pi / 2}</pose>
          {build_wall_models(2)}
          {build_box_model("slab", 0, 0, -0.1, "4 4 0.2")}
          {build_box_model("beam", -1, 0, 0.6, "0.2 4 0.2")}
          <include><uri>model://post</uri><pose>1 0 0.5 0 0 0</pose></include>
        </model>"""
    scene = ImportedWorld(write_world(world_path, content), VERTICAL_CLEARANCE)
    distances = scene.distance_field.get_distances(np.array([[0, 0.5], [0, -1], [1.5, -1.5]]))
    np.testing.assert_allclose(distances, [0.3, 0.95, 0.45], atol=0.03)
    assert abs(scene.start_positions).max() < 1.56
    assert np.ptp(scene.start_positions, axis=0).min() > 2.9


def test_start_positions_are_outside_solids_in_open_world(world_path):
    content = (
        build_box_model("first_post", -4, -4, 0.5, "0.2 0.2 1")
        + build_box_model("second_post", 4, 4, 0.5, "0.2 0.2 1")
        + build_box_model("shed", 0, 0, 1, "5 5 2")
    )
    positions = ImportedWorld(write_world(world_path, content), VERTICAL_CLEARANCE).start_positions
    assert np.hypot(*(abs(positions) - 2.5).clip(0).T).min() > 0.4
    assert abs(positions).max() < 4.11


def test_start_positions_surround_row_of_obstacles(world_path):
    content = "".join(build_box_model(f"box_{x}", x, 0, 0.5, "1 1 1") for x in (-1.5, 0, 1.5))
    scene = ImportedWorld(write_world(world_path, content), VERTICAL_CLEARANCE)
    assert scene.distance_field.get_distances(scene.start_positions).min() > 0.4
    assert "not enclosed" in scene.warnings[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_wall_models(0.4), "my é.world has no free space"),
        (build_box_model("block", 0, 0, 0.5, "6 6 1"), "no free space"),
        ("", "has no obstacles"),
        (build_wall_models(60), "span 120.1 m.*over 100 m wide"),
        (build_model("mesh", "<mesh><uri>model://a/b.dae</uri></mesh>"), "a/b.dae, which is"),
        ("<include><uri>model://chair</uri></include>", "model://chair.*GZ_SIM_RESOURCE_PATH"),
        ("<include><uri>https://fuel.invalid/1.0/A/models/B</uri></include>", "gz fuel download"),
        ("<model", "Gazebo cannot read"),
    ],
    ids=lambda value: value[:12],
)
def test_invalid_world_is_rejected_with_reason(content, message, world_path):
    with pytest.raises(SettingsError, match=message):
        ImportedWorld(write_world(world_path, content), VERTICAL_CLEARANCE)


def test_cyclic_include_is_rejected(world_path, tmp_path):
    include = "<include><uri>model://loop.sdf</uri></include>"
    model = f"<sdf version='1.8'><model name='loop'><link name='link'/>{include}</model></sdf>"
    (tmp_path / "loop.sdf").write_text(model)
    with pytest.raises(SettingsError, match="include itself"):
        ImportedWorld(write_world(world_path, include), VERTICAL_CLEARANCE)


def test_rovers_collide_with_curbs_overhangs_and_drops_but_not_each_other(world_path):
    curbs = [build_box_model(f"curb_{x}", x, 0, 0.02, "0.1 3 0.04") for x in (-1, 1)]
    shelf = build_box_model("shelf", 0, -1, 0.2, "3 0.1 0.04")
    floor = build_box_model("floor", 0, -0.525, -0.1, "4 2.95 0.2")  # It ends at y = 0.95.
    write_world(world_path, build_wall_models(2) + "".join(curbs) + shelf + floor)
    with closing(gymnasium.make_vec("rover_dqn/Rover-v0", 8, world=world_path, servers=1)) as env:
        env.reset(seed=0)
        collision_count = 0
        for _ in range(60):
            _, _, terminated, _, info = env.step(np.zeros(8, int))
            collision_count += terminated.sum()
            assert (info["clearance"][terminated] < 0.04).all()
            assert abs(info["pose"][:, :2]).max() < 0.9
        assert collision_count > 20

        world_path.unlink()  # The environment keeps its import.
        assert abs(env.reset(seed=1)[1]["pose"][:, :2]).max() < 0.9
