"""Lookup of ROS packages in a sourced workspace, and in the plain checkouts around a file."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from rover_dqn.errors import SettingsError

GAZEBO_PATH_VARIABLES = (
    "GZ_SIM_RESOURCE_PATH",
    "IGN_GAZEBO_RESOURCE_PATH",
    "GAZEBO_MODEL_PATH",
    "GAZEBO_RESOURCE_PATH",
    "SDF_PATH",
)
_MANIFEST_PATTERNS = ("package.xml", "*/package.xml", "*/*/package.xml")


class MissingResourceError(SettingsError):
    """A URI or a package name matches no local file."""


class PackageIndex:
    """The packages that the file `document_path` can reference."""

    def __init__(self, document_path: Path) -> None:
        self._document_path = document_path = Path(os.path.normpath(document_path.absolute()))
        self.share_directories = [
            prefix / "share" for prefix in read_path_variables("AMENT_PREFIX_PATH")
        ]
        self.own_directory = next(
            (parent for parent in document_path.parents if (parent / "package.xml").is_file()),
            None,
        )

    def find_directory(self, package_name: str) -> Path:
        """Return a package's share or source directory, or raise MissingResourceError."""
        for directory in self.iterate_directories(package_name):
            return directory
        raise MissingResourceError(
            f"{self._document_path} needs the package {package_name}, which is missing. Source the "
            "workspace that contains it, or add its directory to ROS_PACKAGE_PATH."
        )

    def iterate_directories(self, package_name: str) -> Iterator[Path]:
        """Yield the installed copies of a package, and then its source directory."""
        installed_directories = (share / package_name for share in self.share_directories)
        yield from filter(Path.is_dir, installed_directories)
        if package_name in self.source_directories:
            yield self.source_directories[package_name]

    @cached_property
    def source_directories(self) -> dict[str, Path]:
        """The directories of the packages around the document, by the name in their package.xml."""
        # A package's parents are usually its repository and the workspace's source directory.
        innermost = self.own_directory or self._document_path.parent
        roots = [
            innermost,
            *read_path_variables("ROS_PACKAGE_PATH"),
            *innermost.parents[:-1][:2],
            *(parent for parent in innermost.parents if parent.name == "src"),
            *read_path_variables(*GAZEBO_PATH_VARIABLES),
        ]
        directories: dict[str, Path] = {}
        for root in roots:
            for manifest_path in (
                path for pattern in _MANIFEST_PATTERNS for path in sorted(root.glob(pattern))
            ):
                if name := _read_package_name(manifest_path):
                    directories.setdefault(name, manifest_path.parent)
        return directories


def read_path_variables(*names: str) -> list[Path]:
    """Return the entries of the colon-separated environment variables `names`."""
    entries = (entry for name in names for entry in os.environ.get(name, "").split(":"))
    return [Path(entry).expanduser() for entry in entries if entry]


def _read_package_name(manifest_path: Path) -> str:
    """Return the name in a package.xml, or an empty string if the file is unreadable."""
    try:
        return ElementTree.parse(manifest_path).findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return ""
