"""Textured triangles, and their packing into the flat arrays that the renderer reads."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray

MIPMAP_LEVEL_COUNT = 8


class Material(NamedTuple):
    """A surface's color is `color` times `texture`. Both are sRGB, and `color` is 1 for white.

    `texture` is uint8 of shape (rows, columns, 3), and repeats. `emission` is in units of the
    light that a room's lamps give.
    """

    color: np.ndarray = np.ones(3)
    texture: np.ndarray | None = None
    emission: float = 0.0


class Surface(NamedTuple):
    """Triangles of one material, in meters. Their `uv` is in units of the size of its texture."""

    triangles: TriangleArray
    material: Material

    @classmethod
    def from_triangles(cls, positions: np.ndarray, material: Material, period: float = 1) -> Self:
        """Return flat-shaded triangles, on which the texture repeats every `period` meters."""
        triangles = TriangleArray.from_positions(positions)
        normals = triangles.normals[:, 0]
        horizontal_mask = abs(normals[:, 2:]) > 0.9
        tangents = np.where(horizontal_mask, (1, 0, 0), np.cross((0, 0, 1), normals))
        axes = np.stack([tangents, np.cross(normals, tangents)], axis=2)
        triangles.uv[:] = positions @ axes / period
        return cls(triangles, material)


def transform_surfaces(surfaces: list[Surface], transform: np.ndarray) -> list[Surface]:
    """Return copies of `surfaces` with the 4x4 affine `transform` applied."""
    return [Surface(mesh.apply_transform(transform), material) for mesh, material in surfaces]


class PackedSurfaces(NamedTuple):
    """The arrays of several surfaces, concatenated. Colors are linear, and texels are sRGB."""

    positions: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    surface_indices: np.ndarray  # Of each triangle.
    colors: np.ndarray  # (surfaces, 3)
    emissions: np.ndarray  # (surfaces,)
    mipmaps: np.ndarray  # (surfaces, MIPMAP_LEVEL_COUNT, 3): offset into `texels`, rows, columns.
    texels: np.ndarray  # (count, 3)


def pack_surfaces(surfaces: list[Surface]) -> PackedSurfaces:
    meshes, materials = zip(*surfaces, strict=True)
    triangles = TriangleArray.concatenate(meshes)
    texels, texel_count = [np.full((1, 3), 255, np.uint8)], 1
    mipmaps = {id(None): [(0, 1, 1)] * MIPMAP_LEVEL_COUNT}
    for _, texture, _ in materials:
        if (key := id(texture)) not in mipmaps:
            mipmaps[key] = []
            for _ in range(MIPMAP_LEVEL_COUNT):
                mipmaps[key].append((texel_count, texture.shape[0], texture.shape[1]))
                texels.append(texture.reshape(-1, 3))
                texel_count += len(texels[-1])
                texture = cv2.pyrDown(texture)
    return PackedSurfaces(
        positions=triangles.positions.astype(np.float32),
        normals=triangles.normals.astype(np.float32),
        uv=triangles.uv.astype(np.float32),
        surface_indices=np.arange(len(surfaces)).repeat(list(map(len, meshes))),
        colors=np.array([material.color for material in materials], np.float32) ** 2,
        emissions=np.array([material.emission for material in materials], np.float32),
        mipmaps=np.array([mipmaps[id(material.texture)] for material in materials]),
        texels=np.concatenate(texels),
    )
