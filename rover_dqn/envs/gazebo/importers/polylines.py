"""Conversion of <polyline> geometry, which sdformat's Python module does not expose, to a mesh."""

from xml.etree.ElementTree import Element

import mapbox_earcut
import numpy as np
import trimesh
from matplotlib.path import Path as Polygon

from rover_dqn.envs.gazebo import sdf


def extrude_polylines(geometry: Element) -> trimesh.Trimesh:
    """Extrude the outlines in `geometry` upward. One inside an odd number of others is a hole."""
    rings = [_parse_ring(polyline) for polyline in geometry.findall("polyline")]
    first_points = [ring[0] for ring in rings]
    containment = np.array([Polygon(ring).contains_points(first_points) for ring in rings])
    np.fill_diagonal(containment, False)
    [height], depths = sdf.parse_floats(geometry, "polyline/height"), containment.sum(axis=0)
    meshes = []
    for index in np.flatnonzero(depths % 2 == 0):
        hole_indices = np.flatnonzero(containment[index] & (depths == depths[index] + 1))
        polygon = [rings[ring_index] for ring_index in (index, *hole_indices)]
        points, ring_ends = np.vstack(polygon), np.cumsum([len(ring) for ring in polygon])
        faces = mapbox_earcut.triangulate_float64(points, ring_ends.astype(np.uint32))
        meshes.append(trimesh.creation.extrude_triangulation(points, faces.reshape(-1, 3), height))
    return trimesh.Scene(meshes).to_mesh()


def _parse_ring(polyline: Element) -> np.ndarray:
    """Return the points (count, 2) of a closed outline, without consecutive duplicates."""
    points = np.array([sdf.parse_floats(point, ".") for point in polyline.findall("point")])
    return points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
