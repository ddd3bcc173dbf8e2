"""The trajectories of a world's <actor> elements."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.options import MAX_PEDESTRIANS
from rover_dqn.envs.gazebo.pedestrians import Trajectory
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se2 import transform_points


def extract_actors(world: Element, path: Path) -> list[tuple[str, Trajectory]]:
    """Remove from `world` the actors that waypoints move. Return their names and trajectories."""
    # Gazebo Classic takes waypoints in the world's frame, and Gazebo in that of the actor's pose.
    is_classic = path.suffix.lower() == ".world" and not any(
        re.match("(gz|ignition)::", plugin.get("name", "")) for plugin in world.findall("plugin")
    )
    actors = []
    for actor in world.findall("actor"):
        name = actor.get("name", "")
        try:
            trajectory = _read_trajectory(actor, is_classic)
        except (ValueError, LookupError):
            raise SettingsError(
                f"The actor '{name}' in {path} has an invalid pose or waypoint. Give each waypoint "
                "a <time> of at least 0, and each <pose> six numbers."
            ) from None
        if trajectory:
            actors.append((name, trajectory))
            world.remove(actor)
        if len(actors) > MAX_PEDESTRIANS:
            raise SettingsError(f"{path} has over {MAX_PEDESTRIANS} moving actors. Remove some.")
    return actors


def _read_trajectory(actor: Element, is_classic: bool) -> Trajectory | None:
    """Return the actor's trajectories, one after another, or None if they do not move it."""
    rows = [np.zeros((0, 3))]  # Of time, x and y.
    for trajectory in actor.findall("script/trajectory"):
        waypoints = sorted(map(_read_waypoint, trajectory.findall("waypoint")))
        if waypoints:
            rows.append(np.add(waypoints, (rows[-1][:, 0].max(initial=0), 0, 0)))
    times, positions = np.concatenate(rows)[:, 0], np.concatenate(rows)[:, 1:]
    if not (times.any() and np.diff(positions, axis=0).any()):
        return None
    if not is_classic:
        positions = transform_points(_read_planar_pose(actor), positions)
    is_looping = actor.findtext("script/loop", "true").strip().lower() in ("true", "1")
    return Trajectory(times, positions, is_looping)


def _read_waypoint(waypoint: Element) -> tuple[float, float, float]:
    [time] = np.asarray_chkfinite(sdf.parse_floats(waypoint, "time"))
    if time < 0:
        raise ValueError(f"time={time} is negative")
    x, y, _ = _read_planar_pose(waypoint)
    return time, x, y


def _read_planar_pose(parent: Element) -> np.ndarray:
    if not parent.findtext("pose", "").strip():
        return np.zeros(3)
    x, y, _, _, _, yaw = np.asarray_chkfinite(sdf.parse_floats(parent, "pose"))
    is_in_degrees = sdf.find_element(parent, "pose").get("degrees") in ("true", "1")
    return np.array([x, y, np.radians(yaw) if is_in_degrees else yaw])
