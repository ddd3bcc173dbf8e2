"""The robot's geometry, from parameters, a description file, a published description or tf."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, field_validator

from rover_dqn.core.robot_file import RobotFile
from rover_dqn.core.robot_geometry import FLOOR_FRAME, RobotGeometry
from rover_dqn.core.transform_source import TransformSource
from rover_dqn.core.urdf import Urdf
from rover_dqn.core.urdf_geometry import convert_to_forward_frame, read_urdf_geometry
from rover_dqn.errors import InvalidFrameError, SettingsError
from rover_dqn.geometry.se3 import compute_euler_angles
from rover_dqn.utils.settings import Settings, UserPath
from rover_dqn.utils.yaml_loader import parse_yaml

DEFAULT_BASE_FRAME = "base_link"
MAX_CAMERA_HEIGHT_METERS = 3
TRANSFORM_TOLERANCE = 0.005  # In meters and radians. A smaller change of the mounting is ignored.
_Polygon = tuple[tuple[FiniteFloat, FiniteFloat], ...]


class GeometryOptions(Settings):
    camera_height: float | None = Field(
        None, gt=0, le=MAX_CAMERA_HEIGHT_METERS, description="above the floor, in meters"
    )
    camera_pitch: float | None = Field(None, description="in radians; positive looks down")
    camera_x: float | None = Field(None, description="ahead of the base frame, in meters")
    footprint: str | None = Field(
        None, description="the body's polygon in meters, as in Nav2: '[[x, y], [x, y], ...]'"
    )
    robot_height: float | None = Field(
        None, gt=0, le=MAX_CAMERA_HEIGHT_METERS, description="of the robot's top, in meters"
    )
    robot: UserPath | None = Field(
        None, description="a URDF or xacro file, or 'FILE ARG:=VALUE'; else robot_description"
    )

    @field_validator("camera_pitch")
    @classmethod
    def _reject_pitch_in_degrees(cls, angle: float | None) -> float | None:
        if angle and abs(angle) >= math.pi / 2:
            raise ValueError(f"give it in radians, such as {math.radians(angle):.2f}")
        return angle

    @field_validator("footprint")
    @classmethod
    def _check_footprint(cls, text: str | None) -> str | None:
        if text is not None:
            _parse_footprint(text)
        return text


class GeometryResolver:
    """Takes each value from the first source that has it.

    The order is `options`, their `robot` file, `set_description` and `transform_source`. `warn`
    receives each assumption, and the reason why a description is unusable.
    """

    def __init__(
        self,
        options: GeometryOptions,
        warn: Callable[[str], object],
        transform_source: TransformSource | None = None,
    ) -> None:
        self._options, self._warn, self._transform_source = options, warn, transform_source
        self._camera_poses: dict[str, np.ndarray | None] = {}  # What `_result` used, by base frame.
        self._file = RobotFile(options.robot) if options.robot else None
        self._description = ""
        self._result: tuple[str, RobotGeometry | None, str] | None = None
        if self._file:
            self._description = self._file.text
            Urdf(self._description, str(self._file.path))  # Reject an invalid file at the start.
            for warning in self._file.warnings:
                warn(warning)

    def set_description(self, text: str) -> None:
        """Accept the URDF `text` of the robot_description topic, unless there is a file."""
        if not self._file and text != self._description:
            self._description, self._result = text, None

    def get_geometry(self, camera_frame: str) -> RobotGeometry | None:
        """Return the geometry for images whose frame_id is `camera_frame`, or None if unknown.

        Raise InvalidFrameError if it is unknown although a parameter or a file was given. A call
        after a change reads the description, which can take seconds if it has meshes.
        """
        if (
            not self._result
            or self._result[0] != camera_frame
            or self._has_tf_changed(camera_frame)
        ):
            self._camera_poses = {}
            self._result = camera_frame, *self._resolve_geometry(camera_frame)
        _, geometry, fault = self._result
        if fault:
            raise InvalidFrameError(fault)
        return geometry

    def _resolve_geometry(self, camera_frame: str) -> tuple[RobotGeometry | None, str]:
        """Return the geometry, or else None and possibly a fault."""
        options, geometry = self._options, None
        reason = "there is no robot_description; set both camera_height and camera_pitch"
        if self._description:
            path = self._file.path if self._file else None
            lookup_camera = partial(self._record_camera_pose, camera_frame)
            try:
                geometry = read_urdf_geometry(
                    self._description, camera_frame, self._warn, path, lookup_camera
                )
            except SettingsError as error:
                reason = str(error).removesuffix(".")
                self._warn(f"The robot's description is not used. {error}")
        geometry = geometry or self._read_tf_geometry(camera_frame)
        if not geometry and options.camera_height and options.camera_pitch is not None:
            geometry = RobotGeometry((0, 0, 0), (0, 0, 0), None, 0, DEFAULT_BASE_FRAME)
        if geometry:
            return _apply_options(geometry, options), ""
        is_required = any(getattr(options, key) is not None for key in GeometryOptions.model_fields)
        return None, reason if is_required else ""

    def _read_tf_geometry(self, camera_frame: str) -> RobotGeometry | None:
        """Only FLOOR_FRAME gives the camera's height, so another base frame needs camera_height."""
        base_frames = [FLOOR_FRAME, *[DEFAULT_BASE_FRAME] * bool(self._options.camera_height)]
        prefix, separator, _ = camera_frame.lstrip("/").rpartition("/")
        for name in base_frames:
            for base_frame in dict.fromkeys([prefix + separator + name, name]):
                if (pose := self._record_camera_pose(camera_frame, base_frame)) is not None:
                    x, y, z = pose[:3, 3].tolist()
                    angles = compute_euler_angles(convert_to_forward_frame(pose))
                    return RobotGeometry((x, y, z), angles, None, 0, base_frame)
        return None

    def _lookup_camera_pose(self, camera_frame: str, base_frame: str) -> np.ndarray | None:
        source, camera_frame = self._transform_source, camera_frame.lstrip("/")
        if source is None or camera_frame in ("", base_frame):
            return None
        transform = source.lookup_transform(base_frame, camera_frame)
        return transform.matrix if transform else None

    def _record_camera_pose(self, camera_frame: str, base_frame: str) -> np.ndarray | None:
        pose = self._camera_poses[base_frame] = self._lookup_camera_pose(camera_frame, base_frame)
        return pose

    def _has_tf_changed(self, camera_frame: str) -> bool:
        for base_frame, used_pose in self._camera_poses.items():
            pose = self._lookup_camera_pose(camera_frame, base_frame)
            if pose is not None and (
                used_pose is None or np.abs(pose - used_pose).max() > TRANSFORM_TOLERANCE
            ):
                return True
        return False


def _apply_options(geometry: RobotGeometry, options: GeometryOptions) -> RobotGeometry:
    (x, y, z), (roll, pitch, yaw) = geometry.camera_position, geometry.camera_orientation
    z = options.camera_height or z
    return replace(
        geometry,
        camera_position=(x if options.camera_x is None else options.camera_x, y, z),
        camera_orientation=(
            roll,
            pitch if options.camera_pitch is None else options.camera_pitch,
            yaw,
        ),
        footprint=_parse_footprint(options.footprint) if options.footprint else geometry.footprint,
        height=options.robot_height or max(geometry.height, z),
    )


def _parse_footprint(text: str) -> _Polygon:
    try:
        vertices = TypeAdapter(_Polygon).validate_python(parse_yaml(text))
    except ValueError:
        vertices = ()
    if len(vertices) < 3:
        raise ValueError("give 3 or more vertices in meters, as '[[0.2, 0.1], [0.2, -0.1], ...]'")
    return vertices
