"""Constructs of published worlds: Gazebo Classic's elements, materials, meshes and locations."""

import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from rover_dqn.envs.gazebo.importers import world
from rover_dqn.envs.gazebo.importers.resources import ResourceResolver
from rover_dqn.envs.gazebo.importers.triangles import simplify_triangles
from rover_dqn.envs.gazebo.importers.world import ImportedWorld
from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray, write_mesh, write_tiles
from rover_dqn.errors import SettingsError
from tests.support.model_files import build_box_model, build_model, build_wall_models, write_world
from tests.support.paths import WORLD_CASES

ROOM = "<include><uri>model://ground_plane</uri></include>" + build_wall_models(3)
MISSING_MESH = "<mesh><uri>model://absent/mesh.dae</uri></mesh>"


def import_world(path):
    return ImportedWorld(path, vertical_clearance=0.26)


@pytest.fixture
def import_room(tmp_path):
    return lambda content: import_world(write_world(tmp_path / "room.world", ROOM + content))


def get_distances(scene, *points):
    return scene.distance_field.get_distances(np.array(points, float) - scene.origin[:2])


def get_mean_colors(scene):
    textures = [mesh.texture for mesh in scene.build_visual_meshes() if mesh.texture]
    return [np.asarray(texture).mean(axis=(0, 1)) for texture in textures]


def write_model(directory, content):
    directory.mkdir(parents=True)
    (directory / "model.sdf").write_text(f"<sdf version='1.6'>{content}</sdf>")


@pytest.mark.parametrize(
    "name",
    [
        *(f"mesh_textures/{name}.world" for name in ("control", "parent", "uri", "bare")),
        "script_texture/room.world",
    ],
)
def test_texture_is_imported(name):
    scene = import_world(WORLD_CASES / name)
    assert (scene.texture_count, scene.warnings) == (1, [])
    assert any(red > 150 and max(others) < 60 for red, *others in get_mean_colors(scene))


@pytest.mark.parametrize(
    ("name", "points", "expected_distances"),
    [
        ("saved_state.world", [(0.5, 0), (-1.5, 0)], [0.5, 1.45]),
        ("population.world", [(1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)], [0.75] * 4 + [1.06]),
        ("bad_inertia.world", [(0, 0)], [0.5]),
        ("reserved_name.world", [(2, 0)], [0.95]),
        ("twin_names.world", [(0, 0), (0, 1)], [0.85, 0.85]),
        ("ignore_block.world", [(2, 0)], [0.95]),
        ("cone.world", [(0, 0)], [0.7]),
        ("missing_decoration/room.world", [(2, 0)], [0.95]),
    ],
)
def test_obstacles_are_where_gazebo_classic_puts_them(name, points, expected_distances):
    scene = import_world(WORLD_CASES / name)
    np.testing.assert_allclose(get_distances(scene, *points), expected_distances, atol=0.04)
    assert scene.warnings == []


def test_submesh_is_selected_and_centered(import_room):
    path = WORLD_CASES / "two.obj"
    boxes = trimesh.load_scene(path, split_objects=True).geometry
    centers = [boxes[name].bounds.mean(axis=0)[:2] for name in "AB"]
    distances = get_distances(import_world(WORLD_CASES / "submesh.world"), *centers)
    assert distances[0] < 0.28  # Half the width of the box.
    assert distances[1] > 0.5

    mesh = f"<mesh><uri>{path}</uri><submesh><name>B</name><center>1</center></submesh></mesh>"
    distances = get_distances(import_room(build_model("box", mesh)), (0, 0), *centers)
    assert distances[0] < 0.28  # Half the width of the box.
    assert distances[1:].min() > 0.5
    with pytest.raises(SettingsError, match=r"no submesh 'C'.*A, B"):
        import_room(build_model("box", mesh.replace(">B<", ">C<")))


def test_state_moves_links_scales_shapes_and_deletes_models(import_room, tmp_path):
    write_model(tmp_path / "crate", build_box_model("crate", 0, 0, 0, "0.2 0.2 0.2"))
    scene = import_room(
        f"""<model name='shelf'><include><uri>model://crate</uri></include></model>
        {build_box_model("deleted", -1, -1, 0, "1 1 1")}
        <state world_name='test'><deletions><name>deleted</name></deletions>
          <model name='shelf'><pose>0 0 0 0 0 0</pose><scale>5 1 1</scale>
            <link name='crate::link'><pose>1 1 0.1 0 0 0</pose></link></model></state>"""
    )
    np.testing.assert_allclose(get_distances(scene, (0, 1), (-1, -1)), [0.5, 1.95], atol=0.04)


