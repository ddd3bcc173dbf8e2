"""Resolution of model, mesh and texture URIs to local paths. Nothing is downloaded."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from rover_dqn.envs.gazebo.sdf import WORLDS_DIRECTORY
from rover_dqn.utils.ros_packages import (
    GAZEBO_PATH_VARIABLES,
    MissingResourceError,
    PackageIndex,
    read_path_variables,
)

# Directories in WORLDS_DIRECTORY that substitute for Gazebo's standard models, by lowercase name.
_BUNDLED_MODELS = {"ground plane": "ground_plane", "ground_plane": "ground_plane", "sun": "sun"}
# The subdirectories of a package that launch files usually add to GZ_SIM_RESOURCE_PATH.
_RESOURCE_DIRECTORIES = ("", "models", "meshes", "worlds")


class ResourceResolver:
    def __init__(self, document_path: Path) -> None:
        self._document_path = document_path = Path(os.path.normpath(document_path.absolute()))
        self._packages = PackageIndex(document_path)
        parents = [*document_path.parents[:3], *filter(None, [self._packages.own_directory])]
        self.search_directories = [
            *read_path_variables(*GAZEBO_PATH_VARIABLES),
            *self._packages.share_directories,
            *(parent / name for parent in parents for name in _RESOURCE_DIRECTORIES),
            Path.home() / ".gazebo/models",
        ]

    def resolve_uri(self, uri: str, referrer_path: str = "") -> Path:
        """Return the first existing path for `uri`, or raise MissingResourceError.

        A relative `uri` is relative to the file `referrer_path`, by default the document. If no
        path matches exactly, letter case is ignored, as on the systems where many models are made.
        """
        scheme, _, location = uri.strip().replace("\\", "/").rpartition("://")
        referrer = Path(referrer_path or self._document_path)
        for find_path in (_find_exact_path, _find_path_ignoring_case):
            for candidate in self._iterate_candidates(scheme, location, referrer):
                if path := find_path(candidate):
                    return path
        if scheme in ("http", "https"):
            hint = f"Download it with: gz fuel download -u '{uri}'"
        else:
            hint = (
                "Source the workspace that contains it, or add the directory that contains its "
                "model or package to GZ_SIM_RESOURCE_PATH."
            )
        raise MissingResourceError(f"{referrer} references {uri}, which is missing. {hint}")

    def _iterate_candidates(self, scheme: str, location: str, referrer: Path) -> Iterator[Path]:
        if scheme in ("http", "https"):
            yield from _list_fuel_cache_paths(location)
        else:
            directories = self.search_directories
            if scheme in ("", "file"):
                directories = [referrer.parent, *directories]
            for spelling in dict.fromkeys([location, unquote(location)]):
                yield from (directory / spelling for directory in directories)
                # sdformat converts a URDF's package:// to model://.
                name, _, relative_path = spelling.partition("/")
                if scheme in ("model", "package"):
                    packages = self._packages.iterate_directories(name)
                    yield from (directory / relative_path for directory in packages)
                    packages = iter(self._packages.source_directories.values())
                    yield from (directory / "models" / spelling for directory in packages)
        model_name = unquote(location).rpartition("models/")[2].partition("/")[0].lower()
        if model_name in _BUNDLED_MODELS:
            yield WORLDS_DIRECTORY / _BUNDLED_MODELS[model_name] / "model.sdf"


def _find_exact_path(path: Path) -> Path | None:
    return path if path.exists() else None


def _find_path_ignoring_case(path: Path) -> Path | None:
    if path.exists():
        return path
    parent = _find_path_ignoring_case(path.parent) if path != path.parent else None
    entries = sorted(parent.glob("*")) if parent else []
    return next((entry for entry in entries if entry.name.lower() == path.name.lower()), None)


def _list_fuel_cache_paths(location: str) -> list[Path]:
    """Return the path of `location` in each version that `gz fuel download` cached, newest first.

    `location` has the form HOST/1.0/OWNER/models/NAME[/VERSION/files/FILE]. The cache's directory
    names are in lowercase, and percent-encoded or not, depending on the URL of the download.
    """
    model_location, _, filename = unquote(location).partition("/files/")
    segments = model_location.lower().split("/")
    cache_directory = Path(os.environ.get("GZ_FUEL_CACHE_PATH", Path.home() / ".gz/fuel"))
    directories = [cache_directory]
    for segment in [segments[0], *segments[2:5]]:
        entries = (entry for directory in directories for entry in directory.glob("*"))
        directories = [entry for entry in entries if unquote(entry.name).lower() == segment]
    versions = [version for directory in directories for version in directory.glob("[0-9]*")]
    return [version / filename for version in sorted(versions, key=os.path.getmtime, reverse=True)]
