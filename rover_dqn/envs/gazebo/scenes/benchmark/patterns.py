"""Repeating textures for floors, walls and furniture."""

import colorsys
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageFilter
from PIL.ImageDraw import Draw, ImageDraw

TILE_PIXELS = 256
Color = np.ndarray  # RGB in [0, 255].


class Pattern(NamedTuple):
    draw: Callable[[ImageDraw, Color, RandomState], None] | None  # None for a flat color.
    tile_size_meters: float
    noise_std: float  # In gray levels.


def sample_color(
    rng: RandomState, saturation_range: tuple[float, float], value_range: tuple[float, float]
) -> Color:
    """Return a color within the HSV ranges. At least half of the hues are orange or brown."""
    hue = rng.uniform(0.03, 0.13) if rng.rand() < 0.5 else rng.rand()
    saturation, value = rng.uniform(*saturation_range), rng.uniform(*value_range)
    return 255 * np.array(colorsys.hsv_to_rgb(hue, saturation, value))


def render_pattern(pattern: Pattern, color: Color, rng: RandomState) -> Image.Image:
    """Return one tile of `pattern` on the base `color`, smoothed and with Gaussian noise."""
    tile = Image.new("RGB", (TILE_PIXELS, TILE_PIXELS), _convert_to_rgb(color))
    if pattern.draw:
        pattern.draw(Draw(tile), color, rng)
    noise = rng.normal(0, pattern.noise_std, (TILE_PIXELS, TILE_PIXELS, 1))
    pixels = np.asarray(tile.filter(ImageFilter.SMOOTH)) + noise
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _convert_to_rgb(color: Color, brightness: float = 1) -> tuple[int, ...]:
    return tuple((color * brightness).clip(0, 255).astype(int).tolist())