def test_populations_fill_their_regions(import_room):
    def import_population(distribution, region):
        return import_room(
            f"""<population name='posts'>{build_box_model("post", 0, 0, 0, "0.1 0.1 1")}{region}
            <pose>1 0 0 0 0 0</pose><model_count>2</model_count>
            <distribution><type>{distribution}</type></distribution></population>"""
        )

    scene = import_population("linear-y", "<box><size>1 2 0.01</size></box>")
    assert get_distances(scene, (1, -1), (1, 0), (1, 1)) == pytest.approx(
        [0.05, 0.05, 0.95], abs=0.04
    )
    cylinder = "<cylinder><radius>0.3</radius><length>0.01</length></cylinder>"
    for distribution in ("random", "uniform"):
        scene = import_population(distribution, cylinder)
        assert get_distances(scene, (1, 0)) < 0.3
        assert scene.warnings == ["Populations with random positions use one fixed sample: posts."]
    with pytest.raises(SettingsError, match=r"population 'posts'.*linear-x"):
        import_population("linear-x", cylinder)


def test_polyline_is_extruded_with_its_hole(import_room):
    polylines = "".join(
        "<polyline><height>0.2</height>"
        + "".join(
            f"<point>{x * size} {y * size}</point>"
            for x, y in [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
        )
        + "</polyline>"
        for size in (1, 0.5)
    )
    scene = import_room(build_model("frame", polylines))
    assert get_distances(scene, (0, 0), (0.75, 0), (1.5, 0)) == pytest.approx(
        [0.5, 0, 0.5], abs=0.04
    )


def test_stairwell_is_an_obstacle_and_actor_is_named():
    scene = import_world(WORLD_CASES / "stairwell.sdf")
    assert np.hypot(*(abs(scene.start_positions) - 1).clip(0).T).min() > 0.39
    vertices = np.concatenate([face.positions for face in scene.build_collision_faces()])
    assert abs(vertices[:, :2]).max(axis=1).min() == pytest.approx(1, abs=0.06)
    actor_warning, drop_warning = scene.warnings
    assert "walker" in actor_warning
    assert "floor ends or drops" in drop_warning


@pytest.mark.parametrize(
    ("filename", "expected"), [("classic.world", (1, 0.5)), ("room.sdf", (0.5, 1))]
)
def test_actor_trajectories_are_concatenated_in_the_frame_of_their_gazebo(
    tmp_path, filename, expected
):
    def build_trajectory(*rows):
        template = "<waypoint><time>{}</time><pose>{} {} 1 0 0 0</pose></waypoint>"
        return f"<trajectory>{''.join(template.format(*row) for row in rows)}</trajectory>"

    script = build_trajectory((2, 1, 0), (0, 0, 0)) + build_trajectory((0, 1, 0), (2, 1, 1))
    actor = (
        f'<actor name="a"><pose degrees="true">1 0 0 0 0 90</pose><script>{script}</script></actor>'
    )
    scene = import_world(write_world(tmp_path / filename, ROOM + actor))
    assert scene.actor_trajectories[0].compute_pose(7)[:2] == pytest.approx(expected)
    with pytest.raises(SettingsError, match=r"actor 'a' .* invalid pose or waypoint"):
        import_world(write_world(tmp_path / filename, ROOM + actor.replace(">2<", ">nan<")))


def test_omissions_are_named_in_warnings(import_room):
    albedo = "<material><pbr><metal><albedo_map>absent.png</albedo_map></metal></pbr></material>"
    crate = build_box_model("crate", 0, 0, 0, "1 1 1").replace("<static>true</static>", "")
    scene = import_room(
        f"""<light name='bulb' type='point'/><plugin name='wind' filename='libwind.so'/>
        <plugin name='gz::sim::systems::Physics' filename='gz-sim-physics-system'/>
        {crate.replace("</visual>", f"{albedo}</visual>")}
        <model name='lamp'><static>1</static><link name='link'>
          <visual name='shade'><geometry>{MISSING_MESH}</geometry></visual></link></model>"""
    )
    names = ["bulb", "libwind.so", "crate", "absent/mesh.dae", "absent.png"]
    assert all(name in warning for name, warning in zip(names, scene.warnings, strict=True))


def test_obstacle_without_its_visual_is_rejected(import_room):
    visual = f"<visual name='missing'><geometry>{MISSING_MESH}</geometry></visual></link>"
    with pytest.raises(SettingsError, match=r"absent/mesh\.dae, which is missing"):
        import_room(build_box_model("crate", 0, 0, 0, "1 1 1").replace("</link>", visual))


def test_errors_name_included_file_and_every_missing_model(import_room, tmp_path):
    write_model(tmp_path / "good", build_box_model("good", 0, 0, 0, "1 1 1"))
    link = "<link name='link'><pose relative_to='nowhere'/></link>"
    write_model(tmp_path / "bad", f"<model name='bad'>{link}</model>")
    path = tmp_path / "bad/model.sdf"
    path.write_text(path.read_text().replace("1.6", "1.8"))
    include = "<include><uri>model://{}</uri></include>".format
    with pytest.raises(SettingsError, match=r"(?s)read \S*/bad/model\.sdf.*nowhere"):
        import_room(include("good") + include("bad"))
    with pytest.raises(SettingsError, match=r"model://chair.*Also missing: model://table"):
        import_room(include("chair") + include("good") + include("table"))


def test_dense_meshes_are_simplified(import_room, tmp_path, monkeypatch):
    monkeypatch.setattr(world, "VISUAL_TRIANGLE_BUDGET", 3000)
    trimesh.creation.icosphere(5, radius=0.5).export(tmp_path / "ball.stl")
    scene = import_room(build_model("ball", "<mesh><uri>ball.stl</uri></mesh>"))
    positions = scene.build_visual_meshes()[0].faces.positions
    assert 2000 < len(positions) <= 3000
    radii = np.linalg.norm(positions, axis=2)
    np.testing.assert_allclose(radii[radii < 1], 0.5, atol=0.005)
    assert "simplified" in scene.warnings[0]


def test_simplification_keeps_panes():
    ball = trimesh.creation.icosphere(3, radius=0.1).triangles
    pane = np.array([[(1, 0, 0), (2, 0, 0), (2, 0, 1)], [(1, 0, 0), (2, 0, 1), (1, 0, 1)]])
    triangles = TriangleArray.from_positions(np.concatenate([ball, pane]))
    simplified = simplify_triangles(triangles, max_count=200).positions
    assert len(simplified) < 210
    assert all((simplified == triangle).all(axis=(1, 2)).any() for triangle in pane)


def test_tiles_hold_each_triangle_once_in_compact_areas(import_room, tmp_path):
    trimesh.creation.icosphere(4, radius=0.3).export(tmp_path / "ball.stl")
    mesh = "<mesh><uri>ball.stl</uri></mesh>"
    scene = import_room(
        build_model("east", mesh, (2, 0, 0)) + build_model("west", mesh, (-2, 0, 0))
    )
    write_mesh(scene.build_visual_meshes(), tmp_path / "whole.obj")
    paths = write_tiles(scene.build_visual_meshes(), tmp_path / "tiled.obj")
    whole, *tiles = (trimesh.load_mesh(path) for path in [tmp_path / "whole.obj", *paths])
    assert sum(tile.area for tile in tiles) == pytest.approx(whole.area)
    assert [tile.extents[0] < 1.5 for tile in tiles] == [False, True, True]


def test_transparency_reaches_written_material(import_room, tmp_path):
    pane = build_box_model("pane", 0, 0, 0, "1 1 1")
    scene = import_room(pane.replace("</visual>", "<transparency>0.6</transparency></visual>"))
    write_mesh(scene.build_visual_meshes(), tmp_path / "scene.obj")
    assert (tmp_path / "scene.mtl").read_text().count("\nd 0.400\n") == 1


def test_obj_texture_is_found_in_materials_directory(import_room, tmp_path):
    for name in ("meshes", "materials/textures"):
        (tmp_path / name).mkdir(parents=True)
    Image.new("RGB", (8, 8), (0, 200, 0)).save(tmp_path / "materials/textures/leaf 1.png")
    (tmp_path / "meshes/leaf.mtl").write_text("newmtl leaf\nKd 1 0.5 1\nmap_Kd C:\\a\\Leaf 1.png\n")
    obj = "mtllib leaf.mtl\nusemtl leaf\nv 0 0 0\nv 1 0 0\nv 0 0 1\nvt 0 0\nf 1/1 2/1 3/1\n"
    (tmp_path / "meshes/leaf.obj").write_text(obj)
    scene = import_room(build_model("leaf", "<mesh><uri>meshes/leaf.obj</uri></mesh>"))
    np.testing.assert_allclose(get_mean_colors(scene)[0], (0, 100, 0), atol=1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_xacro_world_is_read_in_any_encoding(encoding, tmp_path):
    crate = build_box_model("crâte", "${1 + 1}", 0, 0, "1 1 1")
    text = write_world(tmp_path / "room.sdf.xacro", ROOM + crate).read_text()
    (tmp_path / "room.sdf.xacro").write_text(text + "\r\n", encoding)
    distances = get_distances(import_world(tmp_path / "room.sdf.xacro"), (1, 0))
    assert distances == pytest.approx([0.5], abs=0.04)


@pytest.mark.parametrize("directory_name", ["office chair", "office%20chair"])
@pytest.mark.parametrize("url_name", ["Office Chair", "Office%20Chair"])
def test_fuel_model_with_space_is_found(directory_name, url_name, tmp_path, monkeypatch):
    monkeypatch.setenv("GZ_FUEL_CACHE_PATH", str(tmp_path))
    directory = tmp_path / "fuel.invalid/owner/models" / directory_name / "2"
    directory.mkdir(parents=True)
    uri = f"https://fuel.invalid/1.0/Owner/models/{url_name}"
    assert ResourceResolver(tmp_path / "room.sdf").resolve_uri(uri) == directory


@pytest.mark.parametrize("scheme", ["package", "model"])
def test_package_resolves_from_checkout_and_workspace(scheme, tmp_path, monkeypatch):
    source = tmp_path / "src/repository/assets-main"
    source.mkdir(parents=True)
    (source / "package.xml").write_text("<package><name>house_assets</name></package>")
    (source / "wall.stl").touch()
    world_path, uri = tmp_path / "src/worlds/room.sdf", f"{scheme}://house_assets/wall.stl"
    assert ResourceResolver(world_path).resolve_uri(uri) == source / "wall.stl"
    installed = shutil.copytree(source, tmp_path / "install/share/house_assets")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    assert ResourceResolver(world_path).resolve_uri(uri) == installed / "wall.stl"
