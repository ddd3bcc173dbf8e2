"""Per-ray kernels of the renderer. Colors are linear, with a gamma of 2 to and from sRGB."""

import math

import numba
import numpy as np

from rover_dqn.pretraining.surfaces import MIPMAP_LEVEL_COUNT, PackedSurfaces

compile_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


@compile_kernel
def interpolate_hits(
    scene: PackedSurfaces,
    triangle_indices: np.ndarray,
    barycentrics: np.ndarray,
    directions: np.ndarray,
    beam_widths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the albedo and the unit normal toward each ray, which is `beam_widths` meters wide."""
    albedos, normals = np.zeros_like(directions), np.zeros_like(directions)
    for ray, triangle in enumerate(triangle_indices):
        if triangle < 0:
            continue
        b, c = barycentrics[ray, 0], barycentrics[ray, 1]
        a, length, cosine, edge_length = 1 - b - c, 1e-12, 0.0, 1e-12
        vertex_normals, uv = scene.normals[triangle], scene.uv[triangle]
        for axis in range(3):
            value = a * vertex_normals[0, axis] + b * vertex_normals[1, axis]
            normals[ray, axis] = value = value + c * vertex_normals[2, axis]
            length += value**2
            cosine += value * directions[ray, axis]
            edge_length += (
                scene.positions[triangle, 1, axis] - scene.positions[triangle, 0, axis]
            ) ** 2
        scale = -math.copysign(length**-0.5, cosine)
        surface = scene.surface_indices[triangle]
        uv_length = (uv[1, 0] - uv[0, 0]) ** 2 + (uv[1, 1] - uv[0, 1]) ** 2
        texel_count = beam_widths[ray] * scene.mipmaps[surface, 0, 2]
        texel_count *= math.sqrt(uv_length / edge_length / (abs(cosine * scale) + 1e-3))
        level = min(int(math.log2(max(texel_count, 1.0))), MIPMAP_LEVEL_COUNT - 1)
        offset, height, width = scene.mipmaps[surface, level]
        x = (a * uv[0, 0] + b * uv[1, 0] + c * uv[2, 0]) % 1 * width + width - 0.5
        y = -(a * uv[0, 1] + b * uv[1, 1] + c * uv[2, 1]) % 1 * height + height - 0.5
        left, right = int(x) % width, (int(x) + 1) % width
        top, bottom = offset + int(y) % height * width, offset + (int(y) + 1) % height * width
        x, y, texels = x % 1, y % 1, scene.texels
        for axis in range(3):
            upper = (1 - x) * texels[top + left, axis] + x * texels[top + right, axis]
            lower = (1 - x) * texels[bottom + left, axis] + x * texels[bottom + right, axis]
            color = ((1 - y) * upper + y * lower) / 255
            albedos[ray, axis] = color**2 * scene.colors[surface, axis]
            normals[ray, axis] *= scale
    return albedos, normals


@compile_kernel
def compute_lamp_irradiances(
    lamps: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Return (points, lamps) without shadows. A row of `lamps` is x, y, z and the intensity."""
    irradiances = np.empty((len(points), len(lamps)), np.float32)
    for point in range(len(points)):
        for lamp in range(len(lamps)):
            square, dot = np.float32(0.3), np.float32(0)
            for axis in range(3):
                offset = lamps[lamp, axis] - points[point, axis]
                square += offset * offset
                dot += offset * normals[point, axis]
            irradiances[point, lamp] = lamps[lamp, 3] * max(dot, 0) / (square * np.sqrt(square))
    return irradiances


@compile_kernel
def filter_columns(
    samples: np.ndarray, points: np.ndarray, normals: np.ndarray, radius: int
) -> np.ndarray:
    """Blur each column of `samples` (rows, columns, channels) among coplanar pixels.

    The result is transposed, so that a second call filters along the other axis.
    """
    row_count, column_count, channel_count = samples.shape
    output = np.zeros((column_count, row_count, channel_count), np.float32)
    for row in range(row_count):
        for column in range(column_count):
            total = np.float32(0)
            for other in range(max(row - radius, 0), min(row + radius + 1, row_count)):
                cosine, distance = np.float32(0), np.float32(0)
                for axis in range(3):
                    normal = normals[row, column, axis]
                    cosine += normal * normals[other, column, axis]
                    distance += normal * (points[other, column, axis] - points[row, column, axis])
                if other == row or (cosine > 0.8 and abs(distance) < 0.03):
                    weight = np.float32(radius + 1 - abs(other - row))
                    total += weight
                    for channel in range(channel_count):
                        output[column, row, channel] += weight * samples[other, column, channel]
            for channel in range(channel_count):
                output[column, row, channel] /= total
    return output
