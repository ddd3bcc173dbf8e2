"""Assembly of scenes and rovers into one SDF world."""

import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend.protocol import (
    ABSENT_PEDESTRIAN_POSE,
    FLUSH_REPLY_TOPIC,
    FLUSH_REQUEST_TOPIC,
)
from rover_dqn.envs.gazebo.robot import CameraPerturbation, Robot
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, split_floor, write_mesh, write_tiles
from rover_dqn.envs.gazebo.scenes.pedestrian_mesh import OUTFITS, build_pedestrian_meshes
from rover_dqn.envs.gazebo.scenes.scene import Light, Scene

FAR_CLIP_METERS = 9.0
SCENE_MARGIN_METERS = 0.4
_LAMP_ATTENUATION = {"range": 7, "constant": 0.3, "quadratic": 0.15, "linear": 0}


@dataclass
class WorldBuilder:
    """One server's world: a grid of `scenes`, and a rover for each of `camera_perturbations`.

    `period` and `physics_step` are in seconds. `scene_origins` holds each scene's center, and
    `half_extent` bounds all scenes, in meters from the world's origin.
    """

    scenes: list[Scene]
    robot: Robot
    camera_perturbations: list[CameraPerturbation]
    image_size: tuple[int, int]
    period: float
    physics_step: float
    gui_enabled: bool
    pedestrian_count: int = 0  # For each rover.

    def __post_init__(self) -> None:
        self.rover_names = [f"rover_{index}" for index in range(len(self.camera_perturbations))]
        self.pedestrian_names = tuple(
            f"{name}_pedestrian_{index}"
            for name in self.rover_names
            for index in range(self.pedestrian_count)
        )
        floor_half_extent = max(scene.floor.half_size.max() for scene in self.scenes)
        self._scene_half_extent = floor_half_extent + SCENE_MARGIN_METERS
        # Scenes beyond the far clip plane take no time to render. In the GUI they are adjacent.
        spacing = 2 * self._scene_half_extent + (0 if self.gui_enabled else 1.25 * FAR_CLIP_METERS)
        column_count = math.ceil(math.sqrt(len(self.scenes)))
        cells = np.stack(np.divmod(np.arange(len(self.scenes)), column_count), axis=1)
        self.scene_origins = spacing * (cells - cells.max(axis=0) / 2)
        self.half_extent = abs(self.scene_origins).max() + self._scene_half_extent

    def write_files(self, output_directory: Path, engine: str) -> Path:
        """Create `output_directory` with the world and its meshes, and return the world's path."""
        output_directory.mkdir()
        document = sdf.read_document(sdf.WORLDS_DIRECTORY / "arena.sdf")
        world = sdf.find_element(document, "world")
        sdf.remove_children(world, "model", "plugin[@name='gz::sim::systems::UserCommands']")
        if not self.gui_enabled:
            sdf.remove_children(world, "plugin[@name='gz::sim::systems::SceneBroadcaster']")
        sdf.set_text(world, "gz:policies/include_server_config_plugins", "false")
        sdf.set_text(world, "physics/max_step_size", self.physics_step)
        sdf.set_text(world, "physics/real_time_factor", 0)
        sdf.find_element(world, "plugin/render_engine").text = engine
        light = self.scenes[0].light
        if light and (engine == "ogre2" or self.scenes[0].is_lit_in_ogre1):
            self._add_lighting(world, light)
        # Ogre 1 spends time on shadows without rendering any.
        if not (has_shadows := bool(light) and engine == "ogre2"):
            sdf.set_text(world, "scene/shadows", "false")
            sdf.set_text(world, "light/cast_shadows", "false")

        world.append(_build_flush_plugin())
        world.append(self._build_scene_model(output_directory, has_shadows))
        self._add_rovers(world, output_directory)
        self._add_pedestrians(world, output_directory)
        world_path = output_directory / "world.sdf"
        ElementTree(document).write(world_path)
        return world_path

    def _add_lighting(self, world: Element, light: Light) -> None:
        sdf.set_text(world, "scene/ambient", *light.ambient, 1)
        sdf.set_text(
            world, "scene/background", *self.scenes[0].background_color or light.ambient, 1
        )
        sdf.set_text(world, "light/diffuse", *light.sun, 1)
        sdf.set_text(world, "light/direction", *light.direction)
        if not light.lamp:
            return
        for scene, origin in zip(self.scenes, self.scene_origins, strict=True):
            for *position, height in scene.lamp_positions:
                lamp = SubElement(world, "light", name=f"lamp_{len(world)}", type="point")
                sdf.set_text(lamp, "pose", *(origin + position), height, 0, 0, 0)
                sdf.set_text(lamp, "diffuse", *light.lamp, 1)
                sdf.set_text(lamp, "specular", 0, 0, 0, 1)
                sdf.set_text(lamp, "visualize", "false")
                for name, value in _LAMP_ATTENUATION.items():
                    sdf.set_text(lamp, f"attenuation/{name}", value)

    def _build_scene_model(self, output_directory: Path, has_shadows: bool) -> Element:
        """Write each scene's meshes, and return one static model that holds all of them."""
        model = Element("model", name="scenes")
        sdf.set_text(model, "static", "true")
        link = SubElement(model, "link", name="scenes")
        sdf.set_text(SubElement(link, "collision", name="ground"), "geometry/plane/normal", 0, 0, 1)
        elements: dict[int, list[Element]] = {}  # Copies of a scene share their files.
        for index, (scene, origin) in enumerate(zip(self.scenes, self.scene_origins, strict=True)):
            if id(scene) not in elements:
                elements[id(scene)] = _write_scene(scene, output_directory, index, has_shadows)
            for element in deepcopy(elements[id(scene)]):
                element.attrib["name"] += f"_{index}"
                sdf.set_text(element, "pose", *origin, 0, 0, 0, 0)
                link.append(element)
        return model

    def _add_rovers(self, world: Element, output_directory: Path) -> None:
        mesh_path = None
        if meshes := self.robot.get_visual_meshes(self.gui_enabled):
            mesh_path = output_directory / "robot.obj"
            write_mesh(meshes, mesh_path)
        rovers = zip(self.rover_names, self.scene_origins, self.camera_perturbations, strict=False)
        for name, origin, perturbation in rovers:
            model = self.robot.build_model(
                name, self.image_size, self.period, self.gui_enabled, perturbation, mesh_path
            )
            # Until its first episode, the rover is outside a scene, clear of every obstacle.
            sdf.set_text(model, "pose", *(origin + self._scene_half_extent), 0, 0, 0, math.pi)
            world.append(model)

    def _add_pedestrians(self, world: Element, output_directory: Path) -> None:
        for index, name in enumerate(self.pedestrian_names):
            outfit_index = index % self.pedestrian_count % len(OUTFITS)
            mesh_path = output_directory / f"pedestrian_{outfit_index}.obj"
            if not mesh_path.exists():
                write_mesh(build_pedestrian_meshes(outfit_index), mesh_path)
            model = SubElement(world, "model", name=name)
            sdf.set_text(model, "static", "true")
            sdf.set_text(model, "pose", *ABSENT_PEDESTRIAN_POSE)
            visual = SubElement(SubElement(model, "link", name="body"), "visual", name="body")
            sdf.set_text(visual, "geometry/mesh/uri", mesh_path.name)


