"""The conversion of radiance to a camera's frame: exposure, tone curve, blur, noise and JPEG."""

import cv2
import numpy as np


def develop_image(
    radiance: np.ndarray, size: tuple[int, int], is_flawless: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return uint8 RGB of `size` from linear `radiance` (rows, columns, 3), for a random camera."""
    radiance = radiance.astype(np.float32)
    exposure = rng.uniform(0.4, 2) * 0.22 / (radiance[::4, ::4].clip(0, 2).mean() + 1e-4)
    white_balance = np.exp(rng.normal(0, 0.04, 3) + rng.normal(0.03, 0.15) * np.array([1, 0, -1.5]))
    image: np.ndarray = cv2.transform(radiance, np.diag(exposure * white_balance)).clip(0, 1.5)
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    if is_flawless:
        return (255 * cv2.pow(image.clip(0, 1), rng.uniform(0.4, 0.7))).astype(np.uint8)
    if rng.random() < 0.15:  # Motion blur, mostly from turning.
        kernel = np.zeros((9, 9), np.float32)
        offset = rng.integers((-4, -2), (5, 3)) * size[0] // 224
        cv2.line(kernel, (4 - offset).tolist(), (4 + offset).tolist(), (1,))
        image = cv2.filter2D(image, -1, kernel / kernel.sum())
    if rng.random() < 0.12:  # A camera of low resolution.
        width = int(rng.uniform(64, size[0]))
        image = cv2.resize(image, (width, width * 3 // 4), interpolation=cv2.INTER_AREA)
        image = cv2.resize(image, size)
    image = cv2.pow(image.clip(0, 1), rng.uniform(0.4, 0.7))
    image = image * cv2.resize(rng.uniform(0.85, 1.1, (3, 4)).astype(np.float32), size)[..., None]
    saturation = rng.uniform(0.6, 1.4) * (rng.random() > 0.03)
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
    image = image + rng.standard_normal(image.shape, np.float32) * np.float32(
        0.025 * rng.random() ** 3
    )
    pixels = (255 * image).clip(0, 255).astype(np.uint8)
    _, encoded = cv2.imencode(
        ".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 100)))
    )
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
