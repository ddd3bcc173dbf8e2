"""The links and collision shapes of a URDF document, with every joint at position zero."""

import itertools
import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se3 import apply_transform, build_transform
from rover_dqn.utils.ros_packages import PackageIndex

_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES), np.zeros(32)])
_UNIT_CUBE = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


class UnreadableMeshError(SettingsError):
    """A mesh file is missing or invalid, or trimesh is not installed."""


def is_urdf(text: str) -> bool:
    first_tag = re.search(r"<(\w+)", _COMMENT.sub("", text))
    return bool(first_tag and first_tag[1] == "robot")


def parse_xml(text: str) -> Element:
    """Parse as leniently as ROS does: comments may contain `--`, and prefixes be undeclared."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text).lstrip(), True)
    return builder.close()


class Urdf:
    """The URDF document `text`, which messages call `source`. Invalid numbers are rejected.

    `transforms` holds the 4x4 pose of each of `links` in the root link's frame, by name.
    """

    def __init__(self, text: str, source: str) -> None:
        self.source = source
        try:
            self.root = parse_xml(text)
        except expat.ExpatError as error:
            raise SettingsError(f"{source} is not valid XML. Fix this error: {error}") from None
        self.links = {link.get("name", ""): link for link in self.root.findall("link")}
        if self.root.tag != "robot" or not self.links:
            raise SettingsError(
                f"{source} has no <robot> with a <link>. Give a URDF or xacro file."
            )
        self.joints_by_child = {
            _get_attribute(joint, "child", "link"): joint for joint in self.root.findall("joint")
        }
        self.transforms = self._compute_transforms()
        # urdfdom skips a shape that it cannot parse, and all that follow it in the link.
        for name, link in self.links.items():
            for element in link.findall("collision") + link.findall("visual"):
                self._parse_origin(element, name)
                self._compute_primitive_points(element, name)

    def compute_collision_points(self, link_name: str, document_path: Path) -> np.ndarray:
        """Return points (count, 3) in the root link's frame that span a link's collision shapes.

        Mesh files are looked up from `document_path`. Raises UnreadableMeshError.
        """
        point_sets = [np.zeros((0, 3))]
        for collision in self.links[link_name].findall("collision"):
            points = self._compute_primitive_points(collision, link_name)
            if (mesh := collision.find("geometry/mesh")) is not None:
                points = points * _read_vertices(mesh.get("filename", ""), document_path)
            transform = self.transforms[link_name] @ self._parse_origin(collision, link_name)
            point_sets.append(apply_transform(transform, points))
        return np.concatenate(point_sets)

    def parse_numbers(self, text: str, count: int, location: str) -> list[float]:
        """Return the `count` finite numbers in `text`, which is at `location` in the document."""
        try:
            numbers = [float(token) for token in text.split()]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            remedy = "Declare xmlns:xacro in <robot>." if "$" in text else "Correct it."
            raise SettingsError(
                f"{self.source} has '{text}' in {location}, which needs {count} finite "
                f"number{'s' * (count > 1)}. {remedy}"
            )
        return numbers

    def _compute_transforms(self) -> dict[str, np.ndarray]:
        children: dict[str, list[str]] = {}
        for child, joint in self.joints_by_child.items():
            children.setdefault(_get_attribute(joint, "parent", "link"), []).append(child)
        names = [name for name in self.links if name not in self.joints_by_child][:1]
        transforms = {name: np.eye(4) for name in names}
        for parent in names:  # Breadth-first: the list grows.
            for child in children.get(parent, []):
                joint = self.joints_by_child[child]
                origin = self._parse_origin(joint, joint.get("name", ""))
                transforms[child] = transforms[parent] @ origin
                names.append(child)
        if invalid_names := (self.links.keys() | self.joints_by_child.keys()) - (
            self.links.keys() & transforms.keys()
        ):
            raise SettingsError(
                f"The link '{min(invalid_names)}' of {self.source} is undefined, or is not "
                "connected to the root link. Join all links into one tree."
            )
        return transforms

    def _parse_origin(self, element: Element, name: str) -> np.ndarray:
        position, angles = (
            self.parse_numbers(
                _get_attribute(element, "origin", key) or "0 0 0", 3, f"<origin {key}> of '{name}'"
            )
            for key in ("xyz", "rpy")
        )
        return build_transform(position, angles)

    def _compute_primitive_points(self, element: Element, name: str) -> np.ndarray:
        """Return points on the shape of a collision or a visual. For a mesh, return its scale."""
        shape = element.find("geometry/*")
        if shape is None:
            raise SettingsError(
                f"A <{element.tag}> of '{name}' in {self.source} has no <geometry>. Add a shape."
            )

        def parse_attribute(key: str, count: int = 1, default: str = "") -> np.ndarray:
            location = f"<{shape.tag} {key}> of '{name}'"
            return np.array(self.parse_numbers(shape.get(key, default), count, location))

        match shape.tag:
            case "box":
                return _UNIT_CUBE * parse_attribute("size", 3)
            case "sphere":
                circles = [np.roll(_UNIT_CIRCLE, shift, axis=1) for shift in range(3)]
                return np.concatenate(circles) * parse_attribute("radius")
            case "cylinder":
                circle = _UNIT_CIRCLE * parse_attribute("radius")
                offset = np.array([0, 0, 0.5]) * parse_attribute("length")
                return np.concatenate([circle - offset, circle + offset])
            case "mesh":
                return parse_attribute("scale", 3, "1 1 1")
        raise SettingsError(
            f"'{name}' in {self.source} has the shape <{shape.tag}>. Use a box, a cylinder, a "
            "sphere or a mesh."
        )


def _get_attribute(parent: Element, tag: str, key: str) -> str:
    element = parent.find(tag)
    return "" if element is None else element.get(key, "")


def _read_vertices(uri: str, document_path: Path) -> np.ndarray:
    try:
        import trimesh  # Optional on a robot.

        prefix, _, location = uri.rpartition("://")
        path = document_path.parent / location
        if prefix.endswith("package"):
            package_name, _, relative_path = location.partition("/")
            path = PackageIndex(document_path).find_directory(package_name) / relative_path
        scene = trimesh.load_scene(path, skip_materials=True)
        return np.array(
            (scene.convert_units("meters") if scene.units else scene).to_mesh().vertices
        )
    except Exception as error:  # The reader of each format raises its own exception types.
        raise UnreadableMeshError(f"the mesh {uri} is unreadable ({error})") from None
