"""A robot's description file, with xacro expanded.

Wherever a robot file is named, xacro arguments may follow it: `robot.urdf.xacro camera:=true`.
"""

import codecs
import re
from pathlib import Path
from typing import Any

from rover_dqn.errors import SettingsError
from rover_dqn.utils.ros_packages import MissingResourceError, PackageIndex

MAX_FILE_BYTES = 2**26
_ARGUMENT_PREFIX = re.compile(r"\s+([\w.-]+):=")


def split_xacro_arguments(robot: Path) -> tuple[Path, dict[str, str]]:
    """Split `FILE NAME:=VALUE ...`. The file and the values may contain spaces."""
    path, *tokens = _ARGUMENT_PREFIX.split(str(robot))
    return Path(path), dict(zip(tokens[::2], tokens[1::2], strict=True))


class RobotFile:
    """`text` is the XML of the file `path`, after expansion if the file `is_xacro`.

    `argument_names` are the xacro arguments that the file accepts.
    """

    def __init__(self, robot: Path) -> None:
        self.path, arguments = split_xacro_arguments(robot)
        self.packages = PackageIndex(self.path)
        self.warnings: list[str] = []
        self.text = _read_text(self.path)
        self.is_xacro = self.path.suffix == ".xacro" or "xmlns:xacro" in self.text
        mappings = _RecordingMapping(arguments)
        if self.is_xacro:
            self.text = self._expand_xacro(mappings)
        self.argument_names = sorted(mappings.requested_keys)
        if unknown_names := arguments.keys() - mappings.requested_keys:
            raise SettingsError(
                f"{self.path} has no xacro argument '{min(unknown_names)}'. "
                + (self.describe_arguments() or "Remove it.")
            )

    def describe_arguments(self) -> str:
        """Return a sentence that lists the xacro arguments, or an empty string for none."""
        if not self.argument_names:
            return ""
        return (
            f"Its xacro arguments are {', '.join(self.argument_names)}; give one after the file, "
            f"as in '{self.path.name} NAME:=VALUE'."
        )

    def _expand_xacro(self, mappings: dict[str, str]) -> str:
        # Deferred, because only xacro files need them.
        from unittest.mock import patch

        import xacro
        from xacro import substitution_args

        missing_packages: dict[str, str] = {}

        def find_package(name: str) -> str:
            """A missing package is an error only if a file in it is read."""
            try:
                return str(self.packages.find_directory(name))
            except MissingResourceError as error:
                missing_packages[name] = str(error)
                return f"package://{name}"

        # xacro has no option for the lookup, and its own finds only installed packages.
        with (
            patch.object(substitution_args, "_eval_find", find_package),
            patch.dict(substitution_args._eval_dict, find=find_package),
        ):
            try:
                xacro.init_stacks(str(self.path))
                document = xacro.parse(self.text.lstrip())
                xacro.process_doc(document, mappings=mappings)
            except Exception as error:  # Expressions are Python, and may raise any exception.
                for name, message in missing_packages.items():
                    if f"package://{name}/" in str(error):
                        raise MissingResourceError(message) from None
                location = (xacro.filestack or [self.path])[-1]
                raise SettingsError(
                    f"xacro cannot expand {self.path}. Fix this error in {location}: {error}"
                ) from None
        self.warnings += [
            f"The package {name} is missing, so its files are left out."
            for name in missing_packages
        ]
        return document.toxml()


class _RecordingMapping(dict[str, str]):
    """Records the arguments that xacro declares or reads, because it ignores all others."""

    def __init__(self, values: dict[str, str]) -> None:
        super().__init__(values)
        self.requested_keys: set[str] = set()

    def __contains__(self, key: Any) -> bool:
        self.requested_keys.add(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> str:
        self.requested_keys.add(key)
        return super().__getitem__(key)


def _read_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise OSError(f"it is not a file, or it exceeds {MAX_FILE_BYTES >> 20} MB")
        data = path.read_bytes()
    except OSError as error:
        raise SettingsError(
            f"Cannot read {path}: {error}. Pass the path of a robot's description file."
        ) from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
