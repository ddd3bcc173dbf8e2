"""Domain randomization of the camera."""

import numpy as np
import pytest
from scipy import ndimage

from rover_dqn.envs.gazebo.randomization import DomainRandomizer


def test_camera_noise_matches_reference_implementation():
    rng = np.random.default_rng(0)
    randomizer = DomainRandomizer(6, (20, 16), rng)
    images = rng.integers(0, 256, (6, 16, 20, 3), np.uint8)
    for rover_index in range(6):
        randomizer.sample_parameters(rover_index)
    for rover_index, actual in enumerate(randomizer.apply_camera_noise(images, np.zeros(6))):
        blur_weight = randomizer._blur_weights[rover_index]
        kernel, blurred = [blur_weight, 1 - 2 * blur_weight, blur_weight], images[rover_index]
        for axis in (0, 1):
            blurred = ndimage.convolve1d(blurred.astype(float), kernel, axis, mode="nearest")
        tone_curves = randomizer._tone_curves[rover_index]
        noise = actual - tone_curves[np.arange(3), blurred.round().astype(int)].clip(0, 255)
        assert noise.std() == pytest.approx(randomizer._noise_std[rover_index], abs=0.5)
        assert abs(noise.mean()) < 0.5
