"""A ray tracer on Embree, for what Gazebo does not draw: soft shadows, bounced light and gloss."""

from typing import NamedTuple

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from rover_dqn.geometry.se3 import normalize_vectors
from rover_dqn.pretraining.shading import (
    compute_lamp_irradiances,
    filter_columns,
    interpolate_hits,
)
from rover_dqn.pretraining.surfaces import Surface, pack_surfaces

MISS_DISTANCE_METERS = 1000.0
SURFACE_OFFSET_METERS = 0.002
# Secondary rays start from one pixel in each square of this width.
LIGHTING_STRIDE = 2


class Lighting(NamedTuple):
    """Lamps, a uniform sky, and the floor's finish. Colors are linear RGB."""

    lamps: np.ndarray  # Rows of x, y, z and the intensity.
    lamp_radius: float
    lamp_color: np.ndarray
    sky_color: np.ndarray
    floor_gloss: float  # In [0, 1]; scales the Fresnel reflectance.
    floor_roughness: float  # The standard deviation of the floor's slope.
    has_shadows: bool  # If False, shading is local, as in a simulator.


class Hits(NamedTuple):
    """One row per ray. A ray that hits nothing ends at MISS_DISTANCE_METERS, with zero albedo."""

    points: np.ndarray
    normals: np.ndarray
    albedos: np.ndarray
    emissions: np.ndarray
    miss_mask: np.ndarray


