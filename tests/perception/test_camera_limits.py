import math

import pytest

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.camera_limits import check_camera_limits


def check_mounting(height=0.2, roll=0, pitch=15, yaw=0, fov=90, footprint=None):
    if fov < 140:
        camera = CameraIntrinsics.from_horizontal_fov(math.radians(fov), 640, 480)
    else:
        focal_length = 640 / math.radians(fov)
        camera = CameraIntrinsics(640, 480, *[focal_length] * 2, 320, 240, (0,) * 4, True)
    orientation = tuple(map(math.radians, (roll, pitch, yaw)))
    check_camera_limits(camera, RobotGeometry((0, 0, height), orientation, footprint, 1, "base"))


@pytest.mark.parametrize(
    ("accepted", "rejected", "message"),
    [
        ({"height": 0.04}, {"height": 0.03}, "0.03 m above the floor"),
        ({"height": 0.81, "roll": 10}, {"height": 0.9}, "0.05 to 0.8 m"),
        ({"pitch": 37}, {"pitch": 40}, "pitched 40 degrees down"),
        ({"pitch": -7}, {"pitch": -10}, "pitched 10 degrees up"),
        ({"roll": 180}, {"yaw": 90}, "90 degrees to the left"),
        ({"fov": 54}, {"fov": 45}, "45 degrees wide"),
        ({"fov": 182}, {"fov": 200}, "200 degrees wide"),
        (
            {"height": 0.5, "pitch": 0, "fov": 60, "footprint": ((0.3, 0), (0, 0.1), (0, -0.1))},
            {"height": 0.5, "pitch": 0, "fov": 60},
            "1.2 m beyond the bumper",
        ),
    ],
)
def test_each_limit_is_named(accepted, rejected, message):
    check_mounting(**accepted)
    with pytest.raises(InvalidFrameError, match=message):
        check_mounting(**rejected)
