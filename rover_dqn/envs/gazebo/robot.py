"""A differential-drive robot, as its SDF model describes it.

The robot's frame has its origin on the floor below the middle of the axle, x forward and y left.
"""

import copy
import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from rover_dqn.core.robot_geometry import FLOOR_FRAME, RobotGeometry, compute_hidden_range
from rover_dqn.core.robot_spec import CameraSpec
from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend.protocol import DiffDriveParameters
from rover_dqn.envs.gazebo.lens import Lens
from rover_dqn.geometry.camera import CameraIntrinsics, compute_ground_rays
from rover_dqn.geometry.se3 import OPTICAL_AXES, Vector, build_rotation, compute_euler_angles

if TYPE_CHECKING:
    from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh

REFERENCE_MAX_VELOCITY = np.array([0.5, 1.5])  # In m/s and rad/s.
FULL_FRAME_WIDTH_PIXELS = 320
_CAMERA_PATH = ".//sensor[@type='camera']"
_CONTACT_SENSOR_PATH = ".//sensor[@type='contact']"
_COLLISION_BODY_PATH = ".//collision[@name='hull']"
_DESCRIPTION_TEMPLATE = """<robot name="rover">
  <link name="{floor_frame}"/>
  <link name="base_link">
    <collision><origin xyz="{body_position}"/><geometry>{shape}</geometry></collision>
  </link>
  <link name="{camera_frame}"/>
  <joint name="base_joint" type="fixed">
    <parent link="{floor_frame}"/><child link="base_link"/>
  </joint>
  <joint name="camera_joint" type="fixed">
    <parent link="base_link"/><child link="{camera_frame}"/>
    <origin xyz="{camera_position}" rpy="{camera_angles}"/>
  </joint>
</robot>"""

logger = logging.getLogger(__name__)


class CameraPerturbation(NamedTuple):
    """How one rover's camera differs from the model's."""

    pose_offset: tuple[float, ...] = (0,) * 6  # x, y, z in meters; roll, pitch, yaw in radians.
    antialiasing_samples: int = 0


