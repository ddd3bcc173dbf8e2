"""Detection of a covered or unlit lens."""

from functools import cache

import cv2
import numpy as np

from rover_dqn.errors import InvalidFrameError

BLOCK_SIDE = 4  # In pixels of the view.
MIN_STRUCTURE_STD, MIN_FINE_STRUCTURE_STD = 0.8, 3.0  # In gray levels.
FINE_WIDTH_PIXELS = 320
# Demosaicing, compression and resampling correlate neighboring pixels, so the mean of a block
# keeps up to this many times the variance that independent noise would leave.
NOISE_CORRELATION_FACTOR = 6


def check_not_blank(view: np.ndarray, frame: np.ndarray | None = None) -> None:
    """Raise if the RGB `view` holds only sensor noise and a smooth gradient, such as vignetting.

    `frame` is its source at full resolution, which distinguishes a fine carpet from noise.
    """
    if _has_structure(view, MIN_STRUCTURE_STD):
        return
    if frame is not None:
        scale = min(FINE_WIDTH_PIXELS / frame.shape[1], 1)
        gray_frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)  # Noise in the hue is coarser.
        fine_view = cv2.resize(gray_frame, None, None, scale, scale, cv2.INTER_AREA)
        if _has_structure(fine_view[..., None], MIN_FINE_STRUCTURE_STD):
            return
    raise InvalidFrameError("the frame is blank; check the lens and the light")


def _has_structure(view: np.ndarray, min_std: float) -> bool:
    """Return whether the blocks of `view` vary by `min_std` gray levels more than noise would."""
    height, width, channel_count = view.shape
    grid_size = width // BLOCK_SIDE, height // BLOCK_SIDE
    pixels = view.astype(np.float32)
    block_means = cv2.resize(pixels, grid_size, interpolation=cv2.INTER_AREA).reshape(
        -1, channel_count
    )
    basis = _compute_quadratic_basis(*grid_size)
    residual_variance = np.var(block_means - basis @ (basis.T @ block_means), axis=0)
    # For Gaussian noise, the median absolute difference of two samples is 0.95 deviations.
    noise_std = np.median(np.abs(pixels[::2, 2::2] - pixels[::2, :-2:2]), axis=(0, 1)) / 0.95
    noise_variance = NOISE_CORRELATION_FACTOR * (noise_std / BLOCK_SIDE) ** 2
    return bool((residual_variance - noise_variance).max() >= min_std**2)


@cache
def _compute_quadratic_basis(width: int, height: int) -> np.ndarray:
    """Return an orthonormal basis, shape (height * width, 6), of the quadratics over a grid."""
    y, x = np.mgrid[:height, :width].reshape(2, -1)
    return np.linalg.qr(np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y]))[0]
