"""The drive wheels of an imported robot, found by their joints and their contact with the floor."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rover_dqn.envs.gazebo.importers.document import (
    Document,
    convert_vector,
    get_children,
    iterate_models,
    resolve_pose,
)
from rover_dqn.envs.gazebo.importers.meshes import MeshLoader
from rover_dqn.errors import SettingsError

MAX_FLOOR_GAP_METERS = 0.015
MIN_SEPARATION_METERS = 0.02
MIN_DRIVE_RADIUS_FRACTION = 0.9  # Of the largest wheel's radius. Casters are smaller.
_MIN_AXIS_ALIGNMENT = 0.95


class DriveWheels(NamedTuple):
    """Lengths are in meters. `center` is the wheels' mean position in the model's frame."""

    center: np.ndarray
    radius: float
    separation: float
    max_rim_speed: float  # In m/s, from the joints' velocity limits. It may be infinite.


class _Wheel(NamedTuple):
    joint: Any
    swivel_joints: list[Any]  # Those between it and the root link that rotate about the z axis.
    center: np.ndarray
    radius: float


def measure_wheels(
    document: Document, model: Any, loader: MeshLoader, declares_diff_drive: bool
) -> DriveWheels:
    """Return the wheels of `model`, or raise SettingsError if they are no differential drive."""
    wheels = list(_iterate_wheels(model, loader))
    floor_height = min((wheel.center[2] - wheel.radius for wheel in wheels), default=0)
    wheels = [w for w in wheels if w.center[2] - w.radius < floor_height + MAX_FLOOR_GAP_METERS]
    fixed_wheels = [wheel for wheel in wheels if not wheel.swivel_joints]
    min_radius = MIN_DRIVE_RADIUS_FRACTION * max((w.radius for w in fixed_wheels), default=0)
    steering_names = [
        joint.name()
        for wheel in wheels
        for joint in wheel.swivel_joints
        if wheel.radius >= min_radius or not declares_diff_drive
        # A caster turns freely.
        if not fixed_wheels or 0 < joint.axis(0).upper() - joint.axis(0).lower() < math.pi + 0.01
    ]
    if steering_names:
        raise SettingsError(
            f"{document.path} steers its wheels with the joints {', '.join(steering_names)}. Only "
            "differential and skid-steer drives are supported."
        )
    driven_wheels = [wheel for wheel in fixed_wheels if wheel.radius >= min_radius]
    centers = np.array([wheel.center for wheel in driven_wheels])
    if len(centers) < 2 or np.ptp(centers[:, 1]) < MIN_SEPARATION_METERS:
        raise SettingsError(
            f"{document.path} has no differential drive. Add a wheel on each side, with a "
            "<collision>, on a revolute joint about the y axis."
        )
    if len(centers) > 2:
        document.add_warning(
            f"The robot's {len(centers)} drive wheels are simulated as one pair at their center, "
            "which turns without skidding."
        )
    _warn_of_locked_joints(document, model, wheels)
    radius = float(np.mean([wheel.radius for wheel in driven_wheels]))
    limits = [wheel.joint.axis(0).max_velocity() for wheel in driven_wheels]
    max_rim_speed = radius * min((limit for limit in limits if limit > 0), default=math.inf)
    return DriveWheels(centers.mean(axis=0), radius, float(np.ptp(centers[:, 1])), max_rim_speed)


def _iterate_wheels(model: Any, loader: MeshLoader) -> Iterator[_Wheel]:
    """Yield each link that rotates about the y axis, and whose collision is as long as high."""
    for submodel, transform in iterate_models(model, np.eye(4)):
        joints = {joint.child_name(): joint for joint in get_children(submodel, "joint")}
        for link_name, joint in joints.items():
            link = submodel.link_by_name(link_name)
            if not link or not _rotates_about(joint, transform[1, :3]):
                continue
            meshes = [
                mesh
                for collision in get_children(link, "collision")
                for mesh in loader.load_meshes(
                    collision, transform @ resolve_pose(link) @ resolve_pose(collision)
                )
            ]
            if not meshes:
                continue
            corners = np.concatenate([mesh.bounds for mesh in meshes])
            low, high = corners.min(axis=0), corners.max(axis=0)
            diameter = high[2] - low[2]
            if math.isclose(high[0] - low[0], diameter, rel_tol=0.2):
                ancestors = _list_ancestor_joints(joint, joints)
                swivels = [other for other in ancestors if _rotates_about(other, transform[2, :3])]
                yield _Wheel(joint, swivels, (low + high) / 2, diameter / 2)


def _rotates_about(joint: Any, direction: np.ndarray) -> bool:
    if joint.type().name not in ("REVOLUTE", "CONTINUOUS") or not joint.axis(0):
        return False
    axis = convert_vector(joint.axis(0).resolve_xyz("__model__"))
    return abs(axis @ direction) > _MIN_AXIS_ALIGNMENT


def _list_ancestor_joints(joint: Any, joints_by_child: dict[str, Any]) -> list[Any]:
    remaining, ancestors = dict(joints_by_child), []
    while joint := remaining.pop(joint.parent_name(), None):
        ancestors.append(joint)
    return ancestors


def _warn_of_locked_joints(document: Document, model: Any, wheels: list[_Wheel]) -> None:
    wheel_joint_names = {j.name() for wheel in wheels for j in (wheel.joint, *wheel.swivel_joints)}
    names = [
        joint.name()
        for submodel, _ in iterate_models(model, np.eye(4))
        for joint in get_children(submodel, "joint")
        if joint.type().name not in ("FIXED", "BALL") and joint.name() not in wheel_joint_names
    ]
    if names:
        document.add_warning(f"These joints are locked at position zero: {', '.join(names)}.")
