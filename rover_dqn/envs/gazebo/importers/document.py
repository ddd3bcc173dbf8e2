"""An SDF or URDF file, parsed by libsdformat with its includes and poses resolved."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rover_dqn.envs.gazebo.backend import bindings
from rover_dqn.envs.gazebo.importers.resources import ResourceResolver
from rover_dqn.errors import SettingsError

MAX_FILE_BYTES = 2**26
MAX_INCLUDES_PER_URI = 500  # The parser would recurse until it crashed on a cyclic include.

sdformat = bindings.import_sdformat()
# An sdformat element, and the 4x4 transform from its frame to a reference frame.
PosedElement = tuple[Any, np.ndarray]


class Document:
    """The file at `path`. `text`, such as its xacro expansion, replaces the file's content.

    If `text` includes temporary copies of files, `source_paths` maps them to their originals.
    """

    def __init__(
        self, path: Path, text: str | None = None, source_paths: dict[str, Path] | None = None
    ) -> None:
        check_file_size(path)
        self.path, self.resolver, self.root = path, ResourceResolver(path), sdformat.Root()
        self.warnings: list[str] = []  # What the import left out or assumed.
        self._source_paths = source_paths or {}
        self._include_counts: Counter[str] = Counter()
        if message := self._parse_document(self.root, str(path), text):
            # Few of the parser's errors name a file, so each included file is parsed alone.
            for copy_path, source_path in self._source_paths.items():
                if include_message := self._parse_document(sdformat.Root(), copy_path):
                    path, message = source_path, include_message
                    break
            if text is not None:  # Paths and line numbers refer to the generated text.
                message = re.sub(r"\[(/sdf\S*?:)?[^]\s]+:L\d+\]:? ?", "", message)
            raise SettingsError(f"Gazebo cannot read {path}:\n{message}")

    def get_source_path(self, element: Any) -> Path:
        """Return the file that defines an sdformat Mesh or Material, by default the document."""
        file_path = element.file_path()
        default_path = Path(file_path) if Path(file_path).is_file() else self.path
        return self._source_paths.get(file_path, default_path)

    def _parse_document(self, root: Any, path: str, text: str | None = None) -> str:
        """Load `text`, or else the file `path`, into `root`. Return the error message, if any."""
        config = sdformat.ParserConfig()
        config.set_find_callback(self._resolve_include)
        config.set_warnings_policy(sdformat.EnforcementPolicy.LOG)
        config.set_unrecognized_elements_policy(sdformat.EnforcementPolicy.LOG)
        try:
            if text is None:
                root.load(path, config)
            else:
                root.load_sdf_string(text, config)
        except (sdformat.SDFErrorsException, RuntimeError) as error:
            return str(error).strip()
        except UnicodeDecodeError as error:  # The parser's error message quotes the invalid bytes.
            return error.object.decode(errors="replace").strip()
        return ""

    def add_warning(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def _resolve_include(self, uri: str) -> str:
        self._include_counts[uri] += 1
        if self._include_counts[uri] > MAX_INCLUDES_PER_URI:
            raise SettingsError(
                f"{self.path} includes {uri} more than {MAX_INCLUDES_PER_URI} times. "
                "Check that the model does not include itself."
            )
        return str(self.resolver.resolve_uri(uri))


def check_file_size(path: Path) -> None:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise SettingsError(
            f"Cannot read {path}: it is not a file, or it exceeds {MAX_FILE_BYTES >> 20} MB. "
            "Pass the path of an SDF or URDF file within that size."
        )


def get_children(parent: Any, element_type: str) -> list[Any]:
    get_child = getattr(parent, f"{element_type}_by_index")
    return [get_child(index) for index in range(getattr(parent, f"{element_type}_count")())]


def resolve_pose(element: Any) -> np.ndarray:
    """Return the 4x4 transform from the frame of `element` to its parent's frame."""
    pose, transform = element.semantic_pose().resolve(), np.eye(4)
    rotation = pose.rot()
    quaternion = [rotation.x(), rotation.y(), rotation.z(), rotation.w()]
    transform[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    transform[:3, 3] = convert_vector(pose.pos())
    return transform


def convert_vector(vector: Any) -> np.ndarray:
    """Convert a gz.math Vector3d to an array."""
    return np.array([vector.x(), vector.y(), vector.z()])


def convert_color(color: Any) -> tuple[float, float, float]:
    """Convert a gz.math Color to RGB in [0, 1]."""
    return color.r(), color.g(), color.b()


def iterate_models(model: Any, transform: np.ndarray) -> Iterator[PosedElement]:
    """Yield `model`, whose pose is `transform`, and all its nested models."""
    yield model, transform
    for nested_model in get_children(model, "model"):
        yield from iterate_models(nested_model, transform @ resolve_pose(nested_model))


def iterate_link_elements(
    model: Any, transform: np.ndarray, element_type: str
) -> Iterator[PosedElement]:
    """Yield each "visual", "collision" or "sensor" in `model`, whose pose is `transform`."""
    for submodel, model_transform in iterate_models(model, transform):
        for link in get_children(submodel, "link"):
            for element in get_children(link, element_type):
                yield element, model_transform @ resolve_pose(link) @ resolve_pose(element)
