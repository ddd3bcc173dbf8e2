"""Reduction of a world's XML, and of each file that it includes, to what a static import uses.

libsdformat rejects much that Gazebo Classic accepts, such as invalid inertias and duplicate names.
It is given copies of the files in which only geometry, materials, poses and lights remain.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from rover_dqn.core.robot_file import RobotFile
from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.importers.document import check_file_size
from rover_dqn.envs.gazebo.importers.materials import SCRIPT_URI_SEPARATOR
from rover_dqn.envs.gazebo.importers.polylines import extrude_polylines
from rover_dqn.envs.gazebo.importers.population import expand_populations
from rover_dqn.envs.gazebo.importers.resources import ResourceResolver
from rover_dqn.errors import SettingsError
from rover_dqn.utils.ros_packages import MissingResourceError

MAX_MODEL_COUNT = 5000
MAX_NESTING_DEPTH = 50
MAX_LISTED_NAMES = 25

_RETAINED_CHILDREN = {
    "sdf": {"world", "model", "light"},
    "world": {"model", "include", "frame", "joint", "light", "scene"},
    "scene": {"ambient"},
    "light": {"pose", "diffuse", "direction"},
    "include": {"uri", "name", "pose", "static", "placement_frame", "experimental:params"},
    "model": {"pose", "static", "model", "include", "frame", "joint", "link"},
    "link": {"pose", "visual", "collision"},
    "collision": {"pose", "geometry"},
    "visual": {"pose", "geometry", "material", "transparency"},
    "material": {"ambient", "diffuse", "emissive", "double_sided", "script", "pbr"},
}
_NAMED_TAGS = {"world", "model", "light", "frame", "joint", "link", "visual", "collision"}
# The warning for each removed element that Gazebo would render or run.
_OMISSION_WARNINGS = {
    "actor": "Actors that are included, or that no waypoints move, are left out",
    "light": "Point lights, spotlights and the lights of models are left out",
    "particle_emitter": "Particle emitters are left out",
    "plugin": "Plugins are not run",
    "projector": "Projectors are left out",
    "road": "Roads are left out",
    "sky": "The sky is a plain color",
}
# Systems that every Gazebo world lists, and that neither move nor draw anything.
_STANDARD_SYSTEM_PATTERN = re.compile(
    r"-(physics|user-commands|scene-broadcaster|sensors|contact|imu|navsat)-system|^__default__$"
)


class WorldPreprocessor:
    """Writes the reduced copies to `output_directory`.

    `source_paths` maps the path of each copy to that of its original, innermost file first.
    """

    def __init__(self, resolver: ResourceResolver, output_directory: Path) -> None:
        self._resolver, self._output_directory = resolver, output_directory
        self.source_paths: dict[str, Path] = {}
        self._includes: dict[Path, tuple[Path, Element, int]] = {}
        self._include_stack: list[Path] = []
        self._missing_uris: dict[str, MissingResourceError] = {}
        self._names_by_warning: defaultdict[str, list[str]] = defaultdict(list)
        self._model_count = 0

    @property
    def warnings(self) -> list[str]:
        items = self._names_by_warning.items()
        return [f"{warning}: {format_names(names)}." for warning, names in items]

    def reduce_world(self, root: Element, path: Path) -> str:
        """Reduce `root`, the content of the file `path`, in place, and return its XML."""
        world, *other_worlds = root.findall("world")
        for other_world in other_worlds:
            self._add_warning("Worlds after the first are left out", other_world.get("name", ""))
            root.remove(other_world)
        for name in expand_populations(world, path, MAX_MODEL_COUNT):
            self._add_warning("Populations with random positions use one fixed sample", name)
        self._reduce_file(root, path)
        if self._missing_uris:
            first_uri, *other_uris = self._missing_uris
            others = f" Also missing: {format_names(other_uris)}." if other_uris else ""
            raise MissingResourceError(f"{self._missing_uris[first_uri]}{others}")
        return ElementTree.tostring(root, encoding="unicode")

    def _reduce_file(self, root: Element, path: Path) -> None:
        attributes = ("relative_to", "attached_to", "placement_frame", "canonical_link", "frame")
        references = {element.get(name, "") for element in root.iter() for name in attributes}
        references |= {element.text or "" for element in root.iter("placement_frame")}
        self._reduce_element(root, path, references)

    def _reduce_element(self, parent: Element, path: Path, references: set[str]) -> None:
        """Reduce `parent`. `references` holds the names of the frames that poses depend on."""
        if parent.tag == "geometry" and parent.find("polyline") is not None:
            self._replace_polylines(parent, path)
        if parent.tag not in _RETAINED_CHILDREN:
            return
        for child in list(parent):
            if not self._is_retained(parent, child, references):
                self._report_omission(parent, child)
                parent.remove(child)
            elif child.tag == "include" and not self._redirect_include(child, path):
                parent.remove(child)
            else:
                self._reduce_element(child, path, references)
        _make_names_valid(parent, references)
        if parent.tag == "model":
            self._count_models(1, path)
            if not any(child.tag in ("link", "model", "include") for child in parent):
                sdf.set_text(parent, "static", "true")  # Only a static model may have no link.
        elif parent.tag == "material" and parent.find("script") is not None:
            # libsdformat keeps only a script's first URI, and requires one.
            uris = [(uri.text or "").strip() for uri in parent.findall("script/uri")]
            sdf.set_text(parent, "script/uri", SCRIPT_URI_SEPARATOR.join(uris) or "__default__")
            if not parent.findtext("script/name", "").strip():
                sdf.remove_children(parent, "script")

    def _replace_polylines(self, geometry: Element, path: Path) -> None:
        mesh_path = self._output_directory / f"polyline_{id(geometry)}.stl"
        try:
            extrude_polylines(geometry).export(mesh_path)
        except (ValueError, LookupError, TypeError):
            raise SettingsError(
                f"{path} has an invalid <polyline>. Give it a <height>, and at least three <point> "
                "elements of two numbers each."
            ) from None
        geometry.clear()
        sdf.set_text(geometry, "mesh/uri", mesh_path)

    def _is_retained(self, parent: Element, child: Element, references: set[str]) -> bool:
        if child.tag not in _RETAINED_CHILDREN[parent.tag]:
            return False
        if child.tag == "light":
            return child.get("type") == "directional"
        return child.tag != "joint" or child.get("name") in references

    def _report_omission(self, parent: Element, child: Element) -> None:
        name = child.get("filename") or _get_name(child) or _get_name(parent) or f"<{child.tag}>"
        if child.tag in _OMISSION_WARNINGS and not _STANDARD_SYSTEM_PATTERN.search(name):
            self._add_warning(_OMISSION_WARNINGS[child.tag], name)

    def _add_warning(self, warning: str, name: str) -> None:
        self._names_by_warning[warning].append(name)

    def _count_models(self, count: int, path: Path) -> None:
        self._model_count += count
        if self._model_count > MAX_MODEL_COUNT:
            raise SettingsError(
                f"The world has over {MAX_MODEL_COUNT:,} models, counting those of {path}. "
                "Remove some, or merge them into meshes."
            )

    def _redirect_include(self, include: Element, referrer_path: Path) -> bool:
        """Point `include` at its file's reduced copy. Return False if that copy is empty."""
        uri = include.findtext("uri", "").strip()
        try:
            path = _find_model_file(self._resolver.resolve_uri(uri, str(referrer_path)))
        except MissingResourceError as error:
            self._missing_uris.setdefault(uri, error)
            return False
        if path in self._includes:
            self._count_models(self._includes[path][2], referrer_path)
        else:
            self._write_copy(path)
        copy_path, root, _ = self._includes[path]
        if len(root):
            sdf.set_text(include, "uri", copy_path)
            name = include.findtext("name", "").strip() or _get_name(root[0])
            sdf.set_text(include, "name", name)
        return len(root) > 0

    def _write_copy(self, path: Path) -> None:
        if path in self._include_stack or len(self._include_stack) > MAX_NESTING_DEPTH:
            raise SettingsError(
                f"{path} is included recursively. Check that the model does not include itself."
            )
        root, previous_model_count = read_xml(path), self._model_count
        self._include_stack.append(path)
        self._reduce_file(root, path)
        self._include_stack.pop()
        copy_path = self._output_directory / f"{len(self._includes)}.sdf"
        ElementTree.ElementTree(root).write(copy_path, encoding="utf-8")
        self._includes[path] = copy_path, root, self._model_count - previous_model_count
        self.source_paths[str(copy_path)] = path


