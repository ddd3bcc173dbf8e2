"""Random textures: a base color under a few layers of noise, grids, stripes and polygons."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

ImageSize = tuple[int, int]  # Width and height.
# About the width of a pixel on the nearest part of the floor that the camera sees.
TEXEL_SIZE_METERS = 0.014


class _Tile(NamedTuple):
    """One period of a repeating layer."""

    alpha: np.ndarray  # In [0, 1], at any resolution.
    size: np.ndarray  # The width and height that it covers, in texels.


def sample_color(rng: np.random.Generator) -> np.ndarray:
    """Return an RGB color in [0, 255]."""
    gray = 255 * rng.uniform(0.03, 0.95) ** 0.6
    return gray + rng.uniform(0.1, 1) * (rng.uniform(0, 255, 3) - gray)


def sample_texture(
    size: ImageSize,
    base_color: np.ndarray,
    angle: float,
    rng: np.random.Generator,
    plain_probability: float = 0.2,
) -> Image.Image:
    """Return `base_color` under up to three layers, which are rotated by `angle` radians."""
    texture = Image.new("RGB", size, _convert_to_rgb(base_color))
    for _ in range(rng.integers(1, 4) * (rng.random() > plain_probability)):
        tile = _TILE_SAMPLERS[rng.integers(len(_TILE_SAMPLERS))](rng)
        if rng.random() < 0.35:
            color = sample_color(rng)
        else:
            color = base_color * rng.choice([0.1, 0.4, 1.7])
        opacity = 255 * 0.15 ** (rng.random() ** 2)
        texture.paste(_convert_to_rgb(color), mask=_repeat_tile(tile, opacity, size, angle, rng))
    return texture


def sample_value_noise(
    size: ImageSize, grid_size: int, min_level: float, rng: np.random.Generator
) -> Image.Image:
    """Return a grayscale image that interpolates a grid of random levels in [`min_level`, 1]."""
    levels = (255 * rng.uniform(min_level, 1, (grid_size, grid_size))).astype(np.uint8)
    return Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR)


def _convert_to_rgb(color: np.ndarray) -> tuple[int, ...]:
    return tuple(color.clip(0, 255).astype(int).tolist())


def _repeat_tile(
    tile: _Tile, opacity: float, size: ImageSize, angle: float, rng: np.random.Generator
) -> Image.Image:
    """Return a mask of `size` with levels up to `opacity`, tiled from a random offset."""
    width, height = np.maximum(tile.size.round().astype(int), 2).tolist()
    tile_image = Image.fromarray((tile.alpha * opacity).astype(np.uint8))
    tile_image = tile_image.resize((width, height), Image.Resampling.BILINEAR)
    diagonal = int(np.hypot(*size)) + 2
    tiled_mask = np.tile(np.asarray(tile_image), (diagonal // height + 2, diagonal // width + 2))
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.array([[cos, -sin], [sin, cos]])
    translation = diagonal / 2 + rng.random(2) * (width, height) - rotation @ size / 2
    affine = np.column_stack([rotation, translation]).ravel().tolist()
    return Image.fromarray(tiled_mask).transform(size, Image.Transform.AFFINE, affine)


def _sample_cell_size(min_meters: float, max_meters: float, rng: np.random.Generator) -> np.ndarray:
    """Return a log-uniform width and height in texels, equal with probability 0.5."""
    size = min_meters * (max_meters / min_meters) ** rng.random(2) / TEXEL_SIZE_METERS
    return size if rng.random() < 0.5 else size[[0, 0]]


def _sample_noise_tile(rng: np.random.Generator) -> _Tile:
    """Return value noise that is smooth, thresholded, or reduced to one contour line."""
    cell_size = _sample_cell_size(0.012, 0.4, rng)
    grid = rng.random((int(200 / cell_size[1]), int(200 / cell_size[0]))).astype(np.float32)
    noise = np.asarray(Image.fromarray(grid).resize((200, 200), Image.Resampling.BICUBIC))
    threshold = rng.uniform(0.4, 0.8)
    variants = [noise, (noise - threshold) * 10, 1 - abs(noise - threshold) * 12]
    return _Tile(variants[rng.choice(3, p=(0.5, 0.3, 0.2))].clip(0, 1), np.full(2, 200))


def _sample_grid_tile(rng: np.random.Generator) -> _Tile:
    """Return cells with random or alternating shades, and optionally joints and offset rows."""
    cell_size, grid_size = _sample_cell_size(0.06, 0.9, rng).round().astype(int), 4
    width, height = cell_size
    y, x = np.ogrid[: grid_size * height, : grid_size * width]
    offset_variants = [np.zeros(grid_size), np.arange(grid_size) / 2, rng.random(grid_size)]
    row_offsets = offset_variants[rng.integers(3)]
    x = x + (row_offsets * width).astype(int)[y // height]
    shades = rng.random((grid_size, grid_size)) * rng.choice([0, 0.4, 1])
    if rng.random() < 0.3:
        shades = np.indices((grid_size, grid_size)).sum(axis=0) % 2.0
    alpha = shades[y // height, x // width % grid_size]
    if not shades.any() or rng.random() < 0.5:
        joint_width = rng.choice([1, 1, 2, 3])
        alpha[(x % width < joint_width) | (y % height < joint_width)] = 1
    return _Tile(alpha, grid_size * cell_size)


def _sample_stripe_tile(rng: np.random.Generator) -> _Tile:
    """Return vertical stripes, horizontal stripes, or both."""
    row = np.repeat(rng.random(rng.integers(2, 12)) ** 2, 16)
    row = (row / row.max())[None]
    alpha = [row, row.T, (row + row.T) / 2][rng.choice(3, p=(0.45, 0.3, 0.25))]
    return _Tile(alpha, np.full(2, _sample_cell_size(0.08, 1.5, rng)[0]))


def _sample_polygon_tile(rng: np.random.Generator) -> _Tile:
    """Return regular polygons: a few repeat as a motif, and many resemble debris."""
    polygon_count = int(200 ** rng.random())
    image = Image.new("L", (128, 128))
    image_draw, radius = ImageDraw.Draw(image), rng.uniform(15, 55) / polygon_count**0.5
    angles = np.linspace(0, 2 * np.pi, rng.integers(4, 10)) + rng.uniform(0, 7, (polygon_count, 1))
    centers = rng.uniform(radius, 128 - radius, (polygon_count, 1, 2))
    for vertices in centers + radius * np.dstack([np.cos(angles), np.sin(angles)]):
        image_draw.polygon(vertices.ravel().tolist(), int(rng.integers(100, 256)))
    return _Tile(np.asarray(image) / 255, _sample_cell_size(0.08, 0.6, rng) * polygon_count**0.35)


# A repeated entry is twice as likely.
_TILE_SAMPLERS = [
    _sample_noise_tile,
    _sample_noise_tile,
    _sample_grid_tile,
    _sample_grid_tile,
    _sample_stripe_tile,
    _sample_polygon_tile,
]
