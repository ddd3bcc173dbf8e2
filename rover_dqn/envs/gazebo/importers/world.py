"""Import of a user's world file as a scene with a level floor."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import cv2
import numpy as np
from scipy import ndimage
from trimesh import Trimesh

from rover_dqn.envs.gazebo.importers import floor
from rover_dqn.envs.gazebo.importers.document import (
    PosedElement,
    convert_color,
    convert_vector,
    get_children,
    resolve_pose,
)
from rover_dqn.envs.gazebo.importers.meshes import MeshLoader
from rover_dqn.envs.gazebo.importers.triangles import clip_triangles
from rover_dqn.envs.gazebo.importers.world_document import Link, WorldDocument
from rover_dqn.envs.gazebo.scenes.distance_field import (
    CELL_SIZE_METERS,
    START_CLEARANCE_METERS,
    DistanceField,
    compute_half_extent,
    rasterize_polygons,
)
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, TriangleArray
from rover_dqn.envs.gazebo.scenes.primitives import Face, build_boundary_walls, build_floor
from rover_dqn.envs.gazebo.scenes.scene import Light, Scene
from rover_dqn.errors import SettingsError

MAX_WIDTH_METERS = 100
BOUNDARY_MARGIN_METERS = 1.2
MIN_OBSTACLE_HEIGHT_METERS = 0.02
# A range of heights that the collision body of every robot spans.
COLLISION_HEIGHT_RANGE_METERS = (0.055, 0.125)
# An enclosed region with less than this fraction of the floor is a closet, not the main space.
MIN_ENCLOSED_AREA_FRACTION = 0.1
MIN_START_POSITIONS = 100
VISUAL_TRIANGLE_BUDGET = 250_000  # Software rendering takes about 1 ms for 3,000.
MIN_GAP_WIDTH_METERS = 0.3  # No robot passes a narrower gap.


class ImportedWorld(Scene):
    """A world translated to center its obstacles on the origin, inside added boundary walls.

    `origin` is the position (x, y, z) of the scene's origin in the frame of the file. `warnings`
    name all that the import left out or assumed.
    """

    def __init__(
        self, path: Path, vertical_clearance: float, start_clearance: float = START_CLEARANCE_METERS
    ) -> None:
        with TemporaryDirectory() as directory:
            document = WorldDocument(path, Path(directory))
            self._load_document(document, vertical_clearance, start_clearance)
        if not len(self.start_positions):
            raise SettingsError(
                f"{path} has no free space: no region inside its walls is "
                f"{start_clearance:.2f} m from every obstacle. Check its scale, or remove some "
                "obstacles."
            )
        self._add_boundary_warnings()

    def _load_document(
        self, document: WorldDocument, vertical_clearance: float, start_clearance: float
    ) -> None:
        self.warnings: list[str] = document.warnings
        loader = MeshLoader(document)
        links = list(document.iterate_links())
        collisions_by_link = [
            [loader.load_positions(*collision) for collision in link.collisions] for link in links
        ]
        self._collisions = [positions for link in collisions_by_link for positions in link]
        triangles = np.concatenate([np.zeros((0, 3, 3)), *self._collisions])
        floor_height = floor.estimate_floor_height(triangles)
        obstacle_heights = floor_height + np.array([MIN_OBSTACLE_HEIGHT_METERS, vertical_clearance])
        obstacle_triangles = _clip_to_heights(triangles, *obstacle_heights)
        low, high = _compute_obstacle_bounds(obstacle_triangles, document.path)
        self.origin = np.append((low + high) / 2, floor_height)
        self._obstacle_triangles = obstacle_triangles - self.origin
        self.actor_trajectories = [
            trajectory._replace(positions=trajectory.positions - self.origin[:2])
            for trajectory in document.actor_trajectories
        ]
        half_size = (high - low) / 2 + BOUNDARY_MARGIN_METERS
        super().__init__(
            build_floor(half_size),
            build_boundary_walls(half_size, top=0.5),
            _read_light(document.world),
            vertical_clearance=vertical_clearance,
            start_clearance=start_clearance,
        )
        # Without clipping, a ground plane would extend into the next rover's copy of the world.
        bounds = self.origin + np.outer((-1, 1), np.append(half_size + 0.1, 1e9))
        self._drop_mask = self._find_drops(triangles, bounds, links)

        visuals = []
        for link, collisions in zip(links, collisions_by_link, strict=True):
            is_obstacle = any(
                _spans_heights(positions, *obstacle_heights) for positions in collisions
            )
            visuals += [
                visual
                for visual in link.visuals
                if is_obstacle or _has_geometry(visual, loader, document)
            ]
        self._visual_meshes = loader.load_visuals(visuals, bounds, VISUAL_TRIANGLE_BUDGET)
        self.texture_count = loader.texture_count

    def build_visual_meshes(self) -> list[TexturedMesh]:
        offset = np.pad(self.origin, (0, 5))
        meshes = [
            TexturedMesh(texture, TriangleArray(cast(TriangleArray, triangles).data - offset))
            for texture, triangles in self._visual_meshes
        ]
        boundary_walls = TexturedMesh(None, super().build_collision_faces())
        return [*meshes, boundary_walls]

    def build_collision_faces(self) -> Iterator[Face]:
        """Yield the boundary walls, and the obstacles rescaled to COLLISION_HEIGHT_RANGE_METERS.

        The rescaling makes a robot's collision body contact curbs and overhangs too. The edges of
        drops are invisible walls.
        """
        yield from super().build_collision_faces()
        triangles = self._obstacle_triangles.copy()
        height_range = MIN_OBSTACLE_HEIGHT_METERS, self.vertical_clearance
        heights = triangles[..., 2]
        triangles[..., 2] = np.interp(heights, height_range, COLLISION_HEIGHT_RANGE_METERS)
        half_extent = compute_half_extent(self.floor.half_size)
        edges = floor.build_edge_triangles(
            self._drop_mask, half_extent, *COLLISION_HEIGHT_RANGE_METERS
        )
        yield from TriangleArray.from_positions(np.concatenate([triangles, edges]))

    @cached_property
    def distance_field(self) -> DistanceField:
        return DistanceField(self._obstacle_mask | self._drop_mask, self.floor.half_size)

    @cached_property
    def _obstacle_mask(self) -> np.ndarray:
        return rasterize_polygons(self._obstacle_triangles[..., :2], self.floor.half_size)

    @cached_property
    def start_positions(self) -> np.ndarray:
        """Positions in the largest enclosed region or, in an open world, among the obstacles."""
        obstacle_half_size = self.floor.half_size - BOUNDARY_MARGIN_METERS
        min_area = MIN_ENCLOSED_AREA_FRACTION * 4 * obstacle_half_size.prod()
        open_positions = np.zeros((0, 2))
        for area, positions in self.distance_field.find_free_regions(self.start_clearance):
            inside_mask = (abs(positions) < obstacle_half_size).all(axis=1)
            if not inside_mask.all():  # The region extends past the obstacles, so it is open.
                if not len(open_positions):
                    open_positions = positions[inside_mask]
                    if len(open_positions) < MIN_START_POSITIONS and self._count_obstacles() > 1:
                        open_positions = positions  # A row of obstacles has no space among them.
            elif area < min_area and len(open_positions) >= MIN_START_POSITIONS:
                break
            elif len(positions) >= MIN_START_POSITIONS and not self.is_inside_solid(
                positions[len(positions) // 2]
            ):
                return positions
        return open_positions if len(open_positions) >= MIN_START_POSITIONS else open_positions[:0]

    def _count_obstacles(self) -> int:
        """Return the number of separate obstacles that no other obstacle encloses."""
        return ndimage.label(ndimage.binary_fill_holes(self._obstacle_mask), np.ones((3, 3)))[1]

    def is_inside_solid(self, position: np.ndarray) -> bool:
        """Return whether an upward ray from `position` exits a closed mesh more than it enters."""
        # The offset keeps the ray off the edges of axis-aligned triangles.
        point = np.append(position + np.array([1e-4, 3e-4]), 2 * MIN_OBSTACLE_HEIGHT_METERS)
        ray_origin = self.origin + point
        for positions in filter(len, self._collisions):
            triangles = positions - ray_origin
            next_vertices = np.roll(triangles, -1, axis=1)
            # +3 or -3 if a triangle surrounds the ray's line, and faces up or down.
            windings = np.sign(np.cross(triangles, next_vertices)[..., 2]).sum(axis=1)
            hit_mask = abs(windings) == 3
            above_mask = np.sign(np.linalg.det(triangles[hit_mask])) == np.sign(windings[hit_mask])
            if windings[hit_mask][above_mask].sum() > 0:
                faces = np.arange(positions.size // 3).reshape(-1, 3)
                if Trimesh(positions.reshape(-1, 3), faces).is_watertight:
                    return True
        return False

    def _find_drops(
        self, triangles: np.ndarray, bounds: np.ndarray, links: list[Link]
    ) -> np.ndarray:
        """Return the mask of the grid cells that have no collision at the floor's height."""
        heights = self.origin[2] + np.array(
            [-floor.MAX_STEP_DOWN_METERS, MIN_OBSTACLE_HEIGHT_METERS]
        )
        floor_bounds = np.column_stack([bounds[:, :2], heights])
        floor_triangles = clip_triangles(TriangleArray.from_positions(triangles), floor_bounds)
        normal_z = floor_triangles.normals[:, 0, 2]
        # Meshes often have inverted faces, but the undersides of obstacles alone are no floor.
        level_mask = (abs(normal_z) > 0.5) & (normal_z > 0.5).any()
        positions = floor_triangles.positions[level_mask] - self.origin
        drop_mask = floor.find_drops(positions[..., :2], self.floor.half_size)
        # To the physics engine a plane is infinite, whatever its size.
        has_ground_plane = any(
            collision.geometry().plane_shape() and heights[0] <= transform[2, 3] <= heights[1]
            for link in links
            for collision, transform in link.collisions
        )
        if not has_ground_plane and not len(positions):
            self.warnings.append(
                f"No floor has a collision, so one is assumed at z = {self.origin[2]:g}."
            )
        return drop_mask & (len(positions) > 0 and not has_ground_plane)

    def _add_boundary_warnings(self) -> None:
        """Warn of the drops and the added walls that a rover can reach."""
        field = self.distance_field
        labels, _ = ndimage.label(field.distances_cm >= 100 * MIN_GAP_WIDTH_METERS / 2)
        start_cell = ((self.start_positions[0] + field.half_extent) / CELL_SIZE_METERS).round()
        region_mask = labels == labels[tuple(start_cell.astype(int))]
        kernel = np.ones((round(MIN_GAP_WIDTH_METERS / CELL_SIZE_METERS) + 3,) * 2, np.uint8)
        reached_mask = cv2.dilate(region_mask.view(np.uint8), kernel)
        drop_mask = self._drop_mask & ~self._obstacle_mask
        open_drop_mask = cv2.erode(drop_mask.view(np.uint8), kernel[:3, :3])
        cells = np.argwhere(cv2.bitwise_and(open_drop_mask, reached_mask))
        if len(cells):
            x, y = cells[0] * CELL_SIZE_METERS - field.half_extent + self.origin[:2]
            self.warnings.append(
                f"The floor ends or drops by over {floor.MAX_STEP_DOWN_METERS} m, as at "
                f"({x:.1f}, {y:.1f}). Reaching such an edge counts as a contact."
            )
        column, row, width, height = cv2.boundingRect(reached_mask)
        corners = np.array([(row, column), (row + height - 1, column + width - 1)])
        if (abs(corners * CELL_SIZE_METERS - field.half_extent) > self.floor.half_size).any():
            self.warnings.append(
                f"The world is not enclosed, so walls are added {BOUNDARY_MARGIN_METERS} m beyond "
                "its outermost obstacles."
            )


