"""Clipping and simplification of triangle arrays."""

from functools import reduce

import fast_simplification
import numpy as np
from trimesh import Trimesh
from trimesh.intersections import slice_faces_plane

from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray

# Triangles this many times larger than the mean of a simplified mesh are kept as they are.
LARGE_TRIANGLE_AREA_RATIO = 4


def clip_triangles(triangles: TriangleArray, bounds: np.ndarray) -> TriangleArray:
    """Return the parts of `triangles` that are inside the box `bounds` (2, 3)."""
    corners = triangles.positions.swapaxes(0, 1)
    low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)  # Faster than min(axis=1).
    inside_mask = ((low >= bounds[0]) & (high <= bounds[1])).all(axis=1)
    if inside_mask.all():
        return triangles
    outside_mask = ((high < bounds[0]) | (low > bounds[1])).any(axis=1)
    crossing = TriangleArray(triangles.data[~inside_mask & ~outside_mask])
    vertices, uv = crossing.positions.reshape(-1, 3), crossing.uv.reshape(-1, 2)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    for corner, inward_normals in zip(bounds, (np.eye(3), -np.eye(3)), strict=True):
        for normal in inward_normals:
            if len(faces) and ((vertices - corner) @ normal < 0).any():
                vertices, faces, uv = slice_faces_plane(
                    vertices, faces, normal, corner * abs(normal), uv
                )
    clipped = TriangleArray.from_positions(vertices[faces], uv=uv[faces])
    return TriangleArray(np.concatenate([triangles.data[inside_mask], clipped.data]))


def simplify_triangles(triangles: TriangleArray, max_count: int) -> TriangleArray:
    """Collapse edges until about `max_count` triangles remain, which keep their normals and uv."""
    if len(triangles) <= max_count:
        return triangles
    positions = triangles.positions.reshape(-1, 3)
    mesh = Trimesh(positions, np.arange(len(positions)).reshape(-1, 3))  # Merges the vertices.
    *_, collapses = fast_simplification.simplify(
        mesh.vertices, mesh.faces, target_count=max_count, return_collapses=True
    )
    vertices, _, vertex_indices = fast_simplification.replay_simplification(
        mesh.vertices.astype(np.float32), mesh.faces, collapses
    )
    faces = vertex_indices[mesh.faces]
    retained_mask = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    simplified = TriangleArray(triangles.data[retained_mask])
    # An ill-conditioned collapse can put a vertex far outside the mesh, or at NaN.
    new_positions = vertices[faces[retained_mask]]
    valid_mask = (
        abs(new_positions - new_positions.clip(*mesh.bounds)).max(axis=2) <= 0.01 * mesh.scale
    )
    simplified.positions[valid_mask] = new_positions[valid_mask]
    # Collapses in a plane have no error, so they can remove a whole pane or panel.
    large_mask = mesh.area_faces > LARGE_TRIANGLE_AREA_RATIO * mesh.area / max_count
    return TriangleArray(np.concatenate([simplified.data, triangles.data[large_mask]]))
