"""The world files in unity_envs/, and the selection of the build that each one names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, field_validator

from rover_dqn import ROVER_IDS, UNITY_ID
from rover_dqn.errors import SettingsError
from rover_dqn.utils.settings import Settings, UserPath, read_settings

WORLD_DIRECTORY = Path("unity_envs")  # Relative to the working directory.
BUILT_IN, EDITOR = "built-in", "editor"  # The values of `build` that are not paths.
BUILT_IN_BANANA = "the built-in banana world"
_PACKAGED_WORLD_DIRECTORY = (Path(__file__).parents[2] / WORLD_DIRECTORY).resolve()
_YAML_SUFFIXES = (".yaml", ".yml")


class _CommonOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    behaviour: str | None = Field(None, description="behavior to train, if there are several")
    graphics: bool = Field(True, description="enable rendering, for cameras or a window")
    players: int = Field(4, ge=1, le=64, description="maximum number of player processes")
    arguments: tuple[str, ...] = Field((), description="extra command-line arguments of the player")
    timeout: PositiveFloat = Field(30, description="seconds to wait for a player's message")
    port: int = Field(5004, ge=1, le=65535, description="the editor's port; builds use a free port")
    max_episode_steps: PositiveInt | None = Field(
        None, description="step limit, for worlds whose episodes never end"
    )
    real_time: bool = Field(False, description="run the simulation in real time")


class PlayerOptions(_CommonOptions):
    build: UserPath | None = Field(description="the player's executable, or None for the editor")

    @field_validator("build")
    @classmethod
    def _check_executable(cls, build: Path | None) -> Path | None:
        if build and not build.is_file():
            raise ValueError("there is no such file. Name the executable, such as Banana.x86_64")
        if build and not os.access(build, os.X_OK):
            raise ValueError(f"it is not executable. Run: chmod +x '{build}'")
        return build


class WorldConfig(_CommonOptions):
    """The contents of a world file."""

    build: tuple[str, ...] = Field(description="executables; the first that exists is used")
    built_in: str | None = Field(None, description="Gymnasium id to use if no build exists")

    @field_validator("build", mode="before")
    @classmethod
    def _wrap_single_build(cls, build: Any) -> Any:
        return [build] if isinstance(build, str) else build

    @classmethod
    def from_file(cls, world_file: Path) -> Self:
        try:
            return cls.parse_values(read_settings(world_file))
        except SettingsError as error:
            raise SettingsError(f"In {world_file}: {error}") from None


def get_window_arguments() -> dict[str, Any]:
    """Return the environment arguments that make a player open a window."""
    if not os.environ.get("DISPLAY"):
        raise SettingsError("--gui needs a display, and DISPLAY is not set. Remove --gui.")
    return {"graphics": True}


def list_world_files() -> list[Path]:
    """Return the world files in WORLD_DIRECTORY, then the packaged ones."""
    return [
        path
        for directory in (WORLD_DIRECTORY.absolute(), _PACKAGED_WORLD_DIRECTORY)
        for path in sorted(directory.glob("*"))
        if path.suffix.lower() in _YAML_SUFFIXES
    ]


def find_world_file(name: str) -> Path | None:
    """Return the world file whose path, file name or stem is the `--env` value `name`.

    A `name` with a YAML suffix always gives a path, so that reading it reports the missing file.
    """
    if name in ROVER_IDS:
        return None
    path = Path(name).expanduser().absolute() if name.lower().endswith(_YAML_SUFFIXES) else None
    if path and os.path.lexists(path):
        return path
    return next((file for file in list_world_files() if name in (file.stem, file.name)), path)


def select_build(world_file: Path) -> str:
    """Return an executable's path, EDITOR or BUILT_IN.

    An incomplete or still zipped build is an error, and is never replaced by the built-in world.
    """
    world = WorldConfig.from_file(world_file)
    if world.build == (EDITOR,):
        return EDITOR
    directories = [world_file.parent]
    if world_file.parent == _PACKAGED_WORLD_DIRECTORY:
        directories.insert(0, WORLD_DIRECTORY.absolute())
    candidates = [
        (directory, Path(build).expanduser()) for directory in directories for build in world.build
    ]
    for directory, build in candidates:
        if os.path.lexists(directory / build):
            return str(directory / build)
    for directory, build in candidates:
        build_root = build if build.is_absolute() else directory / build.parts[0]
        for path in (build_root, f"{build_root}.zip"):
            if os.path.lexists(path):
                raise SettingsError(
                    f"{path} exists, but {directory / build} does not. Unzip the whole build "
                    "there, or remove the incomplete one."
                )
    if not world.built_in:
        raise SettingsError(
            f"{world_file} names the build {' or '.join(world.build)}, which is missing. Paths are "
            "relative to that file's directory."
        )
    return BUILT_IN


def pin_build(world_file: Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` with `build` resolved, so that a later install cannot change a run."""
    build = str(overrides.get("build") or select_build(world_file))
    if build not in (BUILT_IN, EDITOR):
        build = str(Path(build).expanduser().absolute())
    return {**overrides, "build": build}


def resolve_gymnasium_env(
    world_file: Path, overrides: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Return the Gymnasium id and the arguments of `world_file`, with `overrides` applied."""
    world, build = WorldConfig.from_file(world_file), pin_build(world_file, overrides)["build"]
    if build != BUILT_IN:
        options = world.model_dump(exclude={"built_in"}) | dict(overrides)
        options["build"] = None if build == EDITOR else build
        return UNITY_ID, PlayerOptions.parse_values(options).model_dump()
    if not world.built_in:
        raise SettingsError(f"{world_file} has no built-in world. Set `build` to an executable.")
    if overrides.get("graphics"):
        raise SettingsError(
            "The built-in world has no window. Use `evaluate --video`, or put a Unity build in "
            f"{WORLD_DIRECTORY}/."
        )
    return world.built_in, {key: value for key, value in overrides.items() if key != "build"}
