import numpy as np
import pytest
import torch
from torch import nn

from rover_dqn.learning.networks.encoders import ImageEncoder
from rover_dqn.learning.networks.patch_convolution import convolve_distinct_patches
from rover_dqn.learning.options import EncoderOptions


def draw_sprites(rng, batch_size, shape):
    """Return frame stacks with a few rectangles on a shared striped background."""
    stacks = np.zeros((batch_size, *shape), np.uint8) + np.uint8(rng.integers(256))
    stacks[:, ::7] = rng.integers(256)
    for stack in stacks:
        for top, left in rng.integers(30, size=(2, 2)):
            stack[top : top + 3, left : left + 2] = rng.integers(256, size=shape[2:])
    return torch.from_numpy(stacks)


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("padding", [False, True])
def test_features_and_gradients_equal_those_of_dense_convolutions(background, padding, monkeypatch):
    torch.manual_seed(0)
    options = EncoderOptions(
        image_rows=(0.1, 1),
        frame_stack=4,
        convolutions=((16, 4, 3), (32, 3, 2)),
        padding=padding,
        background=background,
    )
    encoder = ImageEncoder((1, 41, 34, 1), options)
    stacks = draw_sprites(np.random.default_rng(0), 9, (41, 34, 1, 4))
    if background:
        encoder.fit_background(stacks)
    output_gradient = torch.randn(9, encoder.output_size)

    def compute_results(images):
        features = encoder(images)
        return features, *torch.autograd.grad(features, [*encoder.parameters()], output_gradient)

    expected = compute_results(stacks.float())
    monkeypatch.delattr(nn.Conv2d, "forward")
    torch.testing.assert_close(compute_results(stacks), expected, atol=1e-3, rtol=1e-4)


def test_bfloat16_approximates_float32_features_and_gradients(monkeypatch):
    torch.manual_seed(0)
    encoder = ImageEncoder((1, 41, 34, 1), EncoderOptions(frame_stack=4))
    stacks = draw_sprites(np.random.default_rng(0), 9, (41, 34, 1, 4))
    monkeypatch.delattr(nn.Conv2d, "forward")

    def compute_results(uses_bfloat16):
        with torch.autocast("cpu", enabled=uses_bfloat16):
            features = encoder(stacks)
        return features, *torch.autograd.grad(features.square().sum(), [*encoder.parameters()])

    for actual, expected in zip(compute_results(True), compute_results(False), strict=True):
        assert 0 < (actual - expected).norm() < 0.05 * expected.norm()


def test_frames_without_duplicate_patches_are_left_to_dense_convolutions():
    noise = np.random.default_rng(0).integers(256, size=(2, 20, 20, 4), dtype=np.uint8)
    baseline = np.zeros(noise.shape[1:], np.int16)
    assert convolve_distinct_patches(noise, baseline, 1, [nn.Conv2d(4, 16, 4, 4)]) is None
