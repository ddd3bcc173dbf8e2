"""Domain randomization of each rover's camera and drive."""

import numba
import numpy as np

from rover_dqn.envs.gazebo.robot import CameraPerturbation

# Of a camera's x, y and z in meters, and of its roll, pitch and yaw in radians.
CAMERA_POSE_STD = np.array([0.005, 0.003, 0.005, *np.radians([0.7, 0.7, 0.7])])
MAX_DELAY_SECONDS = 0.15
ODOMETRY_DRIFT = 0.02
_INTENSITY_LEVELS = np.linspace(0, 1, 256)


class DomainRandomizer:
    """Samples each rover's `camera_perturbations` once, and its other parameters per episode."""

    def __init__(
        self,
        rover_count: int,
        image_size: tuple[int, int],
        rng: np.random.Generator,
        uses_antialiasing: bool = True,
    ) -> None:
        self._rng = rng
        # A real pixel averages over its area. Without antialiasing, a network that learns from
        # frames could detect obstacles by their aliased edges.
        self.camera_perturbations = [
            CameraPerturbation(
                pose_offset=tuple(rng.normal(0, CAMERA_POSE_STD)),
                antialiasing_samples=4 if uses_antialiasing and rover_index % 4 < 3 else 0,
            )
            for rover_index in range(rover_count)
        ]
        self.delays = np.zeros(rover_count)  # Of the commands, in seconds.
        self._traction = np.ones((rover_count, 2))
        self._tone_curves = np.zeros((rover_count, 3, 256), np.float32)
        self._blur_weights, self._noise_std = np.zeros((2, rover_count), np.float32)
        # Sampling noise is slow, so each frame uses a random slice of this buffer.
        self._noise = rng.standard_normal(8 * 3 * np.prod(image_size), np.float32)

    def sample_parameters(self, rover_index: int) -> None:
        """Sample the delay, traction, tone curves, blur and noise of a rover's next episode."""
        rng = self._rng
        self.delays[rover_index] = max(rng.uniform(-MAX_DELAY_SECONDS / 2, MAX_DELAY_SECONDS), 0)
        self._traction[rover_index] = 1 - rng.random() * rng.uniform(0, (0.15, 0.25))
        channel_gains = np.exp(rng.uniform(-1.0, 0.4) * rng.random() + rng.normal(0, 0.08, (3, 1)))
        gamma = np.exp(rng.normal(0, 0.25))
        self._tone_curves[rover_index] = 255 * channel_gains * _INTENSITY_LEVELS**gamma
        self._blur_weights[rover_index] = 0.03 + 0.2 * rng.random() ** 2
        self._noise_std[rover_index] = 4 * rng.random() ** 3

    def apply_wheel_slip(self, commands: np.ndarray) -> np.ndarray:
        """Return `commands`, rows of (m/s, rad/s), with traction loss and a random yaw drift."""
        yaw_drift = self._rng.normal(0, 0.1, len(commands)) * commands[:, 0]
        return commands * self._traction + np.outer(yaw_drift, (0, 1))

    def apply_camera_noise(self, images: np.ndarray, yaw_rates: np.ndarray) -> np.ndarray:
        """Apply blur, then exposure, white balance and gamma, then sensor noise.

        `images` is uint8, shape (rover_count, height, width, 3). The horizontal blur increases with
        `yaw_rates`, in rad/s.
        """
        horizontal_blur = (self._blur_weights * (1 + np.abs(yaw_rates) / 3)).astype(np.float32)
        noise_offsets = self._rng.integers(len(self._noise) - images[0].size, size=len(images))
        return _degrade_images(
            images,
            horizontal_blur,
            self._blur_weights,
            self._tone_curves,
            self._noise_std,
            self._noise,
            noise_offsets,
        )


@numba.njit(cache=True, fastmath=True)
def _degrade_images(
    images: np.ndarray,
    horizontal_blur: np.ndarray,
    vertical_blur: np.ndarray,
    tone_curves: np.ndarray,
    noise_std: np.ndarray,
    noise: np.ndarray,
    noise_offsets: np.ndarray,
) -> np.ndarray:
    """Apply a separable three-tap blur, a tone curve for each channel, and noise, in one pass."""
    image_count, height, width, _ = images.shape
    rows = images.reshape(image_count, height, -1)
    output = np.empty((image_count, height, 3 * width), np.uint8)
    blurred_row = np.empty(3 * width + 6, np.float32)  # Padded with one pixel at each end.
    for index in range(image_count):
        for y in range(height):
            row = rows[index, y]
            above, below = rows[index, max(y - 1, 0)], rows[index, min(y + 1, height - 1)]
            for x in range(3 * width):
                center = np.float32(row[x])
                laplacian = np.float32(above[x]) + below[x] - center - center
                blurred_row[x + 3] = center + vertical_blur[index] * laplacian
            blurred_row[:3], blurred_row[-3:] = blurred_row[3:6], blurred_row[-6:-3]
            row_noise = noise[noise_offsets[index] + 3 * width * y :]
            for x in range(3 * width):
                center = blurred_row[x + 3]
                laplacian = blurred_row[x] + blurred_row[x + 6] - center - center
                level = int(center + horizontal_blur[index] * laplacian + 0.5)
                intensity = tone_curves[index, x % 3, level] + noise_std[index] * row_noise[x]
                output[index, y, x] = min(max(intensity + 0.5, 0), 255)
    return output.reshape(images.shape)
