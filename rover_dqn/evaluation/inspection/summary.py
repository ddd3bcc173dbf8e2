"""The properties of an imported robot and world, as JSON values and as rows of text."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from rover_dqn.envs.gazebo.options import WORLD_NAMES, RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.distance_field import CELL_SIZE_METERS, compute_cell_distances
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.robot_policy import load_policy_for_robot
from rover_dqn.policy.onnx_format import SHIPPED

# Values are in meters, radians and seconds. docs/check.md lists the keys.
SetupSummary = dict[str, Any]


def build_scene(options: RoverOptions, robot: Robot, rng: np.random.Generator) -> Scene:
    """Return the scene that a fleet of one rover would have."""
    return build_scenes(options.world, 1, 1, robot.height, rng, robot.radius)[0]


def summarize_setup(options: RoverOptions, robot: Robot, scene: Scene) -> SetupSummary:
    """Describe `robot` and `scene`, which were built from `options`."""
    return {
        "robot": options.robot and str(options.robot),
        **_summarize_robot(robot),
        "lens": "fisheye" if robot.lens.mapping else "pinhole",
        "world": options.world,
        "is_generated": options.world in WORLD_NAMES,
        **_summarize_world(scene, options.world, robot),
        "shipped_policies": {name: _check_policy(name, robot) for name in SHIPPED},
        "warnings": [*robot.warnings, *scene.warnings],
    }


def format_summary_rows(summary: SetupSummary) -> dict[str, str]:
    """Return a line of text for each heading. The warnings are not included."""
    pitch = round(math.degrees(summary["camera_pitch"]), 1)
    values = summary | {
        "fov_degrees": math.degrees(summary["horizontal_fov"]),
        "tilt": f"pitched {abs(pitch):g}° {'down' if pitch > 0 else 'up'}" if pitch else "level",
    }
    is_generated = summary["is_generated"]
    templates = {
        "Robot": "{robot}" if summary["robot"] else "the reference rover",
        "Camera": "{lens}, {fov_degrees:.1f}° wide, {camera_height:.3f} m high, {tilt}, "
        "at x = {camera_x:.3f} m from the axle",
        "Footprint": "{length:.3f} m long, {width:.3f} m wide, {height:.3f} m high",
        "Wheels": "{wheel_radius:.3f} m in radius, {wheel_separation:.3f} m apart",
        "Limits": "{max_linear_speed:.3g} m/s, {max_angular_speed:.3g} rad/s, "
        "{max_linear_acceleration:.3g} m/s², {max_angular_acceleration:.3g} rad/s²",
        "World": "one scene of {world}" if is_generated else "{world}",
        "Size": "{world_size[0]:.1f} by {world_size[1]:.1f} m",
        "Free area": "{free_area:.1f} m² within reach; starts keep {start_clearance:.2f} m from "
        "every obstacle",
        "Textures": "generated" if is_generated else "{texture_count}",
    }
    return {heading: template.format_map(values) for heading, template in templates.items()} | {
        f"Policy {name}": entry["reason"] or "fits this robot's camera"
        for name, entry in summary["shipped_policies"].items()
    }


def format_summary_table(summary: SetupSummary) -> str:
    """Return the rows and then the warnings, in two columns for a terminal."""
    rows = [*format_summary_rows(summary).items()]
    rows += [("Warning", text) for text in summary["warnings"]] or [("Warnings", "none")]
    width = max(len(heading) for heading, _ in rows)
    return "\n".join(f"{heading:{width}}  {text}" for heading, text in rows)


def find_reachable_cells(scene: Scene, robot: Robot) -> np.ndarray:
    """Return a mask of the distance field's cells that the robot can cover from its starts.

    The robot is taken to be a disk as wide as its footprint.
    """
    field, radius = scene.distance_field, np.ptp(robot.footprint[:, 1]) / 2
    labels, _ = ndimage.label(field.distances_cm > 100 * radius)
    start_cells = ((scene.start_positions + field.half_extent) / CELL_SIZE_METERS).round()
    center_mask = np.isin(labels, labels[*start_cells.astype(int).T], kind="table")
    distances = compute_cell_distances(~center_mask) * CELL_SIZE_METERS
    return (distances <= radius + CELL_SIZE_METERS) & (field.distances_cm > 0) & center_mask.any()


def _summarize_robot(robot: Robot) -> SetupSummary:
    camera, drive, (length, width) = robot.camera, robot.drive, np.ptp(robot.footprint, axis=0)
    values = {
        "camera_height": camera.height,
        "camera_pitch": camera.pitch,
        "camera_x": camera.ahead,
        "horizontal_fov": robot.lens.horizontal_fov,
        "length": length,
        "width": width,
        "height": robot.height,
        "wheel_radius": drive.wheel_radius,
        "wheel_separation": drive.wheel_separation,
        "max_linear_speed": drive.max_velocity[0],
        "max_angular_speed": drive.max_velocity[1],
        "max_linear_acceleration": drive.max_acceleration[0],
        "max_angular_acceleration": drive.max_acceleration[1],
    }
    return {key: round(float(value), 6) for key, value in values.items()}


def _summarize_world(scene: Scene, world: str, robot: Robot) -> SetupSummary:
    half_size = scene.floor.half_size
    if world not in WORLD_NAMES:
        # Deferred, because the import takes a second.
        from rover_dqn.envs.gazebo.importers.world import BOUNDARY_MARGIN_METERS

        half_size = half_size - BOUNDARY_MARGIN_METERS
    return {
        "world_size": (2 * half_size).round(3).tolist(),
        "free_area": round(int(find_reachable_cells(scene, robot).sum()) * CELL_SIZE_METERS**2, 2),
        "start_clearance": round(float(scene.start_clearance), 3),
        "texture_count": scene.texture_count,
    }


def _check_policy(name: str, robot: Robot) -> dict[str, Any]:
    try:
        load_policy_for_robot(name, robot)
    except SettingsError as error:
        return {"fits": False, "reason": str(error)}
    return {"fits": True, "reason": None}
