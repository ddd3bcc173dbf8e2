"""The speed limits of an imported robot, from its plugins and its ros2_control parameters."""

import math
import re
from html import unescape
from typing import Any

import numpy as np
from pydantic import PositiveFloat, TypeAdapter

from rover_dqn.envs.gazebo.importers.document import Document, iterate_models
from rover_dqn.envs.gazebo.importers.robot_wheels import DriveWheels
from rover_dqn.errors import SettingsError
from rover_dqn.utils.settings import flatten_settings
from rover_dqn.utils.yaml_loader import parse_yaml

# For a file that sets no limit, in m/s, rad/s and per second. They suit a small indoor robot.
DEFAULT_LIMITS = {
    "max_linear_velocity": 0.26,
    "max_angular_velocity": 1.5,
    "max_linear_acceleration": 2.0,
    "max_angular_acceleration": 8.0,
}
MAX_WHEEL_GEOMETRY_ERROR = 0.05
_UNITS = dict(zip(DEFAULT_LIMITS, ("m/s", "rad/s", "m/s²", "rad/s²"), strict=True))
_CONTROLLER_LIMIT = re.compile(r"(.*)\b(linear|angular)\.[xz]\.max_(velocity|acceleration)")
_UNSUPPORTED_LIMIT = re.compile(r"max_.*jerk|max_wheel_.*|wheel(Acceleration|Torque)")


class DrivePlugins:
    """The plugins of `model`. They are never run: only their parameters are read."""

    def __init__(self, document: Document, model: Any) -> None:
        self._document = document
        self._plugins = [p for part, _ in iterate_models(model, np.eye(4)) for p in part.plugins()]
        self.declares_diff_drive = bool(self._find_plugins("diff.?drive|skid.?steer"))

    def check_drive_type(self) -> None:
        for plugin in self._find_plugins("ackermann|tricycle"):
            raise SettingsError(
                f"{self._document.path} steers its wheels with the plugin {plugin.name()}. Only "
                "differential and skid-steer drives are supported."
            )

    def read_limits(self, wheels: DriveWheels) -> dict[str, float]:
        """Return a value for each key of DEFAULT_LIMITS, within what the wheels' joints allow."""
        document, pattern = self._document, "diff.?drive|skid.?steer|mecanum|planar.?move"
        drive_plugins, controllers = map(self._find_plugins, (pattern, "ros2?_control"))
        if self._find_plugins("mecanum|planar.?move"):
            document.add_warning("The robot's holonomic drive is simulated as a differential one.")
        if names := [p.name() for p in self._plugins if p not in drive_plugins + controllers]:
            document.add_warning(f"These plugins are left out: {', '.join(dict.fromkeys(names))}.")
        parameters: dict[str, Any] = {}
        for plugin in controllers:
            parameters |= self._read_controller_limits(plugin)
        for plugin in drive_plugins[:1]:
            parameters |= dict(_list_parameters(plugin))
        self._warn_of_unused_parameters(parameters, wheels)

        joint_limits = {
            "max_linear_velocity": wheels.max_rim_speed,
            "max_angular_velocity": 2 * wheels.max_rim_speed / wheels.separation,
        }
        limits, assumptions = {}, []
        for name, default in DEFAULT_LIMITS.items():
            # max_velocity and max_acceleration apply to both axes.
            tags = [tag for tag in (name, re.sub("_.*_", "_", name)) if tag in parameters]
            value = self._parse_limit(tags[0], parameters[tags[0]]) if tags else default
            limits[name] = min(value, joint_limits.get(name, math.inf))
            if not tags and limits[name] == default:
                assumptions.append(f"{default:g} {_UNITS[name]}")
        if assumptions:
            document.add_warning(
                f"Limits assumed, which the robot's file does not set: {', '.join(assumptions)}."
            )
        return limits

    def _find_plugins(self, pattern: str) -> list[Any]:
        return [p for p in self._plugins if re.search(pattern, p.name() + p.filename(), re.I)]

    def _read_controller_limits(self, plugin: Any) -> dict[str, Any]:
        """Return diff_drive_controller's limits in the plugin's files, under DiffDrive's names."""
        limits = {}
        for uri in (text for tag, text in _list_parameters(plugin) if tag == "parameters" and text):
            try:
                content = parse_yaml(self._document.resolver.resolve_uri(uri).read_bytes())
            except (OSError, ValueError):
                self._document.add_warning(
                    f"The controller parameters in {uri} are unreadable, and are left out."
                )
                continue
            values = flatten_settings(content) if isinstance(content, dict) else {}
            for key, value in values.items():
                match = _CONTROLLER_LIMIT.fullmatch(key)
                # Other controllers in the file, such as a mecanum one, have the same limits.
                if match and f"{match[1]}left_wheel_names" in values:
                    _, axis, quantity = match.groups()
                    flag_key = key.replace(f"max_{quantity}", f"has_{quantity}_limits")
                    # NaN disables a limit too.
                    if values.get(flag_key, True) and str(value).lower().strip(".") != "nan":
                        limits[f"max_{axis}_{quantity}"] = value
        return limits

    def _parse_limit(self, tag: str, text: Any) -> float:
        try:
            return TypeAdapter(PositiveFloat).validate_python(text)
        except ValueError:
            raise SettingsError(
                f"{self._document.path} sets <{tag}> to {text!r}. Use a number above 0."
            ) from None

    def _warn_of_unused_parameters(self, parameters: dict[str, Any], wheels: DriveWheels) -> None:
        if tags := list(filter(_UNSUPPORTED_LIMIT.fullmatch, parameters)):
            self._document.add_warning(f"These drive limits are left out: {', '.join(tags)}.")
        measurements = {
            "wheel_radius": wheels.radius,
            "wheel_diameter": 2 * wheels.radius,
            "wheel_separation": wheels.separation,
        }
        for tag in filter(parameters.get, measurements):
            declared, measured = self._parse_limit(tag, parameters[tag]), measurements[tag]
            if not math.isclose(declared, measured, rel_tol=MAX_WHEEL_GEOMETRY_ERROR):
                self._document.add_warning(
                    f"The drive plugin's <{tag}> is {declared:g} m, and the wheels' collisions "
                    f"give {measured:.3f} m, which is used."
                )


def _list_parameters(plugin: Any) -> list[tuple[str, str]]:
    """Return the tag and the text of each leaf element.

    sdformat gives a plugin's content only as a string, which is not always well-formed XML.
    """
    matches = re.findall(r"<(\w+)(?:>([^<]*)</\1>|/>)", str(plugin))
    return [(tag, unescape(text).strip()) for tag, text in matches]
