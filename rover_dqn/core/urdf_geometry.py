"""The `RobotGeometry` in a URDF document. Reading it needs neither ROS nor Gazebo."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from rover_dqn.core.robot_geometry import FLOOR_FRAME, RobotGeometry, compute_hidden_range
from rover_dqn.core.urdf import UnreadableMeshError, Urdf
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se3 import (
    OPTICAL_AXES,
    apply_transform,
    build_transform,
    compute_euler_angles,
)

MAX_FLOOR_FRAME_ERROR_METERS = 0.01
# The y axis of an x-forward frame is horizontal, and that of an optical frame points down.
_MIN_OPTICAL_Y_AXIS_SLOPE = 0.5


def read_urdf_geometry(
    text: str,
    camera_frame: str,
    warn: Callable[[str], object] = lambda _: None,
    path: Path | None = None,
    lookup_camera: Callable[[str], np.ndarray | None] = lambda _: None,
) -> RobotGeometry:
    """Return the geometry in the URDF `text`, or raise SettingsError.

    `camera_frame` is an image's frame_id, of an optical or an x-forward link. `warn` receives each
    assumption. `path` is the file that `text` came from, near which meshes are looked up. If
    `text` lacks the camera, `lookup_camera` may return the 4x4 pose of `camera_frame` in a link.
    """
    urdf = Urdf(text, str(path or "robot_description"))
    base_frame = _find_link(urdf, "base_link") or next(iter(urdf.transforms))
    floor_frame = _find_link(urdf, FLOOR_FRAME)
    to_base = np.linalg.inv(urdf.transforms[floor_frame or base_frame])
    points_by_link, mesh_errors = {}, {}
    for name in urdf.links:
        try:
            points = urdf.compute_collision_points(name, path or Path(urdf.source))
            points_by_link[name] = apply_transform(to_base, points)
        except UnreadableMeshError as error:
            mesh_errors[name] = error
    points = np.concatenate([np.zeros((0, 3)), *points_by_link.values()])

    wheel_names = _list_wheels(urdf, to_base)
    wheel_heights = [z for name in wheel_names for *_, z in points_by_link.get(name, ())]
    floor_height = min(wheel_heights, default=0.0)
    if floor_frame and abs(floor_height) <= MAX_FLOOR_FRAME_ERROR_METERS:
        base_frame, floor_height = floor_frame, 0.0
    elif floor_frame:
        base_frame = floor_frame
        warn(
            f"{floor_frame} is {abs(floor_height):.3f} m from the bottom of the wheels in "
            f"{urdf.source}. The floor is taken to be under the wheels."
        )
    elif not wheel_heights:
        if mesh_errors:
            raise SettingsError(
                f"The floor's height is unknown: {urdf.source} has no {FLOOR_FRAME}, and "
                f"{next(iter(mesh_errors.values()))}. Set camera_height and camera_pitch."
            )
        floor_height = points[:, 2].min(initial=0)
        warn(
            f"{urdf.source} has neither {FLOOR_FRAME} nor wheels. The floor is taken to be "
            f"{abs(floor_height):.3f} m below {base_frame}."
        )

    camera = None if _find_link(urdf, camera_frame) else lookup_camera(base_frame)
    if camera is None:
        camera = to_base @ _find_camera_transform(urdf, camera_frame, warn)
    camera = convert_to_forward_frame(camera)
    x, y, z = (camera[:3, 3] - (0, 0, floor_height)).tolist()
    footprint = None
    if mesh_errors:
        warn(f"The footprint is unknown, because {next(iter(mesh_errors.values()))}.")
    elif any(len(points_by_link[name]) for name in urdf.links.keys() - wheel_names):
        import cv2  # Deferred: the nodes limit its image size before they first import it.

        hull_indices = cv2.convexHull(points[:, :2].astype(np.float32), returnPoints=False)
        footprint = tuple(map(tuple, points[hull_indices.ravel().astype(int), :2].tolist()))
    height = float((points[:, 2] - floor_height).max(initial=z))
    hidden_range = compute_hidden_range(points - np.array([0, 0, floor_height]), (x, y, z))
    orientation = compute_euler_angles(camera)
    return RobotGeometry((x, y, z), orientation, footprint, height, base_frame, hidden_range)


def convert_to_forward_frame(camera: np.ndarray) -> np.ndarray:
    """Return the x-forward pose for `camera`, a 4x4 pose in the base frame that may be optical."""
    if abs(camera[2, 1]) > _MIN_OPTICAL_Y_AXIS_SLOPE:
        camera = camera.copy()
        camera[:3, :3] = camera[:3, :3] @ OPTICAL_AXES.T
    return camera


def _find_link(urdf: Urdf, frame: str) -> str | None:
    """Return the link named `frame`, or else the only one whose name differs by a prefix."""
    if frame in urdf.links:
        return frame
    matches = [name for name in urdf.links if name.split("/")[-1] == frame.split("/")[-1]]
    return matches[0] if len(matches) == 1 else None


def _list_wheels(urdf: Urdf, to_base: np.ndarray) -> set[str]:
    """Return the links that rotate freely about the y axis."""
    names = set()
    for name, joint in urdf.joints_by_child.items():
        joint_type, axis = joint.get("type"), joint.find("axis[@xyz]")
        rotates = joint_type == "continuous" or (joint_type == "revolute" and "wheel" in name)
        if rotates:
            text = "1 0 0" if axis is None else axis.attrib["xyz"]
            direction = urdf.parse_numbers(text, 3, f"<axis> of '{joint.get('name')}'")
            if abs((to_base @ urdf.transforms[name])[1, :3] @ direction) > 0.95:
                names.add(name)
    return names


def _find_camera_transform(
    urdf: Urdf, camera_frame: str, warn: Callable[[str], object]
) -> np.ndarray:
    """Return the pose of the camera in the root link's frame."""
    sensors = {
        extension.attrib["reference"]: sensor
        for extension in urdf.root.findall("gazebo[@reference]")
        for sensor in extension.findall("sensor[camera]")
        if extension.attrib["reference"] in urdf.links
    }
    link_name = _find_link(urdf, camera_frame)
    if not link_name and len(sensors) == 1:
        [link_name] = sensors
        warn(f"{urdf.source} has no link '{camera_frame}'. Using its camera on '{link_name}'.")
    if not link_name:
        candidates = [name for name in urdf.links if "cam" in name.lower()] or list(urdf.links)
        raise SettingsError(
            f"{urdf.source} has no link '{camera_frame}', which is the image's frame_id. Set the "
            f"camera driver's frame_id to one of {', '.join(candidates[:8])}, or set "
            "camera_height and camera_pitch."
        )
    transform = urdf.transforms[link_name]
    if link_name in sensors and (text := sensors[link_name].findtext("pose", "").strip()):
        pose = urdf.parse_numbers(text, 6, f"the sensor's <pose> on '{link_name}'")
        in_degrees = sensors[link_name].find("pose[@degrees='true']") is not None
        transform = transform @ build_transform(
            pose[:3], np.radians(pose[3:]) if in_degrees else pose[3:]
        )
    return transform
