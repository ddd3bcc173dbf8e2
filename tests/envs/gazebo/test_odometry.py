import numpy as np
import pytest

from rover_dqn.envs.gazebo.odometry import DriftingOdometry


@pytest.mark.parametrize("seed", range(4))
def test_odometry_errors_have_the_size_of_the_drift(seed):
    """The first rover drives 10 m along y, and the second makes one rotation."""
    odometry, rng = DriftingOdometry(2, 0.02), np.random.default_rng(seed)
    for rover_index in range(2):
        odometry.sample_errors(rover_index, rng)
    for fraction in np.linspace(0, 1, 200):
        yaw = np.angle(np.exp(2j * np.pi * fraction))
        poses = np.array([(1, 10 * fraction, np.pi / 2), (3, 4, yaw)])
        errors = odometry.update_poses(poses, np.full(2, fraction == 0)) - poses
    np.testing.assert_allclose(abs(errors[0, :2]), 0.2, atol=0.01)
    np.testing.assert_allclose(abs(errors[1]), (0, 0, 0.04 * np.pi), atol=1e-9)
    np.testing.assert_equal(odometry.update_poses(poses, np.ones(2, bool)), poses)
