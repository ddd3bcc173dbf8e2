"""The range estimator's ground truth, and its training in a resumed run."""

import shutil
from contextlib import closing

import gymnasium
import numpy as np

from rover_dqn.envs.gazebo.backend.protocol import StepRequest
from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from rover_dqn.training.run import train
from tests.support.paths import STORED


def test_ground_truth_ranges_match_floor_boundary_and_delays_reduce_speed():
    with closing(gymnasium.make_vec("rover_dqn/Rover-v0", 8, image_size=(96, 72))) as env:
        observation, info = env.reset(seed=1)
        pitch, focal_length = np.radians(15), 48 / np.tan(np.radians(50))
        expected_rows = 36 + focal_length * np.tan(np.arctan(0.22 / info["ranges"]) - pitch)
        images = observation["image"][:, :47].astype(int)
        floor_colors = np.array(
            [scene.colors[scene.floor.material_index] for scene in env.fleet.scenes]
        )
        floor_mask = abs(images - floor_colors[info["arena"], None, None]).max(axis=3) <= 6
        boundary_rows = 47 - floor_mask[:, ::-1].cumprod(axis=1).sum(axis=1)
        row_errors = abs(boundary_rows - expected_rows.clip(None, 47))
        assert (row_errors < 1.6)[info["ranges"] < 4].mean() > 0.95

        request = StepRequest.make_idle(8)._replace(
            commands=np.tile([0.5, 0], (8, 1)), delays=np.arange(8) % 4 * 0.05
        )
        speeds = env.fleet.simulator.step(request).velocities[:4, 0]
        np.testing.assert_allclose(speeds, [0.4, 0.3, 0.2, 0.1], atol=0.05)


def test_range_estimator_training_continues_in_stored_run(tmp_path):
    run_directory = shutil.copytree(STORED / "format_1_ranges", tmp_path / "run")

    def read_update_count():
        state = checkpoint.load_state(run_directory / "checkpoint.safetensors")
        return state["agent"]["range_learner"]["updates"]

    initial_update_count = read_update_count()
    assert Policy.load(run_directory).spec.steps == 80
    train(resume=True, steps=120, out=run_directory)
    assert read_update_count() == initial_update_count + 2
    assert Policy.load(run_directory).spec.steps == 120
