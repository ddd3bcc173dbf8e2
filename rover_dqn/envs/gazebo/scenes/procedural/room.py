"""A cluttered room with one texture atlas. Shadows are baked into it, because Ogre 1 draws none."""

from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from rover_dqn.envs.gazebo.scenes.distance_field import START_CLEARANCE_METERS
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh
from rover_dqn.envs.gazebo.scenes.primitives import Face, build_floor
from rover_dqn.envs.gazebo.scenes.procedural.layout import (
    MATERIAL_COUNT,
    WALL_MATERIAL_COUNT,
    sample_layout,
)
from rover_dqn.envs.gazebo.scenes.procedural.textures import (
    TEXEL_SIZE_METERS,
    ImageSize,
    sample_color,
    sample_texture,
    sample_value_noise,
)
from rover_dqn.envs.gazebo.scenes.scene import MAX_SAMPLING_ATTEMPTS, Scene

# The floor fills the upper half of the atlas, and the material regions fill the lower half.
ATLAS_WIDTH, REGION_HEIGHT = 512, 72
ATLAS_SIZE = (ATLAS_WIDTH, 2 * ATLAS_WIDTH)
FLOOR_TEXTURE_SIZE = (ATLAS_WIDTH, ATLAS_WIDTH)
# (left, top, width, height) for each material: a row per wall material, then four per row.
ATLAS_REGIONS = [
    (0, ATLAS_WIDTH + REGION_HEIGHT * index, ATLAS_WIDTH, REGION_HEIGHT)
    for index in range(WALL_MATERIAL_COUNT)
] + [
    (
        index % 4 * ATLAS_WIDTH // 4,
        ATLAS_WIDTH + REGION_HEIGHT * (WALL_MATERIAL_COUNT + index // 4),
        ATLAS_WIDTH // 4,
        REGION_HEIGHT,
    )
    for index in range(MATERIAL_COUNT - WALL_MATERIAL_COUNT)
]
# Rows of each region that lie below floor level. Without them the next region bleeds into the base
# of every wall, and the policy learns to depend on that line.
ATLAS_PADDING_ROWS = 8
MIN_START_POSITIONS = 1000


class ProceduralRoom(Scene):
    """A random layout, sampled again until it has at least MIN_START_POSITIONS."""

    def __init__(
        self,
        vertical_clearance: float,
        rng: np.random.Generator,
        start_clearance: float = START_CLEARANCE_METERS,
    ) -> None:
        self._texture_seed = rng.integers(2**63)
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            half_size = rng.uniform(1.9, ATLAS_WIDTH * TEXEL_SIZE_METERS / 2 - 0.05, 2)
            floor, primitives = build_floor(half_size), sample_layout(half_size, rng)
            super().__init__(
                floor,
                primitives,
                vertical_clearance=vertical_clearance,
                start_clearance=start_clearance,
            )
            if len(self.start_positions) >= MIN_START_POSITIONS:
                return
            del self.distance_field, self.start_positions  # Clear the cached properties.
        raise self._build_no_space_error()

    def build_visual_meshes(self) -> list[TexturedMesh]:
        rng = np.random.default_rng(self._texture_seed)
        faces_by_primitive = [list(primitive.build_faces()) for primitive in self.primitives]
        atlas = _sample_atlas(list(chain(*faces_by_primitive)), rng)
        [floor_face] = self.floor.build_faces()
        faces = _assign_uv([floor_face], _convert_to_floor_texels(floor_face.positions[:, :2]))
        for primitive, primitive_faces in zip(self.primitives, faces_by_primitive, strict=True):
            faces += _map_to_region(primitive_faces, primitive.material_index, rng)
        return [TexturedMesh(atlas, faces)]


def _sample_atlas(faces: list[Face], rng: np.random.Generator) -> Image.Image:
    """Return the floor's texture, with the shadows of `faces`, above a texture per material."""
    theme_color, theme_probability = sample_color(rng), rng.choice([0, 0.2, 0.8])
    shadow_strength = rng.choice([0, 1, 1]) * rng.uniform(0.2, 0.75)

    def sample_base_color() -> np.ndarray:
        similar_color = theme_color * rng.uniform(0.75, 1.25) + rng.normal(0, 5, 3)
        return similar_color if rng.random() < theme_probability else sample_color(rng)

    atlas = Image.new("RGB", ATLAS_SIZE)
    floor = sample_texture(FLOOR_TEXTURE_SIZE, sample_base_color(), _sample_angle(rng), rng)
    for _ in range(rng.integers(6)):  # Rugs, and the floors of adjacent rooms.
        width, height = rng.integers(50, (250, 400)).tolist()
        corner = rng.integers(-30, ATLAS_WIDTH - 100, 2).tolist()
        rug = sample_texture((width, height), sample_base_color(), _sample_angle(rng), rng)
        floor.paste(rug, corner)
    atlas.paste(_bake_lighting(floor, _sample_floor_shadows(faces, rng), shadow_strength, rng))
    for left, top, width, height in ATLAS_REGIONS:
        base_color, angle = sample_base_color(), _sample_angle(rng) * (rng.random() < 0.2)
        texture = sample_texture((width, height), base_color, angle, rng)
        if rng.random() < 0.3:  # A painted baseboard or wainscot.
            visible_rows = rng.choice([rng.integers(3, 11), rng.integers(3, 30)], p=(0.8, 0.2))
            size = width, ATLAS_PADDING_ROWS + visible_rows
            baseboard = sample_texture(size, sample_base_color(), 0, rng, plain_probability=0.7)
            texture.paste(baseboard, (0, height - baseboard.height))
        shadow_mask = _sample_wall_shadows(texture.size, rng)
        atlas.paste(_bake_lighting(texture, shadow_mask, shadow_strength, rng), (left, top))
    return atlas


def _sample_angle(rng: np.random.Generator) -> float:
    return rng.choice([0, np.pi / 4, rng.uniform(0, np.pi)])


def _sample_floor_shadows(faces: list[Face], rng: np.random.Generator) -> Image.Image:
    """Return a mask of the shadows that `faces` cast on the floor under a random sun."""
    mask = Image.new("L", FLOOR_TEXTURE_SIZE)
    image_draw, shear = ImageDraw.Draw(mask), rng.normal(0, rng.uniform(0.1, 0.9), 2)
    vertices = np.concatenate([face.positions for face in faces])
    texels = _convert_to_floor_texels(vertices[:, :2] + vertices[:, 2:] * shear)
    for polygon in _split_by_face(texels, faces):
        image_draw.polygon(polygon.ravel().tolist(), 255)
    return mask


def _sample_wall_shadows(size: ImageSize, rng: np.random.Generator) -> Image.Image:
    """Return a mask of random parallelograms, as shadows on a vertical surface."""
    mask, bottom = Image.new("L", size), size[1]
    for _ in range(rng.poisson(size[0] / 200)):
        left, width, shear, top = rng.uniform((-30, 3, -50, -60), (size[0], 90, 50, 60))
        right = left + width
        vertices = [(left, bottom), (right, bottom), (right + shear, top), (left + shear, top)]
        ImageDraw.Draw(mask).polygon(vertices, 255)
    return mask


def _bake_lighting(
    texture: Image.Image, shadow_mask: Image.Image, shadow_strength: float, rng: np.random.Generator
) -> Image.Image:
    """Multiply `texture` by uneven illumination and by blurred shadows."""
    lightmap = sample_value_noise(texture.size, int(rng.integers(2, 6)), rng.uniform(0.5, 1), rng)
    blurred_mask = shadow_mask.filter(ImageFilter.BoxBlur(float(rng.choice([0.5, 1, 4]))))
    attenuation = blurred_mask.point((255 - shadow_strength * np.arange(256)).tolist())
    return ImageChops.multiply(texture, ImageChops.multiply(lightmap, attenuation).convert("RGB"))


def _map_to_region(faces: list[Face], material_index: int, rng: np.random.Generator) -> list[Face]:
    """Map `faces` to a random span of the material's region, which is magnified if too small."""
    left, top, width, height = ATLAS_REGIONS[material_index]
    texels = np.concatenate([face.uv for face in faces]) / TEXEL_SIZE_METERS
    extent, usable_size = texels.max(axis=0), np.array([width - 3, height - ATLAS_PADDING_ROWS - 2])
    scale = np.minimum(usable_size / extent, 1)
    offset = rng.random() * (usable_size[0] - (extent * scale)[0])
    origin = (left + 1.5 + offset, top + height - ATLAS_PADDING_ROWS)
    return _assign_uv(faces, origin + texels * scale * (1, -1))


def _convert_to_floor_texels(points: np.ndarray) -> np.ndarray:
    return points / TEXEL_SIZE_METERS + ATLAS_WIDTH / 2


def _assign_uv(faces: list[Face], texels: np.ndarray) -> list[Face]:
    """Return `faces` with `uv` set from `texels` (vertices, 2), counted from the upper left."""
    uv_by_face = _split_by_face((0, 1) + texels / ATLAS_SIZE * (1, -1), faces)
    return [
        Face(face.positions, face.normals, uv) for face, uv in zip(faces, uv_by_face, strict=True)
    ]


def _split_by_face(vertex_rows: np.ndarray, faces: list[Face]) -> Iterator[np.ndarray]:
    offsets = accumulate((len(face.positions) for face in faces), initial=0)
    return (vertex_rows[start:end] for start, end in pairwise(offsets))
