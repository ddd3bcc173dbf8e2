"""The monocular range estimator: from a camera frame, the range of an obstacle in each beam.

A beam is `BEAM_WIDTH_PIXELS` adjacent image columns. Its inverse range is
`MIN_RANGE_METERS / range`, at most 1, which follows the row where the obstacle meets the floor.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.errors import SettingsError
from rover_dqn.learning.options import PreprocessorOptions

BEAM_WIDTH_PIXELS = 4
BIN_COUNT = 12
MIN_RANGE_METERS = 0.3
MIN_INVERSE_RANGE = 0.05
MIN_CROP_HEIGHT_PIXELS = 8
INPUT_CHANNEL_COUNT = 5


class ConvolutionBlock(nn.Module):
    """Convolution, batch normalization and ReLU. The weight is a matrix, as Muon requires."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int],
        stride: tuple[int, int] = (1, 1),
        padding: tuple[int, int] = (0, 0),
        dilation: tuple[int, int] = (1, 1),
    ) -> None:
        super().__init__()
        self._weight_shape = (out_channels, *kernel_size, in_channels)
        self._convolution_arguments = (stride, padding, dilation)
        fan_in = in_channels * kernel_size[0] * kernel_size[1]
        self.flat_weight = nn.Linear(fan_in, out_channels, bias=False).weight
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, features: Tensor) -> Tensor:
        weight = self.flat_weight.view(self._weight_shape).permute(0, 3, 1, 2)
        output = functional.conv2d(features, weight, None, *self._convolution_arguments)
        return self.norm(output).relu_()


class RangeEstimator(nn.Module):
    """Classifies each beam's inverse range into `BIN_COUNT` bins."""

    bin_centers: Tensor

    def __init__(self, image_spec: ArraySpec, options: PreprocessorOptions) -> None:
        super().__init__()
        height, width, _ = image_spec.shape
        self.image_crop = options.compute_image_crop(height)
        self.beam_count = width // BEAM_WIDTH_PIXELS
        crop_height = self.image_crop.stop - self.image_crop.start
        if width % BEAM_WIDTH_PIXELS or crop_height < MIN_CROP_HEIGHT_PIXELS:
            raise SettingsError(
                f"learner.range_finder needs an image width that is a multiple of "
                f"{BEAM_WIDTH_PIXELS} and at least {MIN_CROP_HEIGHT_PIXELS} rows within "
                f"learner.image_rows, but the width is {width} and the crop has {crop_height} "
                "rows. Change the image size."
            )
        channels_1, channels_2, channels_3, feature_count = options.range_finder
        feature_height = (crop_height // 2 + 3) // 4
        # The encoder reduces the crop to one row, with one column per beam.
        self.encoder = nn.Sequential(
            ConvolutionBlock(INPUT_CHANNEL_COUNT, channels_1, (4, 4), (2, 2), (1, 1)),
            ConvolutionBlock(channels_1, channels_2, (3, 3), (2, 2), (1, 1)),
            ConvolutionBlock(channels_2, channels_3, (3, 3), (2, 1), (1, 1)),
            ConvolutionBlock(channels_3, feature_count, (feature_height, 1)),
        )
        self.context_blocks = nn.ModuleList(
            ConvolutionBlock(
                feature_count, feature_count, (1, 3), padding=(0, dilation), dilation=(1, dilation)
            )
            for dilation in (1, 3, 7)
        )
        self.head = nn.Linear(feature_count, BIN_COUNT)
        bin_centers = torch.linspace(MIN_INVERSE_RANGE, 1, BIN_COUNT)
        self.register_buffer("bin_centers", bin_centers, persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        """Return logits (batch, beam, bin) for float `crops` (batch, row, column, color)."""
        features = self.encoder(_compute_input_channels(crops).permute(0, 3, 1, 2))
        for block in self.context_blocks:
            features = features + block(features)
        return self.head(features[:, :, 0].transpose(1, 2)).float()

    def estimate_inverse_ranges(self, images: Tensor) -> Tensor:
        """Return the expected inverse ranges (batch, beam) of uncropped `images`."""
        probabilities = self(images[:, self.image_crop].float()).softmax(dim=2)
        return (probabilities * self.bin_centers).sum(dim=2)

    def extract_training_samples(self, batch: StepBatch) -> dict[str, np.ndarray]:
        """Return the cropped images as "band", and each beam's true range in meters as "ranges"."""
        column_ranges = batch.info["ranges"].reshape(len(batch.env_indices), -1, BEAM_WIDTH_PIXELS)
        crops = batch.observation["image"][:, self.image_crop].copy()
        return {"band": crops, "ranges": column_ranges.min(axis=2)}

    def compute_loss(self, crops: Tensor, ranges: Tensor) -> Tensor:
        """Return the cross-entropy with a two-hot encoding of the inverse of `ranges`."""
        inverse_ranges = (MIN_RANGE_METERS / ranges.clamp(min=MIN_RANGE_METERS))[..., None]
        bin_width = self.bin_centers[1] - self.bin_centers[0]
        targets = (1 - (inverse_ranges - self.bin_centers).abs() / bin_width).clamp(min=0)
        return -(targets * self(crops).log_softmax(dim=2)).sum(dim=2).mean()


def _compute_input_channels(crops: Tensor) -> Tensor:
    """Return, channels last, three colors and the horizontal and vertical gradient magnitudes.

    Each image is normalized, so that its exposure and white balance have no effect.
    """
    subsampled = crops[:, ::BEAM_WIDTH_PIXELS, ::BEAM_WIDTH_PIXELS]
    mean = subsampled.mean(dim=(1, 2), keepdim=True)
    deviation = (subsampled - mean).abs().mean(dim=(1, 2, 3), keepdim=True) + 3
    colors = ((crops - mean) / deviation).permute(0, 3, 1, 2).contiguous()
    horizontal = functional.pad((colors[..., 1:] - colors[..., :-1]).abs().sum(dim=1), (1, 0))
    vertical = functional.pad((colors[:, :, 1:] - colors[:, :, :-1]).abs().sum(dim=1), (0, 0, 1, 0))
    gradients = [4 * magnitude / (magnitude + 0.5) for magnitude in (horizontal, vertical)]
    return torch.stack([*colors.unbind(1), *gradients], dim=3)
