"""`rover-dqn check`, on model files and on generated worlds."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from rover_dqn.config.check import CheckConfig
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.inspection import figure
from rover_dqn.evaluation.inspection.command import run_check
from rover_dqn.evaluation.inspection.summary import format_summary_table
from tests.support.model_files import build_box_model, write_robot, write_world

# A room of 6 by 4 m around (10, 20). A partition at x = 11.5 closes off its east end.
WALL_MODELS = (
    build_box_model("east_wall", 13, 20, 0.5, "0.1 4 1")
    + build_box_model("west_wall", 7, 20, 0.5, "0.1 4 1")
    + build_box_model("north_wall", 10, 22, 0.5, "6 0.1 1")
    + build_box_model("south_wall", 10, 18, 0.5, "6 0.1 1")
    + build_box_model("partition", 11.5, 20, 0.5, "0.1 4 1")
)
RED_MATERIAL = "<material><ambient>1 0 0 1</ambient><diffuse>1 0 0 1</diffuse></material>"
NO_CHILD_PROCESS_PROGRAM = """
import sys
from rover_dqn import cli
from rover_dqn.utils.processes import ProcessGroup
del ProcessGroup.start_process
try:
    cli.main()
except SystemExit as exit:
    assert not exit.code and not {"torch", "rclpy"} & sys.modules.keys()
"""


def check_files(**settings):
    return run_check(CheckConfig.parse_values(settings))


@pytest.fixture
def world_path(tmp_path):
    models = WALL_MODELS.replace("</visual>", f"{RED_MATERIAL}</visual>")
    return write_world(tmp_path / "my {room}.world", models)


def test_json_describes_the_files_without_pytorch_ros_or_a_simulator(world_path, tmp_path):
    flags = ["--world", world_path, "--robot", write_robot(tmp_path / "robot.urdf"), "--json"]
    command = [sys.executable, "-c", NO_CHILD_PROCESS_PROGRAM, "check", *flags]
    summary = json.loads(subprocess.check_output(command))
    expected = {
        **{"camera_height": 0.31, "camera_pitch": 0.2, "camera_x": 0.13, "horizontal_fov": 1.4},
        **{"length": 0.4, "width": 0.4, "wheel_radius": 0.05, "wheel_separation": 0.3},
        **{"max_linear_speed": 0.26, "texture_count": 0},
    }
    assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=0.005)
    assert summary["world_size"] == pytest.approx([6.1, 4.1], abs=0.01)
    assert summary["free_area"] == pytest.approx(4.4 * 3.9, rel=0.03)
    assert summary["shipped_policies"]["shipped"] == {"fits": True, "reason": None}


@pytest.mark.parametrize("world", ["arenas", "Varied", "dev-rooms"])
def test_generated_world_and_reference_rover_need_no_file(world):
    summary = check_files(world=world)
    assert summary["camera_pitch"] == pytest.approx(math.radians(15), abs=1e-5)
    assert 0.3 < summary["free_area"] / math.prod(summary["world_size"]) < 1
    assert summary["warnings"] == [] and summary["shipped_policies"]["shipped"]["fits"]
    table = format_summary_table(summary)
    assert "100.0° wide, 0.220 m high, pitched 15° down" in table and world.lower() in table


def test_table_names_what_was_left_out(tmp_path):
    actor = "<actor name='pedestrian'><skin><filename>walk.dae</filename></skin></actor>"
    summary = check_files(world=write_world(tmp_path / "{0}.world", WALL_MODELS + actor))
    [warning] = [text for text in summary["warnings"] if "pedestrian" in text]
    table = format_summary_table(summary)
    assert warning in table and "{0}.world" in table


def test_image_shows_the_plan_in_file_coordinates_beside_gazebo_frames(
    world_path, tmp_path, monkeypatch
):
    figures, draw_setup = [], figure.draw_setup
    monkeypatch.setattr(
        figure, "draw_setup", lambda *args: figures.append(draw_setup(*args)) or figures[-1]
    )
    check_files(world=world_path, image=tmp_path / "plan é.png")
    pixels = np.asarray(Image.open(tmp_path / "plan é.png").convert("RGB"), int)
    plan_axes, *frame_axes = figures[0].axes

    def get_color(axes, point):
        column, row = axes.transData.transform(point).astype(int)
        return pixels[-1 - row, column]

    assert get_color(plan_axes, (12.3, 20)).tolist() == [213] * 3  # Behind the partition.
    assert min(get_color(plan_axes, (x, 21.9)).max() for x in np.linspace(11.4, 11.6, 40)) < 100
    assert len(frame_axes) == figure.FRAME_COUNT
    for axes, footprint in zip(frame_axes, plan_axes.patches[1::2], strict=True):
        x, y = footprint.get_xy().mean(axis=0)
        assert 7.4 < x < 11.1 and 18.4 < y < 21.6
        red, green, _ = get_color(axes, (160, 80))  # Just above the horizon.
        assert red > 50 > green


@pytest.mark.parametrize(
    ("name", "message"), [("plan.txt", "must end in"), ("missing/plan.png", "does not exist")]
)
def test_unwritable_image_is_rejected(name, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        check_files(image=tmp_path / name)
