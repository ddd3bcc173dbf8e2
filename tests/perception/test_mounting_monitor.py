import numpy as np
import pytest

from rover_dqn.perception.mounting_monitor import MountingMonitor
from tests.support.box_room import CAMERA, GEOMETRY, iterate_drive, render_frame


def drive_with_error(degrees):
    # A roll error shows only in turns.
    return iterate_drive(GEOMETRY.camera_orientation + np.radians(degrees), angular=0.5)


def run_monitor(steps):
    """Return the monitor after `steps`, or at its first fault."""
    monitor = MountingMonitor(CAMERA, GEOMETRY)
    for stamp, velocity, frame in steps:
        monitor.add_frame(stamp, velocity, frame.view)
        if monitor.fault:
            break
    return monitor


@pytest.mark.parametrize(
    ("degrees", "name"),
    [
        ((180, 0, 0), "upside down"),
        ((0, 0, 180), "facing backward"),
        ((0, 8, 0), "pitched about 8 degrees further down;"),
        ((0, -13, 0), "pitched about 13 degrees further up;"),
        ((8, 0, 0), "it rolled about 8 degrees to the right"),
    ],
)
def test_wrong_mounting_is_named(degrees, name):
    assert name in run_monitor(drive_with_error(degrees)).fault


@pytest.mark.parametrize("degrees", [(2, 2, 2), (-2, -2, 0)])
@pytest.mark.parametrize("slip_factors", [(1, 1), (3, 1.5)])
def test_small_error_and_wheel_slip_are_no_fault(degrees, slip_factors):
    steps = drive_with_error(degrees)
    assert not run_monitor((t, np.multiply(v, slip_factors), frame) for t, v, frame in steps).fault


@pytest.mark.parametrize("background", [render_frame((0, 0, 0)), np.zeros((120, 160, 3), np.uint8)])
def test_passerby_in_front_of_a_held_robot_is_no_fault(background):
    figure, steps = render_frame((1, 0, 0))[:, :50], []
    for index in range(60):
        frame, column = background.copy(), 4 * index % 110
        frame[:, column : column + 50] = figure
        steps.append((0.2 * index, (0.4, 0), frame))
    monitor = run_monitor(steps)
    assert not monitor.fault and monitor.geometry == GEOMETRY


def test_correct_mounting_among_plain_walls_is_neither_a_fault_nor_changed():
    positions = -1.8 + np.outer(0.06 * np.arange(50), (np.cos(0.8), np.sin(0.8)))
    frames = [render_frame((*position, 0.8), is_plain=True) for position in positions]
    monitor = run_monitor(6 * [(0.2 * i, (0.3, 0), frame) for i, frame in enumerate(frames)])
    assert not monitor.fault and monitor.geometry == GEOMETRY