def read_xml(path: Path) -> Element:
    """Parse the file `path`, with xacro expanded, as leniently as Gazebo's XML parser does."""
    check_file_size(path)
    text = RobotFile(path).text
    # Comments may contain "--", and declarations may be anywhere. Line numbers are preserved.
    text = re.sub(
        r"(?s)<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)", lambda match: "\n" * match[0].count("\n"), text
    )
    # Unlike ElementTree's parser, this accepts namespace prefixes that are not declared.
    parser, builder = expat.ParserCreate(), ElementTree.TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(re.sub(r"&(?!(amp|lt|gt|quot|apos|#\w+);)", "&amp;", text), True)
    except expat.ExpatError as error:
        raise SettingsError(f"Gazebo cannot read {path}: {error}. Correct its XML.") from None
    return builder.close()


def format_names(names: list[str]) -> str:
    """Return the first MAX_LISTED_NAMES distinct `names`, and the count of the others."""
    names = list(dict.fromkeys(names))
    other_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {other_count} more" if other_count > 0 else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix


def _get_name(element: Element) -> str:
    return element.findtext("name", "") if element.tag == "include" else element.get("name", "")


def _make_names_valid(parent: Element, references: set[str]) -> None:
    """Rename the children of `parent` whose names are empty, reserved, scoped or duplicates."""
    name_counts = Counter(["", "world"])
    for child in parent:
        if child.tag not in _NAMED_TAGS | {"include"}:
            continue
        name = _get_name(child)
        if name not in references:
            name = name.replace("::", "/")
        name_counts[name] += 1
        if name_counts[name] > 1 or re.fullmatch("__.*__", name):
            name = f"{name} ({name_counts[name]})"
        if child.tag == "include":
            sdf.set_text(child, "name", name)
        else:
            child.set("name", name)


def _find_model_file(path: Path) -> Path:
    """Return `path`, or for a model's directory the newest SDF file that its manifest lists."""
    if not path.is_dir():
        return path
    manifest_path = path / "model.config"
    entries = read_xml(manifest_path).findall("sdf") if manifest_path.is_file() else []
    entries.sort(key=lambda entry: [*map(int, re.findall(r"\d+", entry.get("version", "")))])
    return path / ((entries[-1].text or "").strip() if entries else "model.sdf")
