from contextlib import closing

import cv2
import gymnasium
import numpy as np
import pytest

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.navigation.goal import Goal
from rover_dqn.runtime.status import DriveState
from tests.support.paths import GOAL_POLICY, ROVER_POLICY, SHARED
from tests.support.pipeline_harness import TEXTURE, PipelineHarness
from tests.support.policies import build_rover_policy

PHOTOGRAPHS = SHARED / "real_frames"


@pytest.fixture(scope="module", params=[0, 5], ids=["straight", "turning"])
def policy(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.onnx"
    path.write_bytes(build_rover_policy(fixed_action=request.param)[1])
    return path


@pytest.mark.parametrize("max_linear_speed", [0.1, 0.5])
def test_frozen_image_stops_within_a_second_and_enabling_does_not_restart(policy, max_linear_speed):
    harness = PipelineHarness(policy, max_linear_speed=max_linear_speed)
    assert harness.advance_time(1)[-1]
    assert not any(harness.advance_time(8, lambda _: TEXTURE)[9:])
    harness.pipeline.enable(harness.now)
    assert not any(harness.advance_time(2, lambda _: TEXTURE))
    assert "frozen" in harness.pipeline.status.reason
    assert harness.advance_time(0.5)[-1]


def test_policy_with_an_estimator_stops_on_frozen_and_blank_frames(tmp_path):
    (tmp_path / "policy.onnx").write_bytes(build_rover_policy(0, estimator="shipped")[1])
    harness = PipelineHarness(tmp_path)
    assert harness.advance_time(0.5)[-1]
    for frame, reason in ((TEXTURE, "frozen"), (np.full_like(TEXTURE, 20), "blank")):
        assert not harness.advance_time(1.2, lambda _, frame=frame: frame)[-1]
        assert reason in harness.pipeline.status.reason and harness.pipeline.scan is None


@pytest.mark.parametrize("agent", AGENT_PRESETS)
def test_policy_of_each_agent_drives(agent, tmp_path):
    (tmp_path / "policy.onnx").write_bytes(
        build_rover_policy(fixed_action=2, **AGENT_PRESETS[agent])[1]
    )
    harness = PipelineHarness(tmp_path)
    assert all(harness.advance_time(1)[2:]) and harness.velocity == (0.4, -0.6)


def test_repeated_image_at_rest_is_not_a_fault():
    harness = PipelineHarness(GOAL_POLICY)
    harness.advance_time(20, lambda _: TEXTURE)
    assert harness.pipeline.status.state is DriveState.WAITING_FOR_GOAL
    harness.pipeline.set_goal(Goal.from_position("odom", 3, 0), harness.now)
    assert all(harness.advance_time(0.6, lambda _: TEXTURE)[1:])


def test_repeated_image_of_a_featureless_floor_is_not_a_fault(policy, tmp_path):
    (tmp_path / "hall.sdf").write_text(
        '<sdf version="1.9"><world name="hall"><model name="posts"><static>true</static>'
        '<link name="posts">'
        + "".join(
            f'<collision name="post_{x}"><pose>{x} {x} 0.5 0 0 0</pose><geometry><box>'
            "<size>1 1 1</size></box></geometry></collision>"
            for x in (-30, 30)
        )
        + "</link></model></world></sdf>"
    )
    arguments = {"world": tmp_path / "hall.sdf", "image_size": (160, 120)}
    with closing(gymnasium.make("rover_dqn/Rover-v0", **arguments)) as env:
        env.reset(seed=0)
        while np.abs(env.reset()[1]["pose"][:2]).max() > 15:
            pass
        frames = [env.step(0)[0]["image"] for _ in range(12)]
    np.testing.assert_array_equal(frames[-1], frames[-4])
    assert all(PipelineHarness(policy).advance_time(60, lambda _: frames[-1])[2:])


@pytest.mark.parametrize("noise_std", [0, 3, 10, 25])
@pytest.mark.parametrize("size", [(160, 120), (640, 480)])
@pytest.mark.parametrize("vignetting", [0, 30])
def test_covered_lens_never_moves_the_robot(noise_std, size, vignetting):
    y, x = np.mgrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    brightness = (20, 14, 30) + vignetting * (2 - x * x - y * y)[..., None]
    rng, harness = np.random.default_rng(0), PipelineHarness(ROVER_POLICY)

    def render(_):
        return rng.normal(brightness, noise_std).clip(0, 255).round().astype(np.uint8)

    assert not any(harness.advance_time(2, render))
    assert "blank" in harness.pipeline.status.reason


@pytest.mark.skipif(not PHOTOGRAPHS.exists(), reason="needs the photographs in ../shared")
def test_photographs_are_not_blank_and_are_detected_when_frozen():
    harness = PipelineHarness(ROVER_POLICY)
    harness.advance_time(1)
    for path in sorted(PHOTOGRAPHS.glob("*/*.jpg"))[::5]:
        pixels = cv2.imread(str(path))
        moving_mask = harness.advance_time(1.2, lambda _, pixels=pixels: pixels)
        assert moving_mask[2] and not any(moving_mask[9:]), path


@pytest.mark.parametrize(("camera_delay", "drives"), [(3, True), (45, False)])
def test_goal_expires_while_the_camera_has_not_started(camera_delay, drives):
    harness = PipelineHarness(GOAL_POLICY)
    harness.pipeline.set_goal(Goal.from_position("odom", 3, 0), harness.now)
    harness.advance_time(camera_delay, render=None)
    assert harness.advance_time(10)[-1] == drives
    assert drives or "expired" in harness.pipeline.status.reason