def _draw_wood(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    y = np.arange(0, TILE_PIXELS + 1, 8)
    for offset in rng.uniform(0, TILE_PIXELS, 120):
        x = offset + rng.uniform(0, 4) * np.sin(y / TILE_PIXELS * 2 * np.pi + rng.uniform(0, 6))
        fill = _convert_to_rgb(color, rng.uniform(0.7, 1.15))
        image_draw.line(np.c_[x, y].ravel().tolist(), fill, 2)


def _draw_boards(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    for y in range(0, TILE_PIXELS, 32):
        joint_x, brightness = rng.randint(TILE_PIXELS), rng.uniform(0.75, 1.2)
        image_draw.rectangle((0, y, TILE_PIXELS, y + 32), _convert_to_rgb(color, brightness))
        for x, dy, length in rng.randint(0, (TILE_PIXELS, 32, 120), (14, 3)).tolist():
            fill = _convert_to_rgb(color, brightness * rng.uniform(0.8, 1.1))
            image_draw.line((x, y + dy, x + length, y + dy), fill)
        joints = (0, y, TILE_PIXELS, y, joint_x, y, joint_x, y + 32)
        image_draw.line(joints, _convert_to_rgb(color, 0.45), 2)


def _draw_herringbone(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    brightness, outline = rng.uniform(0.7, 1.2, (16, 16, 2)), _convert_to_rgb(color, 0.5)
    for step, row in product(range(-4, 20), range(-3, 4)):
        x, y = 16 * step + 128 * row, 16 * step
        horizontal, vertical = brightness[x // 16 % 16, y // 16 % 16]
        image_draw.rectangle((x, y, x + 64, y + 16), _convert_to_rgb(color, horizontal), outline)
        image_draw.rectangle((x, y + 16, x + 16, y + 80), _convert_to_rgb(color, vertical), outline)


def _draw_tiles(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    grout_color = _convert_to_rgb(color, rng.choice([0.45, 1.35]))
    for x, y in product(range(0, TILE_PIXELS, 64), repeat=2):
        fill = _convert_to_rgb(color, rng.uniform(0.92, 1.06))
        image_draw.rectangle((x, y, x + 64, y + 64), fill, grout_color, 2)


def _draw_checker(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    fill = _convert_to_rgb(color, rng.uniform(0.2, 0.6))
    for x, y in product(range(0, TILE_PIXELS, 128), repeat=2):
        image_draw.polygon((x + 64, y, x + 128, y + 64, x + 64, y + 128, x, y + 64), fill)


def _draw_terrazzo(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    for center in rng.uniform(0, TILE_PIXELS, (350, 2)):
        vertices = center + rng.normal(0, 4, (4, 2))
        fill = _convert_to_rgb(color * rng.uniform(0.85, 1.15, 3), rng.uniform(0.4, 1.3))
        image_draw.polygon(vertices.ravel().tolist(), fill)


def _draw_marble(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    for start in rng.uniform(-60, TILE_PIXELS, (22, 2)):
        vein = start + rng.normal((5, 3), 5, (30, 2)).cumsum(axis=0)
        fill = _convert_to_rgb(color, rng.uniform(0.6, 0.9))
        # The mask is larger than the tile, because Pillow releases differ in how they clip a line.
        mask = Image.new("1", (3 * TILE_PIXELS, 3 * TILE_PIXELS))
        Draw(mask).line((vein.astype(int) + TILE_PIXELS).ravel().tolist(), 1, rng.randint(1, 4))
        image_draw.bitmap((-TILE_PIXELS, -TILE_PIXELS), mask, fill)
    image_draw.rectangle((0, 0, TILE_PIXELS, TILE_PIXELS), outline=_convert_to_rgb(color, 0.6))


def _draw_tartan(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    for offset in range(16, TILE_PIXELS, 64):
        fill, width = _convert_to_rgb(color * rng.uniform(0.5, 1.3, 3)), rng.randint(4, 24)
        image_draw.line((offset, 0, offset, TILE_PIXELS), fill, width)
        image_draw.line((0, offset, TILE_PIXELS, offset), fill, width)


def _draw_medallions(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    fills = [_convert_to_rgb(color * rng.uniform(0.55, 1.35, 3)) for _ in range(3)]
    for x, y, (layer_index, fill) in product((64, 192), (64, 192), enumerate(fills)):
        image_draw.regular_polygon((x, y, 52 - 16 * layer_index), 4 + 2 * layer_index, 45, fill)


def _draw_stripes(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    fill, width = _convert_to_rgb(color * rng.uniform(0.65, 1, 3)), rng.randint(6, 32)
    for x in range(0, TILE_PIXELS, 64):
        image_draw.rectangle((x, 0, x + width, TILE_PIXELS), fill)


def _draw_bricks(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    for row, column in product(range(12), range(-1, 4)):
        x, y = 64 * column + 32 * (row % 2), row * TILE_PIXELS / 12
        fill = _convert_to_rgb(color, rng.uniform(0.8, 1.1))
        image_draw.rectangle((x, y, x + 64, y + TILE_PIXELS / 12), fill, (190, 185, 175), 2)


def _draw_books(image_draw: ImageDraw, color: Color, rng: RandomState) -> None:
    for y in range(0, TILE_PIXELS, 86):
        image_draw.rectangle((0, y, TILE_PIXELS, y + 76), _convert_to_rgb(color, 0.25))
        for x in range(0, TILE_PIXELS, 10):
            fill = _convert_to_rgb(sample_color(rng, (0.1, 0.9), (0.2, 0.9)))
            image_draw.rectangle((x, y + rng.randint(5, 35), x + 8, y + 76), fill)


PATTERNS = {
    "paint": Pattern(None, 1.0, 1.5),
    "cloth": Pattern(None, 0.8, 10),
    "carpet": Pattern(None, 2.0, 16),
    "wood": Pattern(_draw_wood, 0.6, 3),
    "boards": Pattern(_draw_boards, 1.2, 3),
    "herringbone": Pattern(_draw_herringbone, 1.4, 3),
    "tiles": Pattern(_draw_tiles, 1.4, 2),
    "checker": Pattern(_draw_checker, 0.9, 2),
    "terrazzo": Pattern(_draw_terrazzo, 1.0, 3),
    "marble": Pattern(_draw_marble, 0.8, 2),
    "tartan": Pattern(_draw_tartan, 0.9, 8),
    "medallions": Pattern(_draw_medallions, 0.6, 5),
    "stripes": Pattern(_draw_stripes, 0.7, 2),
    "bricks": Pattern(_draw_bricks, 0.9, 6),
    "books": Pattern(_draw_books, 1.0, 2),
}
