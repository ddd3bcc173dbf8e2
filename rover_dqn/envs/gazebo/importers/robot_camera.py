"""Selection of an imported robot's camera, and conversion of its lens."""

import math
from typing import Any, NamedTuple

import numpy as np

from rover_dqn.envs.gazebo.importers.document import Document, PosedElement, convert_vector
from rover_dqn.envs.gazebo.lens import FisheyeMapping, Lens
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se3 import build_transform, compute_euler_angles

MAX_CAMERA_ROLL_YAW_DEGREES = 3
# Descriptions give a depth camera its minimum range as the near clip distance, which would hide
# the nearest obstacles and floor from the color image.
MAX_NEAR_CLIP_METERS = 0.1
_CAMERA_TYPES = ("CAMERA", "RGBD_CAMERA", "WIDE_ANGLE_CAMERA", "DEPTH_CAMERA")
_FISHEYE_MAPPINGS = {
    "gnomonical": FisheyeMapping("tan", 1),
    "gnomonic": FisheyeMapping("tan", 1),
    "stereographic": FisheyeMapping("tan", 2),
    "equidistant": FisheyeMapping("id", 1),
    "equisolid_angle": FisheyeMapping("sin", 2),
    "orthographic": FisheyeMapping("sin", 1),
}


class ImportedCamera(NamedTuple):
    pose: tuple[float, ...]  # x, y, z in meters; roll, pitch, yaw in radians.
    lens: Lens
    near_clip: float  # In meters.


def import_camera(document: Document, sensors: list[PosedElement], hint: str) -> ImportedCamera:
    """Return the first of `sensors` that is a level camera facing +x, preferring color to depth.

    `hint` is appended to the error for a robot with no camera.
    """
    cameras = [
        (sensor, transform @ _get_camera_offset(sensor) if _is_classic(sensor) else transform)
        for sensor, transform in sensors
        if sensor.type().name in _CAMERA_TYPES
    ]
    if not cameras:
        raise SettingsError(
            f"{document.path} has no camera. Add a <sensor type='camera'> to a link. {hint}".strip()
        )
    cameras = [entry for entry in cameras if _faces_forward(entry[1])]
    if not cameras:
        raise SettingsError(
            f"{document.path} has no level camera that faces forward, along +x. Set the roll and "
            f"yaw of one camera to within {MAX_CAMERA_ROLL_YAW_DEGREES} degrees of zero."
        )
    sensor, transform = min(cameras, key=lambda entry: entry[0].type().name == "DEPTH_CAMERA")
    if other_names := [other.name() for other, _ in sensors if other is not sensor]:
        document.add_warning(
            f"The robot's only sensor is '{sensor.name()}'. Left out: {', '.join(other_names)}."
        )
    _warn_of_differences(document, sensor)
    near_clip = min(sensor.camera_sensor().near_clip(), MAX_NEAR_CLIP_METERS)
    pose = (*transform[:3, 3].tolist(), *compute_euler_angles(transform))
    return ImportedCamera(pose, _convert_lens(document, sensor), near_clip)


def _is_classic(sensor: Any) -> bool:
    """Return whether `sensor` is for Gazebo Classic, which alone applies a <pose> in <camera>."""
    return any(plugin.filename().startswith("libgazebo") for plugin in sensor.plugins())


def _get_camera_offset(sensor: Any) -> np.ndarray:
    pose = sensor.camera_sensor().raw_pose()
    return build_transform(convert_vector(pose.pos()), (pose.roll(), pose.pitch(), pose.yaw()))


def _faces_forward(transform: np.ndarray) -> bool:
    roll, _, yaw = compute_euler_angles(transform)
    tilt = math.asin(math.sin(roll))  # An upside-down camera is level too.
    return max(abs(tilt), abs(yaw)) < math.radians(MAX_CAMERA_ROLL_YAW_DEGREES)


def _warn_of_differences(document: Document, sensor: Any) -> None:
    camera = sensor.camera_sensor()
    coefficients = [
        getattr(camera, f"distortion_{key}")() for key in ["k1", "k2", "k3", "p1", "p2"]
    ]
    has_offset = not np.allclose(_get_camera_offset(sensor), np.eye(4))
    conditions = {
        "is a depth camera. Its color image is simulated": sensor.type().name == "DEPTH_CAMERA",
        "has a <pose> inside <camera>, which is ignored, as in Gazebo. To apply it, move it to "
        "<sensor>": has_offset and not _is_classic(sensor),
        "has a <distortion>, which is left out, as in Gazebo's default renderer": any(coefficients),
        "has an intrinsic skew, which is left out": camera.lens_intrinsics_skew() not in (0, 1),
        "has <noise>, which is left out. Training adds its own": camera.image_noise().std_dev(),
        "is not RGB. It is simulated in color": camera.pixel_format_str().startswith("L"),
        f"hides all that is nearer than {camera.near_clip():g} m, unlike a real one. That is "
        f"lowered to {MAX_NEAR_CLIP_METERS} m": camera.near_clip() > MAX_NEAR_CLIP_METERS,
    }
    for text in filter(conditions.get, conditions):
        document.add_warning(f"The camera '{sensor.name()}' {text}.")


def _convert_lens(document: Document, sensor: Any) -> Lens:
    camera = sensor.camera_sensor()
    width, height = camera.image_width(), camera.image_height()
    fov = camera.horizontal_fov().radian()
    if width > 0 and height > 0 and fov > 0:
        if sensor.type().name == "WIDE_ANGLE_CAMERA":
            function = camera.lens_function() if camera.lens_function() in ("sin", "tan") else "id"
            custom = FisheyeMapping(function, camera.lens_c2() or math.inf, camera.lens_c3())
            mapping = _FISHEYE_MAPPINGS.get(camera.lens_type(), custom)
            if (np.diff(mapping.compute_radii(np.linspace(0, fov / 2, 64))) > 0).all():
                return Lens(fov, height / width, mapping)
        elif camera.has_lens_intrinsics():
            fx, fy = camera.lens_intrinsics_fx(), camera.lens_intrinsics_fy()
            cx, cy = camera.lens_intrinsics_cx(), camera.lens_intrinsics_cy()
            if fx > 0 and fy > 0 and 0 < cx < width and 0 < cy < height:
                offset = (cx - width / 2) / width, (cy - height / 2) / width
                return Lens(2 * math.atan(width / 2 / fx), height / width, None, offset, fy / fx)
        elif fov < math.pi:
            return Lens(fov, height / width)
    raise SettingsError(
        f"The camera '{sensor.name()}' in {document.path} has no valid projection, with "
        f"{width}x{height} pixels and a <horizontal_fov> of {fov:g} radians. Correct these or its "
        "<lens>. A view of 180 degrees or more needs a <sensor type='wideanglecamera'>."
    )
