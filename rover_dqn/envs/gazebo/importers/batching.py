"""Merging of surfaces into few meshes, because each mesh costs one draw call per frame."""

import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageChops

from rover_dqn.envs.gazebo.importers.materials import Appearance, Texture
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, TriangleArray

PALETTE_CELL_PIXELS = 4
Rgba = tuple[int, ...]


def build_batches(
    surfaces: list[tuple[TriangleArray, Appearance]], add_warning: Callable[[str], None]
) -> tuple[list[TexturedMesh], int]:
    """Return a mesh for each texture and one for all opaque colors, and the count of textures."""
    surfaces = [(triangles, appearance) for triangles, appearance in surfaces if len(triangles)]
    textures = list(dict.fromkeys(filter(None, (look.texture for _, look in surfaces))))
    images = _decode_textures(textures, add_warning)
    # Models often have their own copies of an image.
    image_keys = {texture: image.tobytes() for texture, image in images.items()}
    distinct_images = {image_keys[texture]: image for texture, image in images.items()}

    batches: defaultdict[tuple[bytes, Rgba], list[TriangleArray]] = defaultdict(list)
    for triangles, (color, texture, opacity, is_double_sided) in surfaces:
        rgba = tuple(round(255 * level) for level in np.clip([*color, opacity], 0, 1))
        batch = batches[image_keys.get(texture, b"") if texture else b"", rgba]
        batch += [triangles, triangles.flip_faces()] if is_double_sided else [triangles]

    meshes, triangles_by_color = [], {}
    for (image_key, rgba), batch in batches.items():
        triangles = TriangleArray.concatenate(batch)
        if not image_key and rgba[3] == 255:
            triangles_by_color[rgba] = triangles
        else:
            meshes.append(
                TexturedMesh(_tint_image(distinct_images.get(image_key), rgba), triangles)
            )
    if triangles_by_color:
        meshes.append(_build_palette_mesh(triangles_by_color))
    return meshes, len(distinct_images)


def _decode_textures(
    textures: list[Texture], add_warning: Callable[[str], None]
) -> dict[Texture, Image.Image]:
    with ThreadPoolExecutor(4) as executor:
        futures = {texture: executor.submit(texture.decode_image) for texture in textures}
    images = {}
    for texture, future in futures.items():
        try:
            images[texture] = future.result()
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            add_warning(
                f"The texture {texture.name} is unreadable, so a plain color is used: {error}"
            )
    return images


def _tint_image(image: Image.Image | None, rgba: Rgba) -> Image.Image:
    """Return `image` times the color, with an alpha channel only if the color is translucent."""
    tinted = Image.new("RGB", image.size if image else (4, 4), rgba[:3])
    if image:
        tinted = ImageChops.multiply(tinted, image)
    if rgba[3] < 255:
        tinted.putalpha(rgba[3])
    return tinted


def _build_palette_mesh(triangles_by_color: dict[Rgba, TriangleArray]) -> TexturedMesh:
    """Return one mesh, whose triangles each map to the center of a cell in a grid of colors."""
    side = 2 ** math.ceil(math.log2(len(triangles_by_color)) / 2)
    palette = np.resize(np.array(list(triangles_by_color), np.uint8)[:, :3], (side, side, 3))
    for index, triangles in enumerate(triangles_by_color.values()):
        triangles.uv[:] = (index % side + 0.5) / side, 1 - (index // side + 0.5) / side
    pixels = palette.repeat(PALETTE_CELL_PIXELS, axis=0).repeat(PALETTE_CELL_PIXELS, axis=1)
    triangles = TriangleArray.concatenate(triangles_by_color.values())
    return TexturedMesh(Image.fromarray(pixels), triangles)
