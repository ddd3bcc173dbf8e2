"""Import of a user's robot onto the reference rover's chassis.

The wheel geometry, footprint, visuals and camera are preserved. The links are merged into one
rigid body, so that any robot can run in a fleet with 50 ms physics steps.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from rover_dqn.core.robot_file import RobotFile
from rover_dqn.core.urdf import Urdf, is_urdf
from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.importers.document import Document, iterate_link_elements
from rover_dqn.envs.gazebo.importers.meshes import MeshLoader
from rover_dqn.envs.gazebo.importers.robot_camera import ImportedCamera, import_camera
from rover_dqn.envs.gazebo.importers.robot_drive import DrivePlugins
from rover_dqn.envs.gazebo.importers.robot_wheels import measure_wheels
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se3 import build_transform

COLLISION_BOTTOM_METERS = 0.03
MIN_COLLISION_TOP_METERS = 0.13
MAX_VISUAL_OVERHANG_METERS = 0.03
_UNIT_INERTIAL = (
    '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>'
    "</inertial>"
)


class ImportedRobot(NamedTuple):
    """Poses are in the chassis frame, whose origin is on the floor below the axle."""

    camera: ImportedCamera
    visual_meshes: list[TexturedMesh]
    warnings: list[str]


def import_robot(path: Path, chassis: Element) -> ImportedRobot:
    """Modify the drive and the body of the SDF model `chassis` to match the robot in `path`."""
    file = RobotFile(path)
    document = _parse_document(file)
    if not (model := document.root.model()):
        raise SettingsError(
            f"{file.path} has no <model> or <robot>. Pass a robot's SDF, URDF or xacro file."
        )
    loader, plugins = MeshLoader(document), DrivePlugins(document, model)
    wheels = measure_wheels(document, model, loader, plugins.declares_diff_drive)
    plugins.check_drive_type()
    for tag, value in plugins.read_limits(wheels).items():
        sdf.set_text(chassis, f"plugin/{tag}", value)
    _set_wheels(chassis, wheels.radius, wheels.separation)
    transform = build_transform((0, 0, wheels.radius) - wheels.center)
    sensors = list(iterate_link_elements(model, transform, "sensor"))
    camera = import_camera(document, sensors, file.describe_arguments())
    visuals = iterate_link_elements(model, transform, "visual")
    visual_meshes = loader.load_visuals(visuals, bounds=np.outer((-10, 10), np.ones(3)))
    vertices = _collect_collision_vertices(model, transform, loader)
    _set_collision_body(chassis, vertices)
    _warn_of_overhang(document, vertices, visual_meshes)
    return ImportedRobot(camera, visual_meshes, file.warnings + document.warnings)


def _parse_document(file: RobotFile) -> Document:
    if not is_urdf(file.text):
        return Document(file.path, file.text if file.is_xacro else None)
    urdf = Urdf(file.text, str(file.path))
    # sdformat drops a moving link that has no mass, with all its children. Masses are unused here.
    for link in urdf.links.values():
        sdf.remove_children(link, "inertial")
        link.append(ElementTree.fromstring(_UNIT_INERTIAL))
    return Document(file.path, ElementTree.tostring(urdf.root, encoding="unicode"))


def _collect_collision_vertices(
    model: Any, transform: np.ndarray, loader: MeshLoader
) -> np.ndarray:
    collisions = iterate_link_elements(model, transform, "collision")
    return np.concatenate([m.vertices for entry in collisions for m in loader.load_meshes(*entry)])


def _warn_of_overhang(
    document: Document, collision_vertices: np.ndarray, visual_meshes: list[TexturedMesh]
) -> None:
    positions = [face.positions for mesh in visual_meshes for face in mesh.faces]
    vertices = np.concatenate([collision_vertices, *positions])
    overhang = (np.ptp(vertices, axis=0) - np.ptp(collision_vertices, axis=0))[:2].max()
    if overhang > MAX_VISUAL_OVERHANG_METERS:
        document.add_warning(
            f"The robot's visuals are {overhang:.2f} m longer or wider than its collisions, which "
            "alone give the footprint."
        )


def _set_wheels(chassis: Element, radius: float, separation: float) -> None:
    sdf.set_text(chassis, "plugin/wheel_radius", radius)
    sdf.set_text(chassis, "plugin/wheel_separation", separation)
    for name, sign in (("left_wheel", 1), ("right_wheel", -1)):
        wheel = sdf.find_element(chassis, f"link[@name='{name}']")
        sdf.set_text(wheel, "pose", 0, sign * separation / 2, radius, 0, 0, 0)
        sdf.set_text(wheel, "collision/geometry/sphere/radius", radius)
        sdf.remove_children(wheel, "visual")


def _set_collision_body(chassis: Element, vertices: np.ndarray) -> None:
    """Use the bounding box or the upright bounding cylinder of `vertices`, whichever is smaller."""
    link = sdf.find_element(chassis, "link")
    sdf.remove_children(link, "visual")
    collision = sdf.find_element(link, "collision[@name='hull']")
    sdf.remove_children(collision, "geometry")
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    low[2], high[2] = COLLISION_BOTTOM_METERS, max(high[2], MIN_COLLISION_TOP_METERS)
    center, size = (low + high) / 2, high - low
    radius = np.linalg.norm(vertices[:, :2] - center[:2], axis=1).max()
    sdf.set_text(collision, "pose", *center, 0, 0, 0)
    if math.pi * radius**2 < size[0] * size[1]:
        sdf.set_text(collision, "geometry/cylinder/radius", radius)
        sdf.set_text(collision, "geometry/cylinder/length", size[2])
    else:
        sdf.set_text(collision, "geometry/box/size", *size)
