"""Furniture models and photographed textures, from Sweet Home 3D furniture libraries."""

import io
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import trimesh
from PIL import Image

from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se3 import build_transform
from rover_dqn.pretraining.surfaces import Material, Surface, transform_surfaces

MAX_MODEL_BYTES = 1_200_000
TEXTURE_SIZE = (256, 256)
_PROPERTY_PATTERN = re.compile(r"^(\w+)#(\d+)=(.*?)\s*$", re.MULTILINE)
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


class Model(NamedTuple):
    """Surfaces that stand on z = 0, centered on the z axis. `size` is in meters."""

    surfaces: list[Surface]
    size: np.ndarray


class Catalog(NamedTuple):
    models: list[Model]
    textures: list[np.ndarray]


def load_catalog(path: Path) -> Catalog:
    try:
        with ZipFile(path) as archive:
            models = list(_load_models(archive))
    except (OSError, BadZipFile, KeyError) as error:
        raise SettingsError(
            f"Cannot read the furniture library {path}: {error}. Install the default one with "
            "`sudo apt install sweethome3d-furniture`, or give a .sh3f file with --furniture."
        ) from None
    textures = [surface.material.texture for model in models for surface in model.surfaces]
    unique_textures = {texture.tobytes(): texture for texture in textures if texture is not None}
    return Catalog(models, list(unique_textures.values()))


def _load_models(archive: ZipFile) -> Iterator[Model]:
    entries: dict[str, dict[str, str]] = {}
    text = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
    for key, index, value in _PROPERTY_PATTERN.findall(text):
        entries.setdefault(index, {})[key] = value
    for entry in entries.values():
        path = PurePosixPath(entry["model"].lstrip("/"))
        if path.suffix != ".obj" or archive.getinfo(str(path)).file_size > MAX_MODEL_BYTES:
            continue
        files = {
            name.removeprefix(f"{path.parent}/"): archive.read(name)
            for name in archive.namelist()
            if name.startswith(f"{path.parent}/")
        }
        scene = trimesh.load_scene(
            io.BytesIO(files[path.name]), "obj", resolver=files, process=False
        )
        rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float)
        size = np.array([entry["width"], entry["depth"], entry["height"]], float) / 100
        surfaces = [
            _convert_mesh(mesh)
            for mesh in scene.geometry.values()
            if isinstance(mesh, trimesh.Trimesh)
        ]
        transform = np.eye(4)
        transform[:3, :3] = _Y_UP_TO_Z_UP @ rotation.reshape(3, 3)
        yield _fit_to_size(transform_surfaces(surfaces, transform), size)


def _convert_mesh(mesh: trimesh.Trimesh) -> Surface:
    source, uv = getattr(mesh.visual, "material", None), getattr(mesh.visual, "uv", None)
    image: Image.Image | None = getattr(source, "image", None)
    if image and uv is not None and min(image.size) > 8:
        material = Material(texture=np.asarray(image.convert("RGB").resize(TEXTURE_SIZE)))
        return Surface(TriangleArray.from_positions(mesh.triangles, uv=uv[mesh.faces]), material)
    color = source.main_color[:3] / 255 if source else np.full(3, 0.6)
    return Surface.from_triangles(mesh.triangles, Material(color))


def _fit_to_size(surfaces: list[Surface], size: np.ndarray) -> Model:
    vertices = np.concatenate([surface.triangles.positions for surface in surfaces]).reshape(-1, 3)
    scale = size / np.ptp(vertices, axis=0)
    translation = -vertices.min(axis=0) * scale - size * (0.5, 0.5, 0)
    transform = build_transform(translation) @ np.diag([*scale, 1])
    return Model(transform_surfaces(surfaces, transform), size)