def _compute_obstacle_bounds(triangles: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest (x, y) of the obstacles of the world in `path`."""
    if not len(triangles):
        raise SettingsError(f"{path} has no obstacles. Add <collision> elements to its models.")
    low, high = triangles.min(axis=(0, 1))[:2], triangles.max(axis=(0, 1))[:2]
    if (width := (high - low).max()) > MAX_WIDTH_METERS:
        raise SettingsError(
            f"The obstacles in {path} span {width:.1f} m, and a world over "
            f"{MAX_WIDTH_METERS} m wide is not supported. Remove its outermost models."
        )
    return low, high


def _has_geometry(visual: PosedElement, loader: MeshLoader, document: WorldDocument) -> bool:
    """Return whether the geometry of a decoration loads, and warn if it does not."""
    try:
        loader.load_parts(*visual)
    except SettingsError as error:
        document.add_warning(f"A visual that is no obstacle is left out: {error}")
        return False
    return True


def _spans_heights(triangles: np.ndarray, bottom: float, top: float) -> bool:
    return len(triangles) > 0 and triangles[..., 2].min() < top and triangles[..., 2].max() > bottom


def _clip_to_heights(triangles: np.ndarray, bottom: float, top: float) -> np.ndarray:
    bounds = np.array([(-1e9, -1e9, bottom), (1e9, 1e9, top)])
    return clip_triangles(TriangleArray.from_positions(triangles), bounds).positions


def _read_light(world: Any) -> Light | None:
    """Return the ambient color and the first directional light, or None if there is none."""
    for light in get_children(world, "light"):
        if light.type().name == "DIRECTIONAL":
            x, y, z = resolve_pose(light)[:3, :3] @ convert_vector(light.direction())
            ambient = convert_color(world.scene().ambient())
            return Light(ambient, convert_color(light.diffuse()), direction=(x, y, z), lamp=None)
    return None