class Renderer:
    def __init__(self, surfaces: list[Surface]) -> None:
        self._surfaces, self._scene = pack_surfaces(surfaces), EmbreeScene()
        TriangleMesh(self._scene, self._surfaces.positions)

    def trace_rays(self, origins: np.ndarray, directions: np.ndarray, spread: float = 1) -> Hits:
        """Return the hits of unit `directions` (count, 3), each `spread` radians wide."""
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.broadcast_to(origins, directions.shape).astype(np.float32, order="C")
        result = self._scene.run(origins, directions, output=1)
        triangle_indices = result["primID"]
        miss_mask = triangle_indices < 0
        distances = np.where(miss_mask, np.float32(MISS_DISTANCE_METERS), result["tfar"])
        barycentrics = np.column_stack([result["u"], result["v"]])
        albedos, normals = interpolate_hits(
            self._surfaces,
            triangle_indices,
            barycentrics,
            directions,
            distances * np.float32(spread),
        )
        emissions = self._surfaces.emissions[self._surfaces.surface_indices[triangle_indices]]
        points = origins + directions * distances[:, None]
        return Hits(points, normals, albedos, emissions, miss_mask)

    def shade_hits(
        self, hits: Hits, directions: np.ndarray, lighting: Lighting, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the radiance (rows, columns, 3) of `hits`, whose rays have that shape."""
        if not lighting.has_shadows:
            return _shade_locally(hits, lighting).reshape(directions.shape)
        points, normals, directions = (
            array.reshape(directions.shape)[::LIGHTING_STRIDE, ::LIGHTING_STRIDE].copy()
            for array in (hits.points, hits.normals, directions.astype(np.float32))
        )
        samples = self._sample_lighting(
            points.reshape(-1, 3), normals.reshape(-1, 3), directions.reshape(-1, 3), lighting, rng
        )
        samples = samples.reshape(*points.shape[:2], -1)
        size = LIGHTING_STRIDE * points.shape[1], LIGHTING_STRIDE * points.shape[0]
        visibility_radius = 1 if lighting.lamp_radius < 0.05 and len(lighting.lamps) == 1 else 4
        visibility, indirect, reflected = (
            cv2.resize(_denoise_samples(channels, points, normals, radius), size).reshape(
                len(hits.points), -1
            )
            for channels, radius in (
                (samples[..., :1], visibility_radius),
                (samples[..., 1:4], 6),
                (samples[..., 4:], 2 + int(30 * lighting.floor_roughness)),
            )
        )
        direct = _sum_irradiances(hits, lighting) * visibility * lighting.lamp_color
        radiance = hits.albedos * (direct + indirect + hits.emissions[:, None]) + reflected
        radiance[hits.miss_mask] = lighting.sky_color
        return radiance.reshape(size[1], size[0], 3)

    def _sample_lighting(
        self,
        points: np.ndarray,
        normals: np.ndarray,
        directions: np.ndarray,
        lighting: Lighting,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return one sample each of the lamps' visibility, indirect RGB and reflected RGB."""
        origins = points + np.float32(SURFACE_OFFSET_METERS) * normals
        offsets = normalize_vectors(rng.standard_normal(points.shape, np.float32))

        weights = compute_lamp_irradiances(lighting.lamps, points, normals).cumsum(axis=1)
        thresholds = rng.random((len(points), 1), np.float32) * weights[:, -1:]
        targets = lighting.lamps[(weights < thresholds).sum(axis=1), :3]
        segments = targets + np.float32(lighting.lamp_radius) * offsets - origins
        lengths = np.ones(len(points), np.float32)
        visibility = self._scene.run(origins, segments, dists=lengths, query="OCCLUDED") < 0

        bounces = self.trace_rays(origins, normalize_vectors(normals + np.float32(0.99) * offsets))
        indirect = _shade_locally(bounces, lighting)

        reflected = np.zeros_like(points)
        floor_mask = (abs(points[:, 2]) < 0.001) & (normals[:, 2] > 0.99)
        if lighting.floor_gloss and floor_mask.any():
            reflected[floor_mask] = self._reflect_from_floor(
                origins[floor_mask], directions[floor_mask], lighting, rng
            )
        return np.column_stack([visibility, indirect, reflected])

    def _reflect_from_floor(
        self,
        origins: np.ndarray,
        directions: np.ndarray,
        lighting: Lighting,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return the RGB of a glossy reflection. Roughness smears it vertically in the image."""
        facets = (0, 0, 1) + rng.normal(0, lighting.floor_roughness, directions.shape) * (1, 1, 0)
        rays = directions - 2 * (directions * facets).sum(axis=1, keepdims=True) * facets
        rays[:, 2] = abs(rays[:, 2])
        hits = self.trace_rays(origins, normalize_vectors(rays), spread=0.05)
        radiance = _shade_locally(hits, lighting)
        variance = lighting.floor_roughness**2 + 0.0004
        for lamp in lighting.lamps:
            offsets = lamp[:3] - origins
            halfway = normalize_vectors(offsets) - directions
            slope_squares = (halfway[:, 0] ** 2 + halfway[:, 1] ** 2) / halfway[:, 2] ** 2
            glare = np.exp(-slope_squares / (2 * variance)) / (8 * variance) * lamp[3]
            glare *= (hits.points[:, 2] > 2) / (offsets**2).sum(axis=1)
            radiance += glare[:, None] * lighting.lamp_color
        fresnel = 0.04 + 0.96 * (1 - abs(directions[:, 2:])) ** 5
        return lighting.floor_gloss * fresnel * radiance


def _sum_irradiances(hits: Hits, lighting: Lighting) -> np.ndarray:
    irradiances = compute_lamp_irradiances(lighting.lamps, hits.points, hits.normals)
    return irradiances @ np.ones((len(lighting.lamps), 1), np.float32)


def _shade_locally(hits: Hits, lighting: Lighting) -> np.ndarray:
    """Return the radiance (rays, 3) of `hits` if no lamp were occluded."""
    direct = _sum_irradiances(hits, lighting) * lighting.lamp_color
    radiance = hits.albedos * (direct + lighting.sky_color + hits.emissions[:, None])
    radiance[hits.miss_mask] = lighting.sky_color
    return radiance


def _denoise_samples(
    samples: np.ndarray, points: np.ndarray, normals: np.ndarray, radius: int
) -> np.ndarray:
    samples = filter_columns(samples.copy(), points, normals, radius)
    return filter_columns(
        samples, points.swapaxes(0, 1).copy(), normals.swapaxes(0, 1).copy(), radius
    )
