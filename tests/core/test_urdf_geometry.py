import math

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from rover_dqn.core.urdf_geometry import read_urdf_geometry
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import SettingsError
from tests.support.paths import ROBOT_CASES

BOX = '<box size="0.4 0.2 0.1"/>'


def build_link(name, parent, xyz="0 0 0", rpy="0 0 0", shape="", joint_type="fixed"):
    collision = f"<collision><geometry>{shape}</geometry></collision>" if shape else ""
    return f"""<link name="{name}">{collision}</link><joint name="{name}_joint" type="{joint_type}">
      <parent link="{parent}"/><child link="{name}"/><origin xyz="{xyz}" rpy="{rpy}"/>
      <axis xyz="0 1 0"/></joint>"""


def build_urdf(*links, shape=BOX, camera_rpy="0 0.3 0"):
    return f"""<robot name="r"><link name="base_link"/>
      {build_link("body", "base_link", shape=shape)}
      {build_link("camera", "base_link", "0.1 0.02 0.2", camera_rpy)}
      {build_link("optical", "camera", rpy=f"{-math.pi / 2} 0 {-math.pi / 2}")}
      {"".join(links)}</robot>"""


WHEEL = build_link(
    "wheel", "base_link", "0 0 -0.03", "0 0 0", '<sphere radius="0.04"/>', "continuous"
)


@pytest.mark.parametrize(
    ("links", "base_height", "base_frame", "warning"),
    [
        ([build_link("base_footprint", "base_link", "0 0 -0.09")], 0.09, "base_footprint", ""),
        ([WHEEL], 0.07, "base_link", ""),
        ([WHEEL, build_link("base_footprint", "base_link")], 0.07, "base_footprint", "0.070 m"),
        ([], 0.05, "base_link", "neither base_footprint nor wheels"),
    ],
)
def test_floor_is_at_base_footprint_or_under_the_wheels(links, base_height, base_frame, warning):
    warnings = []
    geometry = read_urdf_geometry(build_urdf(*links), "optical", warnings.append)
    assert geometry.camera_position == pytest.approx((0.1, 0.02, 0.2 + base_height))
    assert geometry.height == pytest.approx(0.2 + base_height)
    assert geometry.base_frame == base_frame
    assert sorted(geometry.footprint) == [(-0.2, -0.1), (-0.2, 0.1), (0.2, -0.1), (0.2, 0.1)]
    assert len(warnings) == bool(warning) and warning in "".join(warnings)


@pytest.mark.parametrize("frame", ["camera", "optical", "/robot_1/optical"])
def test_orientation_is_the_same_for_optical_and_x_forward_frames(frame):
    rng = np.random.default_rng(0)
    for roll_offset in [0, math.pi] * 10:
        angles = rng.uniform((-0.2, -0.7, -3), (0.2, 0.7, 3)) + np.array([roll_offset, 0, 0])
        geometry = read_urdf_geometry(build_urdf(camera_rpy=" ".join(map(str, angles))), frame)
        actual, expected = (
            Rotation.from_euler("xyz", a) for a in (geometry.camera_orientation, angles)
        )
        assert (actual * expected.inv()).magnitude() < 1e-9


def test_mesh_gives_the_footprint_and_a_missing_one_leaves_it_unknown(tmp_path):
    (tmp_path / "package.xml").write_text("<package><name>robot</name></package>")
    shape = '<mesh filename="package://robot/body.stl" scale="0.001 0.001 0.001"/>'
    text, warnings = build_urdf(WHEEL, shape=shape), []
    assert read_urdf_geometry(text, "camera", warnings.append, tmp_path / "r").footprint is None
    assert "body.stl" in warnings[0]
    with pytest.raises(SettingsError, match="floor's height is unknown"):
        read_urdf_geometry(build_urdf(shape=shape), "camera")
    trimesh.creation.box((500, 300, 100)).export(tmp_path / "body.stl")
    footprint = read_urdf_geometry(text, "camera", path=tmp_path / "r").footprint
    assert np.ptp(footprint, axis=0) == pytest.approx((0.5, 0.3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_urdf(), "no link 'usb_cam'.*one of camera"),
        (build_urdf(camera_rpy="0 0,3 0"), "'0 0,3 0' in <origin rpy> of 'camera_joint'"),
        (build_urdf(build_link("arm", "arm")), "'arm'.*not connected"),
        ("<sdf><model/></sdf>", "Give a URDF"),
        ("<robot>", "not valid XML"),
    ],
)
def test_invalid_description_is_rejected_with_cause(text, message):
    with pytest.raises(SettingsError, match=message):
        read_urdf_geometry(text, "usb_cam")


@pytest.mark.parametrize("name", [None, "camera_10deg_up.urdf", "skid_steer.urdf"])
def test_simulated_robot_describes_its_own_geometry(name):
    robot = Robot(name and ROBOT_CASES / name)
    actual, expected = read_urdf_geometry(robot.build_description("eye"), "eye"), robot.geometry
    assert actual.camera_position == pytest.approx(expected.camera_position)
    assert actual.camera_orientation == pytest.approx(expected.camera_orientation)
    assert (actual.height, actual.base_frame) == (pytest.approx(expected.height), "base_footprint")
    for bound in (np.min, np.max):
        assert bound(actual.footprint, axis=0) == pytest.approx(bound(expected.footprint, axis=0))
