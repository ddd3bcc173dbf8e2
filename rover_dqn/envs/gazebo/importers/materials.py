"""Colors and textures: those of SDF materials, of Ogre material scripts, and image files."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from PIL import Image, ImageColor

from rover_dqn.envs.gazebo.importers.document import Document, convert_color, sdformat
from rover_dqn.utils.ros_packages import MissingResourceError, read_path_variables

MAX_TEXTURE_SIZE = (512, 512)
SCRIPT_URI_SEPARATOR = "|"  # Joins several <uri> elements of one <script>.
Color = tuple[float, float, float]  # RGB in [0, 1].
WHITE, GRAY = (1.0, 1.0, 1.0), (0.7, 0.7, 0.7)


class Texture:
    """An image file, or an image that a mesh file embeds. It is decoded only if it is visible."""

    def __init__(self, name: str, source: Path | Image.Image) -> None:
        self.name, self._source = name, source

    def decode_image(self) -> Image.Image:
        """Return the image in RGB, within MAX_TEXTURE_SIZE."""
        image = Image.open(self._source) if isinstance(self._source, Path) else self._source
        image.draft("RGB", MAX_TEXTURE_SIZE)
        image = image.convert("RGB")
        factors = [
            -(-size // limit) for size, limit in zip(image.size, MAX_TEXTURE_SIZE, strict=True)
        ]
        return image.reduce((factors[0], factors[1]))


class Appearance(NamedTuple):
    color: Color = WHITE  # It multiplies the texture.
    texture: Texture | None = None
    opacity: float = 1.0
    is_double_sided: bool = False


class MaterialLoader:
    """Finds the textures and scripts of one document, and warns of those that are missing."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._get_texture = cache(lambda path: Texture(str(path), path))
        self.find_file = cache(self._find_file)
        self._read_script_materials = cache(_read_script_materials)

    def load_appearance(self, material: Any) -> Appearance:
        """Return the appearance of an sdformat Material."""
        color, texture = convert_color(material.diffuse()), None
        if not any(color):
            color = max(convert_color(material.ambient()), convert_color(material.emissive()))
        referrer_path = self._document.get_source_path(material)
        pbr = material.pbr_material()
        workflow = pbr and pbr.workflow(sdformat.PbrWorkflowType.METAL)
        if workflow and workflow.albedo_map():
            texture = self.find_texture(workflow.albedo_map(), referrer_path)
            color = color if any(color) else WHITE
        elif material.script_name():
            return self._load_script_appearance(material, color, referrer_path)
        return Appearance(color, texture, is_double_sided=material.double_sided())

    def find_texture(self, uri: str, referrer_path: Path, *directories: Path) -> Texture | None:
        path = self.find_file(uri, referrer_path, *directories)
        return self._get_texture(path) if path else None

    def _find_file(self, uri: str, referrer_path: Path, *directories: Path) -> Path | None:
        """Return the path of a texture or a material library, or warn and return None.

        Like Gazebo, this also searches the model's materials/textures directory.
        """
        filename = PureWindowsPath(uri.strip()).name
        fallbacks = [
            f"{directory}/{name}"
            for name in dict.fromkeys([uri.strip(), filename])
            for directory in (*directories, ".", "../materials/textures", "../textures")
        ]
        exact_paths = filter(Path.is_file, (referrer_path.parent / path for path in fallbacks))
        if path := next(exact_paths, None):
            return path.resolve()
        for candidate in (uri, *fallbacks):
            with suppress(MissingResourceError):
                path = self._document.resolver.resolve_uri(candidate, str(referrer_path))
                if path.is_file():
                    return path.resolve()
        self._document.add_warning(
            f"{referrer_path} references {uri.strip()}, which is missing, so a plain color is used."
        )
        return None

    def _load_script_appearance(self, material: Any, color: Color, referrer: Path) -> Appearance:
        """Return the appearance that a script defines. Its default color is `color`."""
        name, paths = material.script_name().strip(), []
        for uri in material.script_uri().split(SCRIPT_URI_SEPARATOR):
            with suppress(MissingResourceError):
                paths.append(self._document.resolver.resolve_uri(uri, str(referrer)))
        script_paths = [
            script_path
            for path in paths
            for script_path in (sorted(path.glob("*.material")) if path.is_dir() else [path])
        ]
        for script_path in [*script_paths, *_iterate_standard_script_paths()]:
            if (body := self._read_script_materials(script_path).get(name)) is None:
                continue
            texture = None
            if match := re.search(r'(?m)^\s*texture\s+(?:"(.+?)"|(\S+))', body):
                directories = filter(Path.is_dir, paths)
                texture = self.find_texture(match[1] or match[2], script_path, *directories)
            diffuse, ambient = (_parse_script_color(body, key) for key in ("diffuse", "ambient"))
            if texture:
                return Appearance(diffuse or WHITE, texture)
            return Appearance(color if any(color) else diffuse or ambient or GRAY)
        if not any(color):
            color_name = name.rpartition("/")[2].lower().removeprefix("flat")
            rgb = ImageColor.getrgb(color_name if color_name in ImageColor.colormap else "darkgray")
            color = rgb[0] / 255, rgb[1] / 255, rgb[2] / 255
        self._document.add_warning(
            f"No script defines the material {name}, so a plain color is used."
        )
        return Appearance(color)


def _iterate_standard_script_paths() -> Iterator[Path]:
    """Yield Gazebo Classic's gazebo.material, which has textures, and then Gazebo's copy."""
    for directory in [*read_path_variables("GAZEBO_RESOURCE_PATH"), Path("/usr/share/gazebo-11")]:
        yield from directory.glob("media/materials/scripts/gazebo.material")
    default_directories = [Path(prefix, "share/gz") for prefix in (sys.prefix, "/usr")]
    for directory in [*read_path_variables("GZ_CONFIG_PATH"), *default_directories]:
        yield from directory.glob("gz-sim*/media/gazebo.material")


def _read_script_materials(path: Path) -> dict[str, str]:
    """Return the text of each material in an Ogre script by name, followed by its parent's text."""
    text = re.sub(r"//.*", "", path.read_text("utf-8-sig", errors="replace"))
    _, *fields = re.split(r'(?m)^\s*material\s+"?([^\s"{]+)"?(?:\s*:\s*([^\s{]+))?', text)
    bodies: dict[str, str] = {}
    for name, parent_name, body in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        bodies[name] = re.sub("[{}]", "\n", body) + bodies.get(parent_name, "")
    return bodies


def _parse_script_color(body: str, keyword: str) -> Color | None:
    match = re.search(rf"(?m)^\s*{keyword}" + r"[ \t]+(\d*\.?\d+)\.?" * 3, body)
    return (float(match[1]), float(match[2]), float(match[3])) if match else None
