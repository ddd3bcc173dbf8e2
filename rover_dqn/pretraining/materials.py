"""Random materials: paint, photographed textures, tiles and planks, and abstract patterns."""

import cv2
import numpy as np

from rover_dqn.envs.gazebo.scenes.procedural.textures import sample_color, sample_texture
from rover_dqn.pretraining.surfaces import Material

FLOOR_TEXTURE_WIDTH = 512
PALETTE_SIZE = 10


class MaterialSampler:
    """The materials of one room. Many share a theme color, so that contrast is often low."""

    def __init__(
        self, photographs: list[np.ndarray], is_untextured: bool, rng: np.random.Generator
    ) -> None:
        self._photographs, self._is_untextured, self._rng = photographs, is_untextured, rng
        self._theme_probability = 0.0
        self._theme_color = self.sample_color()
        self._theme_probability = rng.choice([0, 0.25, 0.7])
        self._patterns = [self._sample_pattern(128) for _ in range(PALETTE_SIZE)]

    def sample_color(self) -> np.ndarray:
        """Return sRGB in [0, 1]: the theme's color, a gray, an earth tone, or any color."""
        rng = self._rng
        if rng.random() < self._theme_probability:
            color = self._theme_color * rng.uniform(0.75, 1.2) + rng.normal(0, 0.02, 3)
        else:
            gray = rng.uniform(0.05, 0.95) ** 0.8 + rng.normal(0, 0.015, 3)
            earth_tone = rng.uniform(0.3, 0.95) * (
                1 - rng.uniform(0.05, 0.6) * np.array([0, 0.5, 1])
            )
            color = rng.choice([gray, earth_tone, sample_color(rng) / 255], p=(0.45, 0.3, 0.25))
        return color.clip(0.03, 0.97)

    def sample_material(self, plain_probability: float = 0.5) -> Material:
        rng = self._rng
        if self._is_untextured or rng.random() < plain_probability:
            return Material(self.sample_color())
        if rng.random() < 0.6:
            return Material(np.full(3, rng.uniform(0.6, 1)), self._sample_photograph())
        return Material(texture=self._patterns[rng.integers(PALETTE_SIZE)])

    def sample_floor(self) -> Material:
        """Return a floor with grain and stains, and often with tiles or planks."""
        if self._is_untextured:
            return self.sample_material()
        rng, width = self._rng, FLOOR_TEXTURE_WIDTH
        style = rng.choice(["plain", "photograph", "pattern"], p=(0.5, 0.25, 0.25))
        if style == "plain":
            texture = np.full((width, width, 3), 255 * self.sample_color(), np.float32)
        elif style == "photograph":
            half = np.vstack([photograph := self._sample_photograph(), photograph[::-1]])
            texture = np.hstack([half, half[:, ::-1]]).astype(np.float32)
            texture += rng.random() * (255 * self.sample_color() - texture)
        else:
            texture = cv2.resize(self._sample_pattern(256), (width, width)).astype(np.float32)
        shades = np.ones((width, width), np.float32)
        if style != "pattern" and rng.random() < 0.55:
            shades *= self._sample_tiles()
        for _ in range(rng.integers(4)):
            grid_size = (width * 0.02 ** rng.random(rng.integers(1, 3)) * (1, 1)).astype(int)
            noise: np.ndarray = np.tile(rng.standard_normal(grid_size, np.float32), (2, 2))
            center = slice(width // 2, -width // 2)  # Of four copies, so it has no seam.
            noise = cv2.resize(noise, (2 * width, 2 * width))[center, center]
            if rng.random() < 0.35:  # Stains and specks.
                shades *= 1 + (noise - rng.uniform(1.2, 2.5)).clip(0, 1) * rng.uniform(-0.9, 0.4)
            else:
                shades *= 1 + noise * 0.1 * rng.random() ** 2
        return Material(texture=(texture * shades[..., None]).clip(0, 255).astype(np.uint8))

    def _sample_tiles(self) -> np.ndarray:
        """Return the shades of square tiles or staggered planks, with joints between them."""
        rng, width = self._rng, FLOOR_TEXTURE_WIDTH
        row_count = rng.choice([2, 4, 8, 16])
        is_plank = rng.random() < 0.45
        row_count, column_count = (2 * row_count, 2) if is_plank else (row_count, row_count)
        y, x = np.ogrid[:width, :width]
        height, length = width // row_count, width // column_count
        x = (x + is_plank * rng.integers(width, size=row_count)[y // height]) % width
        shades = 1 + rng.normal(0, 0.15 * rng.random() ** 2, (row_count, column_count))
        shades = shades[y // height, x // length]
        joint_width = rng.choice([1, 1, 2, 4])
        shades[(x % length < joint_width) | (y % height < joint_width)] *= rng.uniform(0.3, 1.2)
        return shades

    def _sample_photograph(self) -> np.ndarray:
        return self._photographs[self._rng.integers(len(self._photographs))]

    def _sample_pattern(self, width: int) -> np.ndarray:
        return np.asarray(
            sample_texture((width, width), 255 * self.sample_color(), 0, self._rng, 0)
        )
