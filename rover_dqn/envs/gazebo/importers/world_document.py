"""A world file, with the poses and scales of the <state> that Gazebo Classic saved in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.importers.actors import extract_actors
from rover_dqn.envs.gazebo.importers.document import (
    Document,
    PosedElement,
    get_children,
    resolve_pose,
)
from rover_dqn.envs.gazebo.importers.resources import ResourceResolver
from rover_dqn.envs.gazebo.importers.world_xml import WorldPreprocessor, format_names, read_xml
from rover_dqn.errors import SettingsError


class Link(NamedTuple):
    """The elements of one link, with their transforms to the world's frame."""

    visuals: list[PosedElement]
    collisions: list[PosedElement]


class WorldDocument(Document):
    """`temporary_directory` receives generated files, and must exist until meshes are loaded."""

    def __init__(self, path: Path, temporary_directory: Path) -> None:
        root = read_xml(path)
        if (world := root.find("world")) is None:
            raise SettingsError(f"{path} has no <world>. Pass a world file, not a model file.")
        # By scoped name. The transforms are to the world's frame.
        self._saved_transforms: dict[str, np.ndarray] = {}
        self._saved_scales: dict[str, np.ndarray] = {}
        for state in world.findall("state")[:1]:
            try:
                self._read_state(state, scope="")
            except ValueError as error:
                raise SettingsError(
                    f"The <state> in {path} has an invalid pose or scale: {error}. Remove it."
                ) from None
            world.extend(state.findall("insertions/model"))
            deleted_names = {name.text for name in state.findall("deletions/name")}
            world[:] = [child for child in world if child.get("name", "") not in deleted_names]
        actors = extract_actors(world, path)
        self.actor_trajectories = [trajectory for _, trajectory in actors]
        preprocessor = WorldPreprocessor(ResourceResolver(path), temporary_directory)
        super().__init__(path, preprocessor.reduce_world(root, path), preprocessor.source_paths)
        self.warnings += preprocessor.warnings
        if actors:
            self.add_warning(
                "Actors are drawn as pedestrians, who walk straight between their waypoints: "
                f"{format_names([name for name, _ in actors])}."
            )
        self.world = self.root.world_by_index(0)
        if names := [
            model.name() for model in get_children(self.world, "model") if _is_movable(model)
        ]:
            self.add_warning(
                f"Movable models are fixed at their initial poses: {format_names(names)}."
            )

    def iterate_links(self) -> Iterator[Link]:
        for model in get_children(self.world, "model"):
            yield from self._iterate_model_links(model, np.eye(4), np.eye(4), scope="")

    def _iterate_model_links(
        self, model: Any, parent_transform: np.ndarray, scale: np.ndarray, scope: str
    ) -> Iterator[Link]:
        scope = _join_scope(scope, model.name())
        transform = self._saved_transforms.get(scope, parent_transform @ resolve_pose(model))
        # Gazebo Classic scales each shape in its own frame, and not the poses.
        scale = self._saved_scales.get(scope, scale)
        for link in get_children(model, "link"):
            link_transform = self._saved_transforms.get(
                _join_scope(scope, link.name()), transform @ resolve_pose(link)
            )
            visuals, collisions = (
                [(element, link_transform @ resolve_pose(element) @ scale) for element in elements]
                for elements in (get_children(link, "visual"), get_children(link, "collision"))
            )
            yield Link(visuals, collisions)
        for nested_model in get_children(model, "model"):
            yield from self._iterate_model_links(nested_model, transform, scale, scope)

    def _read_state(self, parent: Element, scope: str) -> None:
        for child in [*parent.findall("model"), *parent.findall("link")]:
            name = _join_scope(scope, child.get("name", ""))
            if child.findtext("pose", "").strip():
                x, y, z, roll, pitch, yaw = np.asarray_chkfinite(sdf.parse_floats(child, "pose"))
                self._saved_transforms[name] = transform = np.eye(4)
                transform[:3, :3] = Rotation.from_euler("xyz", (roll, pitch, yaw)).as_matrix()
                transform[:3, 3] = x, y, z
            if child.findtext("scale", "").strip():
                x, y, z = np.asarray_chkfinite(sdf.parse_floats(child, "scale"))
                self._saved_scales[name] = np.diag([x, y, z, 1])
            self._read_state(child, name)


def _is_movable(model: Any) -> bool:
    nested_models = get_children(model, "model")
    return not model.static() and (model.link_count() > 0 or any(map(_is_movable, nested_models)))


def _join_scope(scope: str, name: str) -> str:
    return f"{scope}/{name.replace('::', '/')}"
