import json
import math

import cv2
import numpy as np
import pytest

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import RoverError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.canonical_view import HALF_SIZE, CanonicalView
from rover_dqn.perception.range_estimator import RangeEstimator, decode_mixture
from tests.support.box_room import CAMERA, GEOMETRY, iterate_drive
from tests.support.paths import ROVER_POLICY, SHARED

CORRIDORS = SHARED / "real_frames/corridors"


def make_view(camera, height, pitch_degrees):
    orientation = 0, math.radians(pitch_degrees), 0
    return CanonicalView(camera, RobotGeometry((0, 0, height), orientation, None, 0.45, "base"))


def test_a_beam_has_the_median_range_and_bearings_increase_to_the_left():
    view = make_view(CameraIntrinsics.from_horizontal_fov(1.2, 320, 240), 0.3, 10)
    mixture = np.zeros((3, 3, len(view.bearings)))
    mixture[1] = [[2], [1], [0.2]]
    mixture[0] = np.log([[0.1], [0.1], [0.8]])
    mixture[0, :, 10] = np.log([0.3, 0.3, 0.4])  # In the left half of the image.
    scan = decode_mixture(mixture, view)
    [index] = np.flatnonzero(np.isfinite(scan.ranges))
    assert scan.ranges[index] == 1 and scan.bearings[index] > 0
    assert np.isposinf(scan.ranges[5:40]).all() and (np.diff(scan.bearings) > 0).all()


@pytest.mark.skipif(not CORRIDORS.is_dir(), reason=f"{CORRIDORS} is absent")
def test_shipped_estimator_finds_the_obstacles_in_photographs():
    index = json.loads((CORRIDORS / "frames.json").read_text())
    camera = CameraIntrinsics(*(index[key] for key in ("width", "height", "fx", "fy", "cx", "cy")))
    frames, estimator, ratios = index["frames"][::6], RangeEstimator(), []
    view = make_view(camera, 0.5, np.median([frame["pitch_degrees"] for frame in frames]))
    for frame in frames:
        pixels = cv2.imread(str(CORRIDORS / frame["image"]))[..., ::-1].copy()
        scan = estimator.estimate_scan(pixels, view)
        for bearing, expected in zip(range(-24, 25, 2), frame["ranges"], strict=True):
            if expected and expected <= 2:
                beam_mask = abs(np.degrees(scan.bearings) - bearing) <= 1
                ratios.append(scan.ranges[beam_mask].min() / expected)
    assert len(ratios) > 100 and np.mean(abs(np.array(ratios) - 1) <= 0.15) > 0.75


def test_scans_on_several_threads_equal_those_of_single_frames():
    frames = np.array([frame for _, _, frame in iterate_drive(step_count=3)])
    estimator, view = RangeEstimator(thread_count=2), CanonicalView(CAMERA, GEOMETRY, HALF_SIZE)
    for scan, frame in zip(estimator.estimate_scans(frames, view), frames, strict=True):
        np.testing.assert_array_equal(scan.ranges, estimator.estimate_scan(frame, view).ranges)


def test_a_policy_file_is_not_an_estimator():
    with pytest.raises(RoverError, match="is not a range estimator"):
        RangeEstimator(ROVER_POLICY)