def _write_scene(
    scene: Scene, output_directory: Path, index: int, has_shadows: bool
) -> list[Element]:
    """Write the meshes of `scene`, and return its visual and collision elements."""
    floor_path, visual_path, collision_path = (
        output_directory / f"{name}_{index}.obj" for name in ("floor", "visual", "collision")
    )
    meshes = scene.build_visual_meshes()
    # A floor shades nothing, and drawing it into the shadow maps is slow without a GPU.
    floor_meshes, meshes = split_floor(meshes) if has_shadows else ([], meshes)
    write_mesh([TexturedMesh(None, scene.build_collision_faces())], collision_path)
    elements = [_build_mesh_element("visual", path) for path in write_tiles(meshes, visual_path)]
    if floor_meshes:
        write_mesh(floor_meshes, floor_path)
        elements.append(_build_mesh_element("visual", floor_path))
        sdf.set_text(elements[-1], "cast_shadows", "false")
    return [*elements, _build_mesh_element("collision", collision_path)]


def _build_mesh_element(tag: str, path: Path) -> Element:
    element = Element(tag, name=path.stem)
    sdf.set_text(element, "geometry/mesh/uri", path.name)
    return element


def _build_flush_plugin() -> Element:
    plugin = Element(
        "plugin",
        filename="gz-sim-triggered-publisher-system",
        name="gz::sim::systems::TriggeredPublisher",
    )
    SubElement(plugin, "input", type="gz.msgs.Empty", topic=FLUSH_REQUEST_TOPIC)
    SubElement(plugin, "output", type="gz.msgs.Empty", topic=FLUSH_REPLY_TOPIC)
    return plugin
