"""The step that replaces RGB images with a coarse grid of color features."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.errors import SettingsError
from rover_dqn.learning.options import PreprocessorOptions
from rover_dqn.learning.processors.base import ProcessorStep

# From RGB to yellow, blue and dark. Each feature rises from 0 to 1 over 40 gray levels.
_COLOR_PROJECTIONS = np.array([[0.5, 0.5, -1], [-0.5, -0.5, 1], [-1, 0, 0]]).T / 40
_COLOR_BIASES = np.array([-60, -10, 200]) / 40
# Grid rows grow toward the bottom, where a level camera's pixel rows cover less ground.
_ROW_HEIGHT_RATIO = 1.25


class ColorGridEncoder(nn.Module):
    """Maps RGB images to uint8 features of shape (batch, feature * row * column)."""

    def __init__(self, image_spec: ArraySpec, options: PreprocessorOptions) -> None:
        super().__init__()
        (height, width, _), (row_count, column_count) = image_spec.shape, options.patches
        self._image_crop = crop = options.compute_image_crop(height)
        self.output_size = 3 * row_count * column_count
        row_heights = _ROW_HEIGHT_RATIO ** np.arange(row_count)
        self._row_weights = _compute_pooling_weights(row_heights, crop.stop - crop.start)
        self._column_weights = (
            _compute_pooling_weights(np.ones(column_count), width) * column_count / width
        )
        self._projections = torch.tensor(_COLOR_PROJECTIONS).float()
        self._biases = torch.tensor(_COLOR_BIASES).float()

    def forward(self, images: Tensor) -> Tensor:
        pixels = images[:, self._image_crop].float()
        features = (pixels @ self._projections + self._biases).clamp(0, 1)
        # Rows are summed and not averaged, so that an object one pixel high counts in full.
        pooled_rows = (self._row_weights @ features.permute(0, 3, 1, 2)).clamp(max=1)
        cells = pooled_rows @ self._column_weights.T
        return (cells * 255 + 0.5).to(torch.uint8).reshape(-1, self.output_size)


class ColorGridStep(ProcessorStep):
    """Applies a `ColorGridEncoder` to each RGB image of the observation."""

    def __init__(
        self, observation_specs: Mapping[str, ArraySpec], options: PreprocessorOptions
    ) -> None:
        encoders = {
            key: ColorGridEncoder(spec, options)
            for key, spec in observation_specs.items()
            if spec.is_image and spec.shape[2] == 3
        }
        if not encoders:
            raise SettingsError(
                f"learner.patches={list(options.patches)} requires an RGB image, and the "
                "observation has none. Set it to []."
            )
        super().__init__(
            {key: ArraySpec((encoder.output_size,), "uint8") for key, encoder in encoders.items()}
        )
        self._encoders = encoders

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        return {key: encoder(observation[key]) for key, encoder in self._encoders.items()}, state


def _compute_pooling_weights(relative_sizes: np.ndarray, pixel_count: int) -> Tensor:
    """Return the fraction of each pixel that lies in each cell, shape (cell, pixel)."""
    boundaries = np.cumsum([0, *relative_sizes]) * pixel_count / relative_sizes.sum()
    cumulative_fractions = (boundaries[:, None] - np.arange(pixel_count)).clip(0, 1)
    return torch.tensor(np.diff(cumulative_fractions, axis=0)).float()
