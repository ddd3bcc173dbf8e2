"""Encoders from frame stacks of one observation array to features of shape (batch, output_size)."""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.errors import SettingsError
from rover_dqn.learning.networks.patch_convolution import (
    CHANNELS_PER_WORD,
    convolve_distinct_patches,
)
from rover_dqn.learning.options import EncoderOptions

# In gray levels, summed over the color channels.
MAX_GRADIENT_MAGNITUDE = 30
PIXEL_SCALE = 1 / 64
# Smaller uint8 arrays are more likely to be game boards or tables than images.
MIN_IMAGE_SIZE_PIXELS = 16


def compute_gradient_magnitudes(pixels: Tensor) -> Tensor:
    """Return each pixel's difference from its left and its upper neighbor, scaled to [0, 2].

    The color axis of `pixels` (batch, color, frame, row, column) becomes these two directions.
    """

    def sum_magnitudes(differences: Tensor) -> Tensor:
        return reduce(torch.add, differences.abs_().unbind(1))

    horizontal = functional.pad(sum_magnitudes(pixels[..., 1:] - pixels[..., :-1]), (1, 0))
    vertical = functional.pad(
        sum_magnitudes(pixels[..., 1:, :] - pixels[..., :-1, :]), (0, 0, 1, 0)
    )
    magnitudes = torch.stack([horizontal, vertical], dim=1)
    return magnitudes.clamp_(max=MAX_GRADIENT_MAGNITUDE).mul_(2 / MAX_GRADIENT_MAGNITUDE)


class ImageEncoder(nn.Module):
    """A convolutional network. `layout` is one observation's (planes, height, width, colors)."""

    offset: Tensor

    def __init__(self, layout: tuple[int, ...], options: EncoderOptions) -> None:
        super().__init__()
        plane_count, height, width, color_count = layout
        self._stack_shape = (*layout, options.frame_stack)
        self._image_crop, self._uses_gradients = options.compute_image_crop(height), options.edges
        row_count = self._image_crop.stop - self._image_crop.start
        in_channels = options.frame_stack * (2 if options.edges else plane_count * color_count)
        gray_offset = torch.full((1, in_channels, row_count, width), -128 * PIXEL_SCALE)
        self.register_buffer("offset", gray_offset, persistent=options.background)
        self.layers = nn.Sequential()
        for out_channels, kernel_size, stride in options.convolutions:
            padding = options.padding * max(kernel_size - stride + 1, 0) // 2
            convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding)
            nn.init.kaiming_normal_(convolution.weight)
            if options.background:
                nn.init.zeros_(convolution.bias)  # type: ignore[arg-type]
            self.layers.extend([convolution, nn.ReLU(inplace=True)])
            in_channels = out_channels
        try:
            self.output_size = self(torch.zeros(self._stack_shape)).shape[1]
        except RuntimeError:
            raise SettingsError(
                f"A crop of {row_count} rows of a {width}x{height} image is too small for "
                f"learner.convolutions={[list(layer) for layer in options.convolutions]}. "
                "Change learner.convolutions, learner.image_rows or the image size."
            ) from None

    def fit_background(self, images: Tensor) -> None:
        """Set `offset` so that it subtracts the per-pixel median of `images`."""
        sorted_pixels = self._crop_pixels(images).flatten(1, 2).sort(dim=0).values
        self.offset.copy_(sorted_pixels[len(sorted_pixels) // 2] * -PIXEL_SCALE)

    def forward(self, images: Tensor) -> Tensor:
        pixels = self._crop_pixels(images)
        if (features := self._convolve_distinct_patches(pixels)) is not None:
            return features.flatten(1)
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        if self._uses_gradients:
            features = compute_gradient_magnitudes(pixels.contiguous().to(dtype)).flatten(1, 2)
        else:
            channels = pixels.flatten(1, 2).to(dtype)
            features = torch.add(self.offset.to(dtype), channels, alpha=PIXEL_SCALE)
        # The convolutions' output is channels-last, so this flattens it without a copy.
        return self.layers(features).permute(0, 2, 3, 1).flatten(1)

    def _convolve_distinct_patches(self, pixels: Tensor) -> Tensor | None:
        """Return the channels-last features, or None where dense convolutions are needed."""
        is_supported = pixels.is_cpu and pixels.dtype == torch.uint8 and not torch.jit.is_tracing()
        if not is_supported or self._uses_gradients or self.offset.shape[1] % CHANNELS_PER_WORD:
            return None
        channels, baseline = (
            tensor.permute(0, 2, 3, 1).contiguous().numpy()
            for tensor in (pixels.flatten(1, 2), (self.offset / -PIXEL_SCALE).round().short())
        )
        convolutions = [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
        return convolve_distinct_patches(channels, baseline[0], PIXEL_SCALE, convolutions)

    def _crop_pixels(self, images: Tensor) -> Tensor:
        """Return the cropped images with shape (batch, plane * color, frame, row, column)."""
        cropped = images.reshape(-1, *self._stack_shape)[:, :, self._image_crop]
        return cropped.permute(0, 1, 4, 5, 2, 3).flatten(1, 2)


class VectorEncoder(nn.Module):
    """Flattens its input and multiplies it by `scale`, with uint8 values first mapped to [0, 1]."""

    def __init__(self, spec: ArraySpec, frame_stack: int, scale: float) -> None:
        super().__init__()
        self.output_size = frame_stack * math.prod(spec.shape)
        self._scale = scale / 255 if spec.dtype == "uint8" else scale

    def forward(self, vectors: Tensor) -> Tensor:
        flattened = vectors.reshape(-1, self.output_size)
        return flattened.float() * self._scale


class OneHotEncoder(nn.Module):
    """Output i is 1 if the input element `element_indices[i]` equals `category_values[i]`."""

    element_indices: Tensor
    category_values: Tensor

    def __init__(self, spec: ArraySpec, frame_stack: int) -> None:
        super().__init__()
        categories = [category for category in spec.categories for _ in range(frame_stack)]
        pairs = [
            (index, value)
            for index, (start, count) in enumerate(categories)
            for value in range(start, start + count)
        ]
        self.output_size, self._input_size = len(pairs), len(categories)
        element_indices, category_values = torch.tensor(pairs).T
        self.register_buffer("element_indices", element_indices.contiguous(), persistent=False)
        self.register_buffer("category_values", category_values.contiguous(), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        elements = values.reshape(-1, self._input_size).index_select(1, self.element_indices)
        return (elements == self.category_values).float()


def build_encoder(
    spec: ArraySpec, options: EncoderOptions
) -> ImageEncoder | VectorEncoder | OneHotEncoder:
    if spec.categories:
        return OneHotEncoder(spec, options.frame_stack)
    if spec.is_image:
        return ImageEncoder((1, *spec.shape), options)
    if spec.dtype == "uint8" and options.any_image_layout:
        shape = spec.shape
        layouts_by_rank = {
            2: (1, *shape, 1),  # Grayscale.
            3: (*shape, 1) if shape[:1] <= shape[-1:] else (1, *shape),  # Shorter axis: channels.
            4: shape,  # A stack of color frames.
        }
        layout = layouts_by_rank.get(len(shape))
        if layout and min(layout[1:3]) >= MIN_IMAGE_SIZE_PIXELS:
            return ImageEncoder(layout, options)
    return VectorEncoder(spec, options.frame_stack, options.vector_scale)
