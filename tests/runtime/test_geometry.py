import math
from contextlib import suppress

import pytest

from rover_dqn.core.transform_source import StampedTransform
from rover_dqn.errors import InvalidFrameError, SettingsError
from rover_dqn.geometry.se3 import build_transform
from rover_dqn.runtime.geometry import GeometryOptions, GeometryResolver
from tests.support.paths import ROBOT_CASES
from tests.support.transform_table import TransformTable

DESCRIPTION = (ROBOT_CASES / "camera_10deg_up.urdf").read_text()
XACRO_PATH = ROBOT_CASES / "minimal.urdf.xacro"
FLOOR_ONLY_DESCRIPTION = """<robot name="box"><link name="base_footprint"><collision>
<origin xyz="0 0 0.1"/><geometry><box size="0.3 0.2 0.2"/></geometry></collision></link></robot>"""


def resolve_geometry(description, warn=print, **options):
    resolver = GeometryResolver(GeometryOptions.parse_values(options), warn)
    resolver.set_description(description)
    return resolver.get_geometry("base_link")


@pytest.mark.parametrize(
    ("description", "options", "height", "pitch"),
    [
        (DESCRIPTION, {}, 0.22, 0.0873),
        (DESCRIPTION, {"robot": XACRO_PATH}, 0.22, 0.2618),
        (DESCRIPTION, {"robot": XACRO_PATH, "camera_pitch": 0}, 0.22, 0),
        ("", {"camera_height": 0.3, "camera_pitch": 0}, 0.3, 0),
        ("<invalid", {"camera_height": 0.3, "camera_pitch": 0.1}, 0.3, 0.1),
    ],
    ids=["topic", "file", "file and parameter", "parameters", "parameters and invalid topic"],
)
def test_each_value_comes_from_the_first_source(description, options, height, pitch):
    geometry = resolve_geometry(description, **options)
    assert (geometry.camera_position[2], geometry.height) == pytest.approx((height, height))
    assert geometry.camera_orientation == pytest.approx((0, pitch, 0))


def test_footprint_and_camera_x_override_the_description():
    geometry = resolve_geometry(DESCRIPTION, camera_x=0.1, footprint="[[1, 0], [0, 1], [0, -1]]")
    assert (geometry.camera_position[0], geometry.footprint) == (0.1, ((1, 0), (0, 1), (0, -1)))


def test_unknown_geometry_is_a_fault_only_if_a_parameter_was_given():
    warnings = []
    assert resolve_geometry("", warnings.append) is None and not warnings
    assert resolve_geometry("<invalid", warnings.append) is None
    assert "not valid XML" in warnings[0]
    with pytest.raises(InvalidFrameError, match="set both camera_height and camera_pitch"):
        resolve_geometry("", camera_height=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera_pitch": 15}, "radians, such as 0.26"),
        ({"camera_height": 22}, "camera_height"),
        ({"footprint": "[[0, 1], [1, 0]]"}, "3 or more vertices"),
        ({"robot": ROBOT_CASES / "fisheye.sdf"}, "Give a URDF"),
        ({"robot": "missing.urdf"}, "Cannot read"),
    ],
)
def test_invalid_parameter_is_rejected_at_the_start(options, message):
    with pytest.raises(SettingsError, match=message):
        GeometryResolver(GeometryOptions.parse_values(options), print)


@pytest.mark.parametrize(
    ("description", "options", "base_frame", "camera_frame", "expected_height"),
    [
        ("", {}, "base_footprint", "optical", 0.3),
        ("", {}, "robot/base_footprint", "robot/optical", 0.3),
        ("", {"camera_height": 0.4}, "base_link", "optical", 0.4),
        (FLOOR_ONLY_DESCRIPTION, {}, "base_footprint", "optical", 0.3),
    ],
    ids=["no description", "prefix", "no floor frame", "description without the camera"],
)
def test_tf_supplies_the_mounting_once_it_arrives(
    description, options, base_frame, camera_frame, expected_height
):
    transforms = TransformTable()
    resolver = GeometryResolver(GeometryOptions.parse_values(options), print, transforms)
    resolver.set_description(description)
    with suppress(InvalidFrameError):
        assert resolver.get_geometry(camera_frame) is None
    for pitch in (0.2, 0.3):
        pose = build_transform((0.1, 0, 0.3), (-math.pi / 2 - pitch, 0, -math.pi / 2))
        transforms[base_frame, camera_frame] = StampedTransform(pose, 0)
        geometry = resolver.get_geometry(camera_frame)
        assert geometry.camera_orientation == pytest.approx((0, pitch, 0), abs=1e-9)
    assert geometry.camera_position == pytest.approx((0.1, 0, expected_height))
    assert geometry.base_frame == base_frame and bool(geometry.footprint) == bool(description)
    assert resolver.get_geometry(camera_frame) is geometry


def test_height_above_base_link_is_not_taken_for_the_height_above_the_floor():
    pose = StampedTransform(build_transform((0, 0, 0.3)), 0)
    transforms = TransformTable({("base_link", "camera"): pose})
    assert GeometryResolver(GeometryOptions(), print, transforms).get_geometry("camera") is None
