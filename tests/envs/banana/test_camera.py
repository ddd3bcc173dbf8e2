"""The camera of the built-in banana world."""

import numpy as np
import pytest
import torch

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.envs.banana import camera
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.processors.color_grid import ColorGridEncoder
from tests.support.banana_arenas import build_arena


def test_camera_projects_objects_at_the_pinhole_position_and_size():
    [image] = camera.render_frames(
        *build_arena({0: (10, 2, 90), 30: (10, -2, 0), 31: (14, 2.8, 90)})
    )
    focal_length = 42 / np.tan(np.radians(20))
    sky_color, floor_color = image[0, 0], image[-1, 0]
    assert sky_color.tolist() == [214, 185, 149] and floor_color.tolist() == [228, 215, 200]
    wall_mask = (image[:, 0] != sky_color).any(1) & (image[:, 0] != floor_color).any(1)
    assert wall_mask.sum() == pytest.approx(4.5 / 49.5 * focal_length, abs=1)
    _, yellow_columns = np.nonzero((image == (250, 187, 38)).all(axis=2))
    assert yellow_columns.mean() == pytest.approx(41.5 - 2 / 10 * focal_length, abs=1)
    assert np.ptp(yellow_columns) + 1 == pytest.approx(2.25 / 10 * focal_length, abs=1.5)
    _, blue_columns = np.nonzero(image[:, 42:, 2] > 2.0 * image[:, 42:, 0])
    assert blue_columns.mean() == pytest.approx(2 / 10 * focal_length, abs=2)


def test_color_grid_detects_one_banana_pixel_and_ignores_the_floor():
    image = np.full((1, 84, 84, 3), camera.FLOOR_COLOR)
    image[0, 42, 0], image[0, 80:, 80:] = camera.YELLOW_COLOR, camera.BLUE_SHADES[0]
    options = LearnerOptions(image_rows=(0.5, 1), patches=(7, 21))
    encoder = ColorGridEncoder(ArraySpec((84, 84, 3), "uint8"), options)
    cells = encoder(torch.from_numpy(image)).view(3, 7, 21)
    assert cells.nonzero().tolist() == [[0, 0, 0], [1, 6, 20], [2, 6, 20]]
    assert cells[cells > 0].tolist() == [64, 255, 255]
