import numpy as np
import pytest

from rover_dqn.core.robot_geometry import compute_hidden_range
from rover_dqn.core.urdf_geometry import read_urdf_geometry
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.perception.canonical_view import CanonicalView


def test_view_of_the_reference_rover_ends_above_its_hull():
    robot = Robot()
    geometry = read_urdf_geometry(robot.build_description("camera"), "camera")
    assert (
        geometry.hidden_range == pytest.approx(robot.geometry.hidden_range)
        and geometry.hidden_range > 0.3
    )
    view = CanonicalView(robot.get_intrinsics(), geometry)
    assert view.camera_height / view.slopes.max() > geometry.hidden_range


@pytest.mark.parametrize(
    ("vertex", "expected"),
    [((0.2, 0, 0.1), 0.2), ((0, 0, 0.1), 0), ((0.2, 0, 0.3), 0), ((0.2, 0, 0.199), 0)],
    ids=["ahead", "behind", "above", "coarse"],
)
def test_only_a_vertex_ahead_of_and_well_below_the_camera_hides_floor(vertex, expected):
    assert compute_hidden_range(np.array([vertex]), (0.1, 0, 0.2)) == pytest.approx(expected)
