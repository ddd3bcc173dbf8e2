import numpy as np
import pytest

from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.frozen_frame import FrozenFrameDetector


def render_view(pole_column=None):
    """Return smoothly shaded floor, the robot's body, and possibly a pole."""
    view = np.tile(np.arange(40, 232, 4, np.uint8)[:, None, None], (1, 64, 3))
    view[30:, 12:52] = 230, 180, 20
    if pole_column is not None:
        view[:28, pole_column : pole_column + 3] = 0
    return view


def test_body_and_shading_over_open_floor_are_not_frozen_but_a_constant_pole_is():
    detector = FrozenFrameDetector(CameraIntrinsics.from_horizontal_fov(1.75, 64, 48), 0.4, 0.26, 0)
    for view in [*map(render_view, range(0, 60, 3)), *[render_view()] * 10]:
        detector.check_not_frozen(view, (0.5, 0.2), 0.2)
    with pytest.raises(InvalidFrameError, match="frozen"):
        for _ in range(5):
            detector.check_not_frozen(render_view(20), (0.5, 0.2), 0.2)
