"""Conversion of a document's visuals and collisions to triangle meshes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from trimesh import Trimesh

from rover_dqn.envs.gazebo.importers.batching import build_batches
from rover_dqn.envs.gazebo.importers.document import Document, PosedElement, convert_vector
from rover_dqn.envs.gazebo.importers.materials import GRAY, Appearance, MaterialLoader
from rover_dqn.envs.gazebo.importers.mesh_files import MeshPart, MeshReader
from rover_dqn.envs.gazebo.importers.shapes import triangulate_shape
from rover_dqn.envs.gazebo.importers.triangles import clip_triangles, simplify_triangles
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, TriangleArray
from rover_dqn.errors import SettingsError

MAX_TRIANGLES = 30_000_000  # In the files, counting every use of each mesh.
DEFAULT_TRIANGLE_BUDGET = 500_000
MIN_TRIANGLES_PER_METER, MAX_TRIANGLES_PER_METER = 500.0, 100_000.0  # Of a part's diagonal.
MIN_PART_TRIANGLES = 100


class MeshLoader:
    """Loads the geometry of one document, caching its files and enforcing MAX_TRIANGLES."""

    def __init__(self, document: Document) -> None:
        self._document, self._triangle_count = document, 0
        self.texture_count = 0  # Of the distinct images that `load_visuals` last returned.
        self._materials = MaterialLoader(document)
        self._read_parts = cache(MeshReader(document, self._materials).read_parts)
        self._select_parts = cache(self._merge_selected_parts)

    def load_meshes(self, element: Any, transform: np.ndarray) -> list[Trimesh]:
        """Return the meshes of a visual or a collision, with the 4x4 `transform` applied."""
        positions = self.load_positions(element, transform).reshape(-1, 3)
        faces = np.arange(len(positions)).reshape(-1, 3)
        return [Trimesh(positions, faces, process=False)] if len(faces) else []

    def load_positions(self, element: Any, transform: np.ndarray) -> np.ndarray:
        """Return the transformed triangles (count, 3, 3) of a visual or a collision."""
        parts, transform = self.load_parts(element, transform)
        triangles = TriangleArray.concatenate(part.triangles for part in parts)
        return _apply_pose(triangles, transform).positions

    def load_visuals(
        self,
        visuals: Iterable[PosedElement],
        bounds: np.ndarray,
        triangle_budget: int = DEFAULT_TRIANGLE_BUDGET,
    ) -> list[TexturedMesh]:
        """Return `visuals`, clipped to `bounds` (2, 3), as one mesh for each texture.

        The densest meshes are simplified if there are more triangles than `triangle_budget`.
        """
        instances = []
        for visual, pose in visuals:
            parts, transform = self.load_parts(visual, pose)
            material = visual.material() and self._materials.load_appearance(visual.material())
            for _, triangles, embedded_appearance in parts:
                appearance = material or embedded_appearance
                if (opacity := appearance.opacity * (1 - visual.transparency())) > 0:
                    instances.append((triangles, transform, appearance._replace(opacity=opacity)))
        counts = np.array([len(triangles) for triangles, _, _ in instances])
        sizes = np.array(
            [_compute_diagonal(triangles, transform) for triangles, transform, _ in instances]
        )
        limits = self._compute_triangle_limits(counts, sizes, triangle_budget)
        simplify = cache(simplify_triangles)
        surfaces = []
        for (triangles, transform, appearance), limit in zip(instances, limits, strict=True):
            posed_triangles = _apply_pose(simplify(triangles, limit), transform)
            surfaces.append((clip_triangles(posed_triangles, bounds), appearance))
        meshes, self.texture_count = build_batches(surfaces, self._document.add_warning)
        return meshes

    def load_parts(self, element: Any, transform: np.ndarray) -> tuple[list[MeshPart], np.ndarray]:
        """Return the parts of a visual or a collision, and `transform` with the mesh's scale."""
        geometry = element.geometry()
        if shape := geometry.mesh_shape():
            parts, mesh_transform = self._load_mesh_parts(shape)
            transform = transform @ mesh_transform
        elif geometry.type().name == "EMPTY":
            parts = []
        else:
            parts = [MeshPart("", self._triangulate_shape(element), Appearance(GRAY))]
        self._triangle_count += sum(len(part.triangles) for part in parts)
        if self._triangle_count > MAX_TRIANGLES:
            raise SettingsError(
                f"{self._document.path} has over {MAX_TRIANGLES:,} triangles. Simplify its meshes."
            )
        return parts, transform

    def _triangulate_shape(self, element: Any) -> TriangleArray:
        subject = f"'{element.name()}' in {self._document.path}"
        try:
            triangles = triangulate_shape(element.geometry())
        except (ValueError, IndexError, TypeError):
            raise SettingsError(f"{subject} has a shape with no volume. Correct it.") from None
        if triangles is None:
            raise SettingsError(
                f"{subject} has the unsupported geometry type "
                f"{element.geometry().type().name.lower()}. Replace it with a mesh."
            )
        return triangles

    def _load_mesh_parts(self, shape: Any) -> tuple[list[MeshPart], np.ndarray]:
        """Return the parts that a <mesh> selects, and a transform that centers and scales them."""
        referrer_path = self._document.get_source_path(shape)
        path = self._document.resolver.resolve_uri(shape.uri(), str(referrer_path))
        parts = self._select_parts(path, shape.submesh())
        transform = np.diag([*convert_vector(shape.scale()), 1])
        if shape.submesh() and shape.center_submesh():
            positions = np.concatenate([part.triangles.positions for part in parts])
            center = (positions.min(axis=(0, 1)) + positions.max(axis=(0, 1))) / 2
            transform[:3, 3] = -transform[:3, :3] @ center
        return parts, transform

    def _merge_selected_parts(self, path: Path, submesh_name: str) -> list[MeshPart]:
        """Return a part for each appearance in a submesh or, for an empty name, in the file."""
        parts, arrays_by_appearance = self._read_parts(path), defaultdict(list)
        for name, triangles, appearance in parts:
            if submesh_name in ("", name):
                arrays_by_appearance[appearance].append(triangles)
        if not arrays_by_appearance:
            raise SettingsError(
                f"{path} has no submesh '{submesh_name}', which {self._document.path} uses. "
                f"Use one of: {', '.join(sorted({part.name for part in parts}))}."
            )
        return [
            MeshPart(submesh_name, TriangleArray.concatenate(arrays), appearance)
            for appearance, arrays in arrays_by_appearance.items()
        ]

    def _compute_triangle_limits(
        self, counts: np.ndarray, sizes: np.ndarray, budget: int
    ) -> np.ndarray:
        """Return the triangles that each part may keep, for about `budget` in all.

        `counts` holds the parts' triangles. Limits are proportional to `sizes`, their diagonals.
        """
        limits, triangles_per_meter = counts, MAX_TRIANGLES_PER_METER
        while limits.sum() > budget and triangles_per_meter > MIN_TRIANGLES_PER_METER:
            limits = np.minimum(counts, (triangles_per_meter * sizes).clip(MIN_PART_TRIANGLES))
            triangles_per_meter *= 0.9
        if (limits < counts).any():
            self._document.add_warning(
                f"The visuals have {counts.sum():,} triangles, so the densest are simplified."
            )
        return limits.astype(int)


def _compute_diagonal(triangles: TriangleArray, transform: np.ndarray) -> float:
    """Return the diagonal of the bounding box of `triangles`, scaled by `transform`, in meters."""
    extents = np.ptp(triangles.positions.reshape(-1, 3), axis=0)
    return round(float(np.linalg.norm(transform[:3, :3] @ extents)), 3)


def _apply_pose(triangles: TriangleArray, transform: np.ndarray) -> TriangleArray:
    """Apply `transform`, preserving which side faces outward if it has a negative scale."""
    triangles = triangles.apply_transform(transform)
    return TriangleArray(triangles.data[:, ::-1]) if np.linalg.det(transform) < 0 else triangles
