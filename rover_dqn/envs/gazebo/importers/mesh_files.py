"""Reading of mesh files as named parts with their materials."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import collada
import numpy as np
import trimesh

from rover_dqn.envs.gazebo.importers.document import Document
from rover_dqn.envs.gazebo.importers.materials import WHITE, Appearance, MaterialLoader, Texture
from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray
from rover_dqn.errors import SettingsError

# The cosine of the angle between a vertex's normal and its face's, below which an edge is sharp.
MIN_SMOOTH_NORMAL_COSINE = 0.85
_UNUSED_COLLADA_PATTERN = re.compile(
    rb"<(extra|library_(?:animations|cameras|lights)|instance_(?:camera|light)|ambient|emission"
    rb"|reflective|shininess|specular)(?:\s[^>]*?)?(?:/>|>.*?</\1>)",
    re.DOTALL,
)


class MeshPart(NamedTuple):
    name: str  # What a <submesh> selects.
    triangles: TriangleArray
    appearance: Appearance


class MeshReader:
    def __init__(self, document: Document, materials: MaterialLoader) -> None:
        self._document, self._materials = document, materials

    def read_parts(self, path: Path) -> list[MeshPart]:
        read = self._read_collada if path.suffix.lower() == ".dae" else self._read_with_trimesh
        try:
            parts = [part for part in read(path) if len(part.triangles)]
            if not parts:
                raise ValueError("it has no triangles")
            if not all(np.isfinite(part.triangles.positions).all() for part in parts):
                raise ValueError("it has vertices that are not finite")
        except Exception as error:  # The reader of each format raises its own exception types.
            raise SettingsError(f"Cannot read the mesh {path}: {error}. Export it again.") from None
        return parts

    def _read_with_trimesh(self, path: Path) -> Iterator[MeshPart]:
        resolver = _MaterialResolver(path, self._materials)
        scene = trimesh.load_scene(
            path, resolver=resolver, process=False, split_objects=True, split_groups=True
        )
        textures: dict[int, Texture] = {}
        for node_name in scene.graph.nodes_geometry:
            transform, geometry_name = scene.graph[node_name]
            if not isinstance(mesh := scene.geometry[geometry_name], trimesh.Trimesh):
                continue
            material = getattr(mesh.visual, "material", None)
            appearance = _convert_trimesh_material(material, textures, path)
            name = node_name.removesuffix(f"_{getattr(material, 'name', '')}")
            yield MeshPart(name, convert_trimesh(mesh).apply_transform(transform), appearance)

    def _read_collada(self, path: Path) -> Iterator[MeshPart]:
        """Use pycollada directly: trimesh discards node names, and hides errors and textures."""
        # pycollada discards a whole node for an error in what the import does not use.
        data = _UNUSED_COLLADA_PATTERN.sub(b"", path.read_bytes())
        file = collada.Collada(io.BytesIO(data), ignore=[collada.DaeError])
        for error in file.errors:
            self._document.add_warning(f"Part of the mesh {path} is left out: {error}")
        scale = np.diag([*[file.assetInfo.unitmeter or 1.0] * 3, 1])
        for node in file.scene.nodes:
            yield from self._read_collada_node(node, scale, "", path)

    def _read_collada_node(
        self, node: Any, transform: np.ndarray, name: str, path: Path
    ) -> Iterator[MeshPart]:
        if isinstance(node, collada.scene.Node):
            name = getattr(node, "node", node).xmlnode.get("name", name)
            for child in node.children:
                yield from self._read_collada_node(child, transform @ node.matrix, name, path)
            return
        if isinstance(node, collada.scene.ControllerNode):
            geometry = node.controller.geometry
            transform = transform @ node.controller.bind_shape_matrix
        elif isinstance(node, collada.scene.GeometryNode):
            geometry = node.geometry
        else:
            return
        effects = {binding.symbol: binding.target.effect for binding in node.materials}
        for primitive in geometry.primitives:
            if len(primitive) and not isinstance(primitive, collada.lineset.LineSet):
                triangles = _convert_collada_primitive(primitive).apply_transform(transform)
                effect = effects.get(primitive.material)
                yield MeshPart(name, triangles, self._convert_collada_effect(effect, path))

    def _convert_collada_effect(self, effect: Any, path: Path) -> Appearance:
        if effect is None:
            return Appearance()
        if isinstance(effect.transparent, collada.material.Map):
            self._document.add_warning(f"The transparency texture of {path} is left out.")
        opacity = _compute_collada_opacity(effect)
        if isinstance(effect.diffuse, collada.material.Map):
            texture = self._materials.find_texture(effect.diffuse.sampler.surface.image.path, path)
            return Appearance(WHITE, texture, opacity)
        return Appearance((effect.diffuse or WHITE)[:3], None, opacity)


class _MaterialResolver(trimesh.resolvers.FilePathResolver):
    """Gives trimesh the files that a mesh references, wherever Gazebo would find them."""

    def __init__(self, mesh_path: Path, materials: MaterialLoader) -> None:
        super().__init__(str(mesh_path))
        self._mesh_path, self._materials = mesh_path, materials

    def get(self, name: str) -> bytes:
        name = re.sub(r"^(-\w+( +(-?[\d.]+|on|off))+ +)+", "", name)  # An MTL map's options.
        if not (path := self._materials.find_file(name, self._mesh_path)):
            raise FileNotFoundError(name)
        return path.read_bytes()


def convert_trimesh(mesh: trimesh.Trimesh) -> TriangleArray:
    normals, face_normals = mesh.vertex_normals[mesh.faces], mesh.face_normals[:, None]
    smooth_mask = (normals * face_normals).sum(axis=2, keepdims=True) > MIN_SMOOTH_NORMAL_COSINE
    uv = getattr(mesh.visual, "uv", None)
    return TriangleArray.from_positions(
        mesh.triangles,
        np.where(smooth_mask, normals, face_normals),
        None if uv is None else uv[mesh.faces],
    )


def _convert_trimesh_material(
    material: Any, textures: dict[int, Texture], path: Path
) -> Appearance:
    """Convert a glTF or an OBJ material. `textures` caches the file's images by their id."""
    texture = None
    if image := getattr(material, "baseColorTexture", None) or getattr(material, "image", None):
        name = image.info.get("file_path", f"embedded in {path}")
        texture = textures.setdefault(id(image), Texture(name, image))
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        factor = material.baseColorFactor
        red, green, blue, alpha = np.ones(4) if factor is None else factor / 255
        opacity = alpha if material.alphaMode == "BLEND" else 1
        return Appearance((red, green, blue), texture, opacity, bool(material.doubleSided))
    properties = getattr(material, "kwargs", {})
    red, green, blue = np.resize(properties.get("kd", WHITE), 3)
    color = WHITE if texture and not red + green + blue else (red, green, blue)
    return Appearance(color, texture, float(properties.get("d", [1])[-1]))


def _convert_collada_primitive(primitive: Any) -> TriangleArray:
    if isinstance(primitive, collada.polylist.Polylist):
        primitive = primitive.triangleset()
    return TriangleArray.from_positions(
        primitive.vertex[primitive.vertex_index],
        None if primitive.normal is None else primitive.normal[primitive.normal_index],
        primitive.texcoordset[0][primitive.texcoord_indexset[0]] if primitive.texcoordset else None,
    )


def _compute_collada_opacity(effect: Any) -> float:
    """Return the opacity, which Gazebo applies only if the file states the opaque mode."""
    element = effect.xmlnode.find(".//{*}transparent[@opaque]")
    if element is None or not isinstance(effect.transparent, tuple):
        return 1.0
    channels, _, opaque_value = element.get("opaque").partition("_")
    color = effect.transparent
    level = color[3] if channels == "A" else float(np.dot(color[:3], (0.2127, 0.7152, 0.0721)))
    level *= effect.transparency if isinstance(effect.transparency, float) else 1
    return level if opaque_value == "ONE" else 1 - level
