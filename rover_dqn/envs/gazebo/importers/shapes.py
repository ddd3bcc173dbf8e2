"""Triangulation of SDF's primitive shapes."""

from typing import Any

import numpy as np
import trimesh
from trimesh import Trimesh, creation

from rover_dqn.envs.gazebo.importers.document import convert_vector
from rover_dqn.envs.gazebo.importers.mesh_files import convert_trimesh
from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray

CYLINDER_SIDE_COUNT = 24


def triangulate_shape(geometry: Any) -> TriangleArray | None:
    """Return the triangles of an sdformat Geometry, or None if it is not a primitive shape.

    The texture coordinates span each side of the bounding box once.
    """
    if (mesh := _build_mesh(geometry)) is None:
        return None
    triangles = convert_trimesh(mesh)
    normalized_positions = (triangles.positions - mesh.bounds[0]) / mesh.extents.clip(1e-9)
    uv_axes = np.array([(1, 2), (0, 2), (0, 1)])[abs(mesh.face_normals).argmax(axis=1)]
    triangles.uv[:] = np.take_along_axis(normalized_positions, uv_axes[:, None], axis=2)
    return triangles


def _build_mesh(geometry: Any) -> Trimesh | None:
    if box := geometry.box_shape():
        return creation.box(convert_vector(box.size()))
    if cylinder := geometry.cylinder_shape():
        return creation.cylinder(cylinder.radius(), cylinder.length(), CYLINDER_SIDE_COUNT)
    if capsule := geometry.capsule_shape():
        return creation.capsule(capsule.length(), capsule.radius(), (12, 12))
    if sphere := geometry.sphere_shape():
        return creation.icosphere(2, sphere.radius())
    if ellipsoid := geometry.ellipsoid_shape():
        return creation.icosphere(2).apply_scale(convert_vector(ellipsoid.radii()))
    if plane := geometry.plane_shape():
        rotation = trimesh.geometry.align_vectors((0, 0, 1), convert_vector(plane.normal()))
        return creation.box((plane.size().x(), plane.size().y(), 1e-4)).apply_transform(rotation)
    if geometry.type().name == "CONE":
        cone = geometry.cone_shape()
        mesh = creation.cone(cone.radius(), cone.length(), CYLINDER_SIDE_COUNT)
        return mesh.apply_translation((0, 0, -cone.length() / 2))
    return None
