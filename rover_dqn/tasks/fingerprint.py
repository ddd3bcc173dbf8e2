"""The properties read from a run's robot and world files, which must not change on resume."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageStat

from rover_dqn.core.robot_spec import CameraSpec
from rover_dqn.envs.gazebo.options import WORLD_NAMES, RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh
from rover_dqn.envs.gazebo.scenes.primitives import MIN_VERTICAL_CLEARANCE_METERS, Face
from rover_dqn.errors import SettingsError

# Values are compared with a tolerance, not hashed, so that a run can resume on another machine.
TOLERANCE = 1e-6
# For "robot" and "world", a mapping from a property's name to a number or an array.
# The names are stored in checkpoints. Only names that both sides have are compared, so a property
# gets a new name whenever the importers compute it differently.
Fingerprint = dict[str, dict[str, Any]]


def compute_fingerprint(options: RoverOptions, includes_world: bool) -> Fingerprint:
    """Return an entry for the robot and for the world, each only if the user gave a file."""
    fingerprint = {}
    if options.robot:
        fingerprint["robot"] = _describe_robot(options.make_robot())
    if options.world not in WORLD_NAMES and includes_world:
        fingerprint["world"] = _describe_world(Path(options.world))
    return fingerprint


def check_fingerprint(
    expected: Fingerprint, actual: Fingerprint, options: RoverOptions, run_directory: Path
) -> None:
    """Raise SettingsError, naming each changed property, if the fingerprints differ."""
    for setting in sorted(expected.keys() & actual.keys()):
        old, new = expected[setting], actual[setting]
        changes = [
            f"{name} from {_format_value(old[name])} to {_format_value(new[name])}"
            for name in old
            if name in new and not _is_close(old[name], new[name])
        ]
        if changes:
            raise SettingsError(
                f"The {setting} file {getattr(options, setting)} has changed since this run "
                f"started: {'; '.join(changes)}. Restore the file, or start a new run with "
                f"--init {run_directory}."
            )


def describe_camera(camera: CameraSpec) -> dict[str, Any]:
    return {f"camera.{name}": value for name, value in camera}


def _describe_robot(robot: Robot) -> dict[str, Any]:
    return {
        **describe_camera(robot.camera),
        "camera.aspect_ratio": robot.inverse_aspect_ratio,
        "wheel_radius": robot.drive.wheel_radius,
        "wheel_separation": robot.drive.wheel_separation,
        "max_velocity": robot.drive.max_velocity,
        "max_acceleration": robot.drive.max_acceleration,
        "height": robot.height,
        "footprint.min": robot.footprint.min(axis=0),
        "footprint.max": robot.footprint.max(axis=0),
        "footprint.std": robot.footprint.std(axis=0),
        **_describe_visuals(robot.get_visual_meshes(gui_enabled=False)),
    }


def _describe_world(path: Path) -> dict[str, Any]:
    # Deferred, because the import takes a second.
    from rover_dqn.envs.gazebo.importers.world import ImportedWorld

    world = ImportedWorld(path, MIN_VERTICAL_CLEARANCE_METERS)
    return {
        "floor_size": 2 * world.floor.half_size,
        "light": np.array(world.light[:3] if world.light else ()),
        **_describe_vertices("collisions", list(world.build_collision_faces())),
        **_describe_visuals(world.build_visual_meshes()),
    }


def _describe_visuals(meshes: list[TexturedMesh]) -> dict[str, Any]:
    colors = [ImageStat.Stat(mesh.texture.convert("RGB")).mean for mesh in meshes if mesh.texture]
    faces = [face for mesh in meshes for face in mesh.faces]
    return {
        **_describe_vertices("visuals", faces),
        "visuals.mean_color": np.mean(colors or [[0.0] * 3], axis=0),
    }


def _describe_vertices(prefix: str, faces: list[Face]) -> dict[str, Any]:
    vertices = np.concatenate([face.positions for face in faces] or [np.zeros((1, 3))])
    return {
        f"{prefix}.face_count": len(faces),
        f"{prefix}.vertex_mean": vertices.mean(axis=0),
        f"{prefix}.vertex_std": vertices.std(axis=0),
    }


def _is_close(old: Any, new: Any) -> bool:
    return np.shape(old) == np.shape(new) and np.allclose(old, new, rtol=0, atol=TOLERANCE)


def _format_value(value: Any) -> str:
    return str(np.round(value, 6).tolist())
