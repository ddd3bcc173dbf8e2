"""Export of a scene as few meshes: each of Gazebo's entities costs thousands of triangles."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from rover_dqn.envs.gazebo.scenes.primitives import Face, Primitive

MIN_SPLIT_TRIANGLES = 6000  # Fewer render faster than another entity does.
MAX_TILE_COUNT = 32
MAX_TILED_TRIANGLE_METERS = 2.0
MAX_FLOOR_HEIGHT_METERS = 0.001
PALETTE_SIZE = 16
_VERTEX_FORMAT = "v %.5f %.5f %.5f\nvn %.5f %.5f %.5f\nvt %.6f %.6f"
_TRIANGLE_FORMAT = "f %d/%d/%d %d/%d/%d %d/%d/%d"


class TriangleArray:
    """Triangular faces in one array. `data` (count, 3, 8) holds positions, normals and uv."""

    def __init__(self, data: np.ndarray) -> None:
        self.data = data
        self.positions, self.normals, self.uv = data[..., :3], data[..., 3:6], data[..., 6:]

    @classmethod
    def from_positions(
        cls, positions: np.ndarray, normals: np.ndarray | None = None, uv: np.ndarray | None = None
    ) -> Self:
        """Build triangles from `positions` (count, 3, 3), by default with flat normals."""
        triangles = cls(np.zeros((len(positions), 3, 8)))
        if normals is None:
            edges = positions[:, 1:] - positions[:, :1]
            normals = _normalize_vectors(np.cross(edges[:, :1], edges[:, 1:]))
        triangles.positions[:], triangles.normals[:] = positions, normals
        if uv is not None:
            triangles.uv[:] = uv[..., :2]
        return triangles

    @classmethod
    def from_faces(cls, faces: Iterable[Face]) -> Self:
        vertices, face_sizes = _stack_vertices(faces)
        return cls(vertices[_triangulate_faces(face_sizes)])

    @classmethod
    def concatenate(cls, arrays: Iterable["TriangleArray"]) -> Self:
        return cls(np.concatenate([np.zeros((0, 3, 8)), *(array.data for array in arrays)]))

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Face]:
        return map(Face, self.positions, self.normals, self.uv)

    def apply_transform(self, transform: np.ndarray) -> "TriangleArray":
        """Return a copy with the 4x4 affine `transform` applied."""
        matrix, vertices = transform[:3, :3], self.data.reshape(-1, 8)
        positions = vertices[:, :3] @ matrix.T + transform[:3, 3]
        # The cofactor matrix is a multiple of the inverse transpose, and exists for a zero scale.
        cofactors = np.cross(matrix[[1, 2, 0]], matrix[[2, 0, 1]])
        cofactors *= np.copysign(1, cofactors[0] @ matrix[0])
        normals = _normalize_vectors(vertices[:, 3:6] @ cofactors.T)
        return TriangleArray(np.hstack([positions, normals, vertices[:, 6:]]).reshape(-1, 3, 8))

    def flip_faces(self) -> "TriangleArray":
        """Return a copy that faces the other way."""
        return TriangleArray(self.data[:, ::-1] * (1, 1, 1, -1, -1, -1, 1, 1))


class TexturedMesh(NamedTuple):
    """Faces whose `uv` is in units of the size of `texture`, from its lower left corner.

    An RGBA texture has the same alpha in every pixel, which is the opacity of the faces.
    """

    texture: Image.Image | None
    faces: Iterable[Face]


def build_plain_meshes(primitives: list[Primitive], colors: np.ndarray) -> list[TexturedMesh]:
    """Return one mesh, in which each primitive maps to the texel of its RGB color in `colors`."""
    palette = np.zeros((1, PALETTE_SIZE, 3), np.uint8)
    palette[0, : len(colors)] = colors
    faces = (
        face._replace(uv=0 * face.uv + ((primitive.material_index + 0.5) / PALETTE_SIZE, 0.5))
        for primitive in primitives
        for face in primitive.build_faces()
    )
    return [TexturedMesh(Image.fromarray(palette), faces)]


def split_floor(meshes: list[TexturedMesh]) -> tuple[list[TexturedMesh], list[TexturedMesh]]:
    """Return the triangles that are no higher than MAX_FLOOR_HEIGHT_METERS, and the others."""
    parts: tuple[list[TexturedMesh], list[TexturedMesh]] = [], []
    for texture, faces in meshes:
        triangles = TriangleArray.from_faces(faces)
        floor_mask = triangles.positions[..., 2].max(axis=1) <= MAX_FLOOR_HEIGHT_METERS
        for part, mask in zip(parts, (floor_mask, ~floor_mask), strict=True):
            if mask.any():
                part.append(TexturedMesh(texture, TriangleArray(triangles.data[mask])))
    return parts


def write_mesh(meshes: list[TexturedMesh], path: Path) -> None:
    """Write an OBJ file to `path`, with its materials and textures in the same directory."""
    _write_materials(meshes, path)
    _write_faces([faces for _, faces in meshes], path, path.stem)


def write_tiles(meshes: list[TexturedMesh], path: Path) -> list[Path]:
    """Like `write_mesh`, but move dense triangle arrays to further files, and return all paths.

    Each further file covers a compact area, which a renderer skips if it is outside the view.
    """
    _write_materials(meshes, path)
    arrays = {
        index: faces for index, (_, faces) in enumerate(meshes) if isinstance(faces, TriangleArray)
    }
    tile_indices = _assign_tiles(TriangleArray.concatenate(arrays.values()).positions[..., :2])
    array_ends = np.cumsum([len(array) for array in arrays.values()], dtype=int)
    indices_by_mesh = dict(zip(arrays, np.split(tile_indices, array_ends), strict=False))
    paths = []
    for tile_index in np.union1d([0], tile_indices):
        faces_by_mesh = [faces if tile_index == 0 else [] for _, faces in meshes]
        for index, array in arrays.items():
            faces_by_mesh[index] = TriangleArray(array.data[indices_by_mesh[index] == tile_index])
        paths.append(path.with_stem(f"{path.stem}_tile_{tile_index}") if tile_index else path)
        _write_faces(faces_by_mesh, paths[-1], path.stem)
    return paths


def _assign_tiles(triangles: np.ndarray) -> np.ndarray:
    """Return a tile for each of `triangles` (count, 3, 2), by median splits. Large ones get 0."""
    tile_indices, centers = np.zeros(len(triangles), int), triangles.mean(axis=1)
    tiles = [np.flatnonzero(np.ptp(triangles, axis=1).max(axis=1) < MAX_TILED_TRIANGLE_METERS)]
    while len(tiles[0]) > MIN_SPLIT_TRIANGLES and 2 * len(tiles) <= MAX_TILE_COUNT:
        tiles = [
            half
            for tile in tiles
            for half in np.array_split(
                tile[centers[tile, np.ptp(centers[tile], axis=0).argmax()].argsort()], 2
            )
        ]
    for tile_index, tile in enumerate(tiles if len(tiles) > 1 else [], 1):
        tile_indices[tile] = tile_index
    return tile_indices


def _write_materials(meshes: list[TexturedMesh], path: Path) -> None:
    """Write the material library of the OBJ file `path`, and its textures."""
    materials = []
    for mesh_index, (texture, _) in enumerate(meshes):
        name = f"{path.stem}_{mesh_index}"
        materials.append(f"newmtl {name}\nKa 1 1 1\nKd 1 1 1\nKs 0 0 0\n")
        if texture:
            if texture.mode == "RGBA":
                materials.append(f"d {np.asarray(texture)[0, 0, 3] / 255:.3f}\n")
            # Hundreds of large textures are much faster to write as JPEG.
            filename = f"{name}.{'jpg' if max(texture.size) > 512 else 'png'}"
            texture.convert("RGB").save(
                path.with_name(filename), quality=95, subsampling=0, compress_level=1
            )
            # Ogre 1 draws a texture with no depth test if it is given as an SDF albedo map.
            materials.append(f"map_Kd {filename}\n")
    path.with_suffix(".mtl").write_text("".join(materials))


def _write_faces(faces_by_mesh: list[Iterable[Face]], path: Path, library_name: str) -> None:
    lines, vertex_count = [f"mtllib {library_name}.mtl"], 0
    for mesh_index, faces in enumerate(faces_by_mesh):
        vertices, face_sizes = _stack_vertices(faces)
        if len(vertices):
            name = f"{library_name}_{mesh_index}"
            triangles = vertex_count + 1 + _triangulate_faces(face_sizes)
            lines += [f"o {name}", f"usemtl {name}", _format_rows(_VERTEX_FORMAT, vertices)]
            lines.append(_format_rows(_TRIANGLE_FORMAT, triangles.repeat(3, axis=1)))
            vertex_count += len(vertices)
    path.write_text("\n".join(lines) + "\n")


def _stack_vertices(faces: Iterable[Face]) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices (count, 8) of consecutive faces, and each face's vertex count."""
    if isinstance(faces, TriangleArray):
        return faces.data.reshape(-1, 8), np.full(len(faces), 3)
    if not (attributes := list(zip(*faces, strict=True))):
        return np.zeros((0, 8)), np.zeros(0, int)
    vertices = np.hstack([np.concatenate(attribute) for attribute in attributes])
    return vertices, np.array([len(positions) for positions in attributes[0]])


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-20)


def _triangulate_faces(face_sizes: np.ndarray) -> np.ndarray:
    """Return vertex indices (triangles, 3) of triangle fans over consecutively stored faces."""
    first_indices = (face_sizes.cumsum() - face_sizes).repeat(face_sizes)
    last_indices = np.flatnonzero(np.arange(len(first_indices)) - first_indices >= 2)
    return np.column_stack([first_indices[last_indices], last_indices - 1, last_indices])


def _format_rows(row_format: str, rows: np.ndarray) -> str:
    return "\n".join([row_format] * len(rows)) % tuple(rows.ravel().tolist())
