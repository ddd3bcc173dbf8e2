"""Gazebo's Python modules, whose names end in version numbers before the Jetty release."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace

from rover_dqn.errors import RoverError

_LIBRARIES = ("math", "common", "sim", "transport", "msgs")
_VERSION_SUFFIXES = {
    "Jetty or later": ("", "", "", "", ""),
    "Ionic": ("8", "6", "9", "14", "11"),
    "Harmonic": ("7", "5", "8", "13", "10"),
}
_SDFORMAT_MODULES = {"gz.sim": "sdformat", "gz.sim9": "sdformat15", "gz.sim8": "sdformat14"}


def find_module_names() -> dict[str, str]:
    """Return each library's module name in the newest complete release, without importing it."""
    missing_names = ["gz.sim"]
    for suffixes in _VERSION_SUFFIXES.values() if find_spec("gz") else ():
        names = {
            library: f"gz.{library}{suffix}"
            for library, suffix in zip(_LIBRARIES, suffixes, strict=True)
        }
        if find_spec(names["sim"]):
            missing_names = [name for name in names.values() if not find_spec(name)]
            if not missing_names:
                return names
    raise RoverError(
        f"Gazebo's Python modules are missing: {', '.join(missing_names)}. Run `make env` and use "
        ".conda/bin/python. With ROS 2, source its setup.bash and install or update "
        "ros-$ROS_DISTRO-gz-sim-vendor and ros-$ROS_DISTRO-gz-transport-vendor."
    )


def import_sdformat() -> ModuleType:
    names = find_module_names()
    import_module(names["math"])  # It registers the types that sdformat's functions return.
    return import_module(_SDFORMAT_MODULES[names["sim"]])


def import_gazebo() -> SimpleNamespace:
    """Return the libraries under their unversioned names, and the message types in use."""
    names = find_module_names()
    return SimpleNamespace(
        **{library: import_module(name) for library, name in names.items()},
        Image=import_module(f"{names['msgs']}.image_pb2").Image,
        Contacts=import_module(f"{names['msgs']}.contacts_pb2").Contacts,
        Empty=import_module(f"{names['msgs']}.empty_pb2").Empty,
        Boolean=import_module(f"{names['msgs']}.boolean_pb2").Boolean,
        Marker_V=import_module(f"{names['msgs']}.marker_v_pb2").Marker_V,
    )
