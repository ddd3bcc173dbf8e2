"""The textures that a world's files name, found without the importer's mesh and material code."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from rover_dqn.envs.gazebo.importers.document import sdformat
from rover_dqn.envs.gazebo.importers.materials import SCRIPT_URI_SEPARATOR
from rover_dqn.envs.gazebo.importers.world_document import WorldDocument
from rover_dqn.errors import RoverError

# The mean difference, in levels of 255, between an image and its tinted and resized copy.
MAX_IMAGE_DIFFERENCE = 3


@cache
def list_mesh_textures(path):
    """Return the names of the diffuse textures of the materials that a mesh's faces use."""
    if path.suffix.lower() == ".obj":
        text = path.read_text(errors="replace")
        used_names = set(re.findall(r"(?m)^usemtl\s+(.*\S)", text))
        libraries = [path.parent / name for name in re.findall(r"(?m)^mtllib\s+(.*\S)", text)]
        definitions = "".join(library.read_text() for library in libraries if library.exists())
        pairs = re.findall(r"newmtl\s+(.*\S)(?:(?!newmtl)[\s\S])*?map_Kd\s+(.*\S)", definitions)
        return [texture for name, texture in pairs if name in used_names]
    if path.suffix.lower() != ".dae":
        return []
    root, names = ElementTree.parse(path).getroot(), []
    elements = {element.get("id"): element for element in root.iterfind("./*/*[@id]")}
    symbols = {primitive.get("material") for primitive in root.iterfind(".//{*}mesh/*")}
    for binding in root.iterfind(".//{*}instance_material"):
        material = elements[binding.get("target")[1:]]
        effect = elements[material.find("{*}instance_effect").get("url")[1:]]
        texture = effect.find(".//{*}diffuse/{*}texture")
        if texture is not None and binding.get("symbol") in symbols:
            name = texture.get("texture")
            for tag in ("source", "init_from"):
                name = effect.findtext(f".//{{*}}newparam[@sid='{name}']//{{*}}{tag}", name)
            names.append(elements[name].findtext("{*}init_from"))
    return names


def iterate_textures(document, visual):
    """Yield the name of each texture of `visual`, and the file that names it."""
    material, shape = visual.material(), visual.geometry().mesh_shape()
    if not material:
        if shape:
            path = document.resolver.resolve_uri(shape.uri(), str(document.get_source_path(shape)))
            yield from ((name, path) for name in list_mesh_textures(path))
        return
    referrer_path, pbr = document.get_source_path(material), material.pbr_material()
    if (workflow := pbr and pbr.workflow(sdformat.PbrWorkflowType.METAL)) and workflow.albedo_map():
        yield workflow.albedo_map(), referrer_path
    elif name := material.script_name():
        uri = material.script_uri().split(SCRIPT_URI_SEPARATOR)[0]
        path = document.resolver.resolve_uri(uri, str(referrer_path))
        pattern = rf"material\s+{re.escape(name)}\s(?:(?!\nmaterial)[\s\S])*?\stexture\s+(\S+)"
        for script_path in path.glob("*.material") if path.is_dir() else [path]:
            yield from (
                (match, script_path) for match in re.findall(pattern, script_path.read_text())
            )


def find_image(document, name, referrer_path):
    """Return the nearest file called `name` around `referrer_path`, or None."""
    with suppress(RoverError):
        return document.resolver.resolve_uri(name, str(referrer_path)).resolve()
    filename = PureWindowsPath(name.strip()).name
    directories = referrer_path.parents[:4]
    return next((path for parent in directories for path in parent.rglob(filename)), None)


def compute_thumbnail(image):
    return np.asarray(image.convert("RGB").resize((16, 16), Image.Resampling.BOX), float)


def find_absent_textures(path, scene, temporary_directory):
    """Return how many existing image files the world uses, and the names that `scene` lacks."""
    document, image_paths = WorldDocument(path, temporary_directory), set()
    for link in document.iterate_links():
        for visual, _ in link.visuals:
            with suppress(RoverError):  # Gazebo cannot show a missing file either.
                textures = iterate_textures(document, visual)
                image_paths |= {find_image(document, *texture) for texture in textures}
    image_paths.discard(None)
    meshes = scene.build_visual_meshes()
    imported = np.array([compute_thumbnail(mesh.texture) for mesh in meshes if mesh.texture])
    absent_names = []
    for image_path in sorted(image_paths):
        expected = compute_thumbnail(Image.open(image_path))
        tints = imported.mean(axis=(1, 2), keepdims=True) / expected.mean(axis=(0, 1)).clip(1)
        # Dividing by the tint keeps a dark texture from matching every image.
        differences = abs(imported / tints.clip(0.05, 1) - expected).mean(axis=(1, 2, 3))
        if differences.min() > MAX_IMAGE_DIFFERENCE:
            absent_names.append(Path(image_path).name)
    return len(image_paths), absent_names
