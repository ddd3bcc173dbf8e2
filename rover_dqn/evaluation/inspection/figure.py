"""The floor plan of a scene, beside camera frames and the poses that they were taken from."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.distance_field import CELL_SIZE_METERS
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.evaluation.inspection.summary import find_reachable_cells
from rover_dqn.geometry.se2 import transform_points

FRAME_COUNT, FRAME_COLUMN_COUNT = 6, 2
_REGION_COLORS = {
    "Out of reach": "#d5d5d5",
    "Free": "#ffffff",
    "Start region": "#c4e8c8",
    "Obstacle or drop": "#303030",
}
_ROBOT_COLOR, _VIEW_COLOR = "#ff730d", "#1e64c8"


def draw_setup(
    scene: Scene, robot: Robot, poses: Sequence[np.ndarray], frames: Sequence[np.ndarray]
) -> Figure:
    """Draw the plan, and up to FRAME_COUNT RGB `frames`, taken at `poses` in the scene's frame."""
    figure = Figure((13 if len(frames) else 7, 7), dpi=120, layout="constrained")
    plan_figure = figure.subfigures(1, 2 if len(frames) else 1, squeeze=False)[0, 0]
    plan_axes, origin = plan_figure.subplots(), scene.origin[:2]
    _draw_floor_plan(plan_axes, scene, robot)
    for index, (pose, frame) in enumerate(zip(poses[:FRAME_COUNT], frames, strict=False)):
        x, y, yaw = file_pose = pose + np.append(origin, 0)
        _draw_robot(plan_axes, robot, file_pose, str(index + 1), scene.floor.half_size.max() / 6)
        axes = figure.subfigs[1].add_subplot(
            FRAME_COUNT // FRAME_COLUMN_COUNT, FRAME_COLUMN_COUNT, index + 1
        )
        axes.imshow(frame, interpolation="nearest")
        title = f"{index + 1}: x = {x:.1f} m, y = {y:.1f} m, yaw = {np.degrees(yaw):.0f}°"
        axes.set_title(title, fontsize="medium")
        axes.set(xticks=[], yticks=[])
    return figure


def _draw_floor_plan(axes: Axes, scene: Scene, robot: Robot) -> None:
    field, origin = scene.distance_field, scene.origin[:2]
    region_indices = find_reachable_cells(scene, robot).astype(np.uint8)
    region_indices[field.distances_cm == 0] = 3
    # Start positions are two cells apart.
    start_cells = ((scene.start_positions + field.half_extent) / CELL_SIZE_METERS).round()
    for offset in np.ndindex(2, 2):
        region_indices[*(start_cells.astype(int) + offset).T] = 2
    x_limits, y_limits = origin[:, None] + np.outer(scene.floor.half_size + 0.1, [-1, 1])
    left, bottom = origin - field.half_extent - CELL_SIZE_METERS / 2
    width = len(region_indices) * CELL_SIZE_METERS
    axes.imshow(
        ListedColormap(list(_REGION_COLORS.values()))(region_indices.T, bytes=True),
        origin="lower",
        extent=(left, left + width, bottom, bottom + width),
    )
    axes.set(xlim=x_limits, ylim=y_limits, xlabel="x (m)", ylabel="y (m)")
    patches = [
        Patch(facecolor=color, edgecolor="gray", label=label)
        for label, color in (_REGION_COLORS | {"Footprint": _ROBOT_COLOR}).items()
    ]
    axes.figure.legend(handles=patches, loc="outside lower center", ncols=3, frameon=False)


def _draw_robot(axes: Axes, robot: Robot, pose: np.ndarray, label: str, ray_length: float) -> None:
    """Draw the footprint at `pose`, and the edges of its camera's view, `ray_length` m long."""
    angles = robot.lens.horizontal_fov / 2 * np.linspace(-1, 1, 16)
    arc = ray_length * np.column_stack([np.cos(angles), np.sin(angles)])
    sector = np.vstack([(0, 0), arc]) + np.array([robot.camera.ahead, 0])
    axes.fill(*transform_points(pose, sector).T, color=_VIEW_COLOR, alpha=0.25, linewidth=0)
    footprint = transform_points(pose, np.array(robot.geometry.footprint))
    axes.fill(*footprint.T, facecolor=_ROBOT_COLOR, edgecolor="black", linewidth=0.5)
    axes.annotate(
        label,
        tuple(transform_points(pose, np.array([robot.camera.ahead + 0.65 * ray_length, 0]))),
        ha="center",
        va="center",
        weight="bold",
        path_effects=[withStroke(linewidth=2, foreground="white")],
    )