class Robot:
    """The reference rover, or the robot in the SDF, URDF or xacro file at `path`.

    `speed_limits`, in m/s and rad/s, override the file's. `footprint` holds points on the boundary
    of the collision body, shape (32, 2), in the robot's frame. `warnings` name all that the import
    left out or assumed.

    Frames show `lens`. `camera` is the upright, centered pinhole view for which a policy is
    trained, and which frames show instead if `rectified`.
    """

    def __init__(
        self,
        path: Path | None = None,
        speed_limits: tuple[float | None, float | None] = (None, None),
        rectified: bool = False,
    ) -> None:
        document = sdf.read_document(sdf.WORLDS_DIRECTORY / "rover" / "model.sdf")
        self._model = model = sdf.find_element(document, "model")
        self._visual_meshes: list[TexturedMesh] = []
        self.warnings: list[str] = []
        sensor = sdf.find_element(model, _CAMERA_PATH)
        pose, self.lens = _parse_camera(sensor)
        if path:
            # Imported here, because the import takes a second.
            from rover_dqn.envs.gazebo.importers.robot import import_robot

            camera, self._visual_meshes, self.warnings = import_robot(path, model)
            pose, self.lens = np.array(camera.pose), camera.lens
            sdf.set_text(sensor, "camera/clip/near", camera.near_clip)
        self.drive = _parse_drive(sdf.find_element(model, "plugin"), speed_limits)

        view = self.lens.compute_rectified_lens()
        if rectified:
            self.lens, pose[[3, 5]] = view, 0
        self._camera_pose, self.inverse_aspect_ratio = pose, view.inverse_aspect_ratio
        self.camera = CameraSpec(
            horizontal_fov=view.horizontal_fov, height=pose[2], pitch=pose[4], ahead=pose[0]
        )

        body_pose = sdf.parse_floats(model, f"{_COLLISION_BODY_PATH}/pose")
        shape = sdf.find_element(model, f"{_COLLISION_BODY_PATH}/geometry/*")
        self.footprint = body_pose[:2] + _compute_boundary_points(shape)
        body_height = sdf.parse_floats(shape, "size" if shape.tag == "box" else "length")[-1]
        self._body_heights = body_pose[2] + np.array([-0.5, 0.5]) * body_height
        self.height = max(self._body_heights[1], pose[2])

    def log_warnings(self) -> None:
        for warning in self.warnings:
            logger.warning("%s", warning)

    @property
    def geometry(self) -> RobotGeometry:
        x, y, z, roll, pitch, yaw = self._camera_pose.tolist()
        offsets = self.footprint - self.footprint.mean(axis=0)
        vertices = self.footprint[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
        footprint = tuple(map(tuple, vertices.tolist()))
        front_points = np.array([(vertices[:, 0].max(), 0, level) for level in self._body_heights])
        hidden_range = compute_hidden_range(front_points, (x, y, z))
        return RobotGeometry(
            (x, y, z), (roll, pitch, yaw), footprint, float(self.height), FLOOR_FRAME, hidden_range
        )

    def get_intrinsics(self, image_size: tuple[int, int] | None = None) -> CameraIntrinsics:
        """Return the projection into simulated frames of `image_size`, by default the whole view.

        Every size spans the camera's horizontal field of view.
        """
        width = FULL_FRAME_WIDTH_PIXELS
        image_size = image_size or (width, round(width * self.lens.inverse_aspect_ratio))
        return self.lens.compute_intrinsics(*image_size)

    def has_camera(self, camera: CameraSpec) -> bool:
        """Return whether frames need no correction to have the lens and the pitch of `camera`."""
        actual = self.lens.horizontal_fov, *self._camera_pose[3:]
        expected = camera.horizontal_fov, 0, camera.pitch, 0
        return self.lens.is_centered_pinhole and np.allclose(actual, expected, atol=1e-3)

    @property
    def radius(self) -> float:
        """The meters from the axle's center to the footprint's farthest point."""
        return float(np.linalg.norm(self.footprint, axis=1).max())

    @property
    def speed_scale(self) -> np.ndarray:
        """The linear and angular speed limits as fractions of the reference rover's, at most 1."""
        return (self.drive.max_velocity / REFERENCE_MAX_VELOCITY).clip(max=1)

    def compute_ground_rays(self, image_width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the origin and the directions of each column's ray, in the robot's frame."""
        ray_origin, directions = compute_ground_rays(image_width, **self.camera.model_dump())
        return ray_origin + np.array([0, self._camera_pose[1]]), directions

    def get_visual_meshes(self, gui_enabled: bool) -> list["TexturedMesh"]:
        """Return an imported robot's visuals, culled to its camera's frustum unless in the GUI."""
        if gui_enabled or not self.lens.is_centered_pinhole:
            return self._visual_meshes
        position, slope = self._camera_pose[:3], 1.1 * math.tan(self.lens.horizontal_fov / 2)
        forward, left, up = build_rotation(*self._camera_pose[3:]).T
        frustum_normals = slope * forward + np.array([left, -left, up, -up])

        def is_visible(vertices: np.ndarray) -> bool:
            return ((vertices - position) @ frustum_normals.T > 0).any(axis=0).all()

        culled_meshes = [
            mesh._replace(faces=[face for face in mesh.faces if is_visible(face.positions)])
            for mesh in self._visual_meshes
        ]
        return [mesh for mesh in culled_meshes if mesh.faces]

    def build_description(self, camera_frame: str) -> str:
        """Return the URDF of the collision body, and of the camera's optical frame."""
        body = sdf.find_element(self._model, _COLLISION_BODY_PATH)
        shape = sdf.find_element(body, "geometry/*")
        camera_rotation = build_rotation(*self._camera_pose[3:]) @ OPTICAL_AXES
        return _DESCRIPTION_TEMPLATE.format(
            floor_frame=FLOOR_FRAME,
            body_position=_join_numbers(sdf.parse_floats(body, "pose")[:3]),
            shape=tostring(
                Element(shape.tag, {key.tag: key.text or "" for key in shape}), "unicode"
            ),
            camera_frame=camera_frame,
            camera_position=_join_numbers(self._camera_pose[:3]),
            camera_angles=_join_numbers(compute_euler_angles(camera_rotation)),
        )

    def build_model(
        self,
        name: str,
        image_size: tuple[int, int],
        period: float,
        gui_enabled: bool,
        camera_perturbation: CameraPerturbation,
        visual_mesh_path: Path | None,
    ) -> Element:
        """Return a copy of the SDF model whose topics are under `/name`.

        It has no drive plugin, because the server sets the wheel velocities in lockstep.
        """
        model = copy.deepcopy(self._model)
        model.set("name", name)
        sdf.remove_children(model, "plugin")
        camera = sdf.find_element(model, _CAMERA_PATH)
        sdf.set_text(camera, "pose", *(self._camera_pose + camera_perturbation.pose_offset))
        sdf.set_text(camera, "topic", f"/{name}/image")
        sdf.set_text(camera, "update_rate", 1 / period)
        self.lens.configure_sensor(camera, *image_size)
        sdf.set_text(camera, "camera/image/anti_aliasing", camera_perturbation.antialiasing_samples)
        contact_sensor = sdf.find_element(model, _CONTACT_SENSOR_PATH)
        sdf.set_text(contact_sensor, "contact/topic", f"/{name}/contact")
        if not gui_enabled:  # Only the body is in the camera's view, and every visual costs time.
            for link in model.iter("link"):
                sdf.remove_children(link, "visual[@name!='hull']")
        if visual_mesh_path:
            visual = SubElement(sdf.find_element(model, "link"), "visual", name="imported_mesh")
            sdf.set_text(visual, "geometry/mesh/uri", visual_mesh_path.name)
        return model


def _join_numbers(numbers: Vector) -> str:
    return " ".join(map(str, numbers))


def _parse_camera(sensor: Element) -> tuple[np.ndarray, Lens]:
    """Return the reference rover's camera pose and lens, and change the pose's unit to radians."""
    pose = np.array(sdf.parse_floats(sensor, "pose"))
    if sdf.find_element(sensor, "pose").attrib.pop("degrees", "") == "true":
        pose[3:] = np.radians(pose[3:])
    fov, width, height = (
        sdf.parse_floats(sensor, f"camera/{name}")[0]
        for name in ("horizontal_fov", "image/width", "image/height")
    )
    return pose, Lens(fov, height / width)


def _parse_drive(
    plugin: Element, speed_limits: tuple[float | None, float | None]
) -> DiffDriveParameters:
    def parse_limits(quantity: str) -> np.ndarray:
        tags = (f"max_linear_{quantity}", f"max_angular_{quantity}")
        return np.ravel([sdf.parse_floats(plugin, tag) for tag in tags])

    limit_pairs = zip(speed_limits, parse_limits("velocity"), strict=True)
    return DiffDriveParameters(
        joints=(plugin.findtext("left_joint", ""), plugin.findtext("right_joint", "")),
        wheel_radius=sdf.parse_floats(plugin, "wheel_radius")[0],
        wheel_separation=sdf.parse_floats(plugin, "wheel_separation")[0],
        max_velocity=np.array([override or default for override, default in limit_pairs]),
        max_acceleration=parse_limits("acceleration"),
    )


def _compute_boundary_points(shape: Element) -> np.ndarray:
    """Return 32 points (x, y) around a box or a cylinder, relative to its center."""
    grid = np.mgrid[-4:5, -4:5].reshape(2, -1).T
    unit_square = grid[np.abs(grid).max(axis=1) == 4] / 8
    if shape.tag == "box":
        return unit_square * sdf.parse_floats(shape, "size")[:2]
    unit_circle = unit_square / np.linalg.norm(unit_square, axis=1, keepdims=True)
    return unit_circle * sdf.parse_floats(shape, "radius")
