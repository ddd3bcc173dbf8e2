"""Selection of the render engine and the X display that produce camera frames."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Literal, NamedTuple

from rover_dqn.errors import RoverError
from rover_dqn.utils.processes import ProcessGroup

Engine = Literal["auto", "ogre", "ogre2"]
# Earlier software Mesa has an anisotropic filter whose cost grows with a pixel's footprint in the
# texture. A floor at a grazing angle then takes seconds per frame, with or without antialiasing.
MIN_MESA_VERSION_FOR_ANISOTROPY = 25
PROBE_TIMEOUT_SECONDS = 30


class DisplayType(Enum):
    XVFB = auto()
    USER = auto()
    NONE = auto()


class Renderer(NamedTuple):
    engine: str
    display: DisplayType
    description: str
    anisotropic_filtering: bool = True

    def build_environment(self) -> dict[str, str]:
        """Return the environment variables that apply `anisotropic_filtering`."""
        if self.anisotropic_filtering:
            return {}
        extensions = "-GL_EXT_texture_filter_anisotropic -GL_ARB_texture_filter_anisotropic"
        return {"MESA_EXTENSION_OVERRIDE": extensions}


XVFB_RENDERER = Renderer("ogre", DisplayType.XVFB, "Ogre 1 on a private Xvfb")
DESKTOP_RENDERER = Renderer("ogre", DisplayType.USER, "Ogre 1 on your display")
HEADLESS_RENDERER = Renderer(
    "ogre2", DisplayType.NONE, "Ogre 2 with no display (Ogre 1 with Xvfb is faster)"
)


def list_renderers(engine: Engine, anisotropic_filtering: bool = True) -> list[Renderer]:
    """Return the available renderers of `engine`, fastest first.

    Xvfb precedes the user's display, which may be remote or may disconnect.
    """
    availability = {
        XVFB_RENDERER: shutil.which("Xvfb"),
        DESKTOP_RENDERER: os.environ.get("DISPLAY"),
        HEADLESS_RENDERER: True,
    }
    renderers = [
        renderer._replace(anisotropic_filtering=anisotropic_filtering)
        for renderer, is_available in availability.items()
        if is_available and engine in ("auto", renderer.engine)
    ]
    if not renderers:
        raise RoverError(
            f"renderer={engine!r} needs an X display. Install xvfb, or set renderer to 'auto'."
        )
    return renderers


def adapt_to_driver(
    renderer: Renderer, group: ProcessGroup, environment: dict[str, str]
) -> Renderer:
    """Return `renderer`, without anisotropic filtering if that stalls the driver of DISPLAY."""
    if renderer.display is DisplayType.NONE or not renderer.anisotropic_filtering:
        return renderer
    version = _probe_software_mesa_version(group, environment)
    if not 0 < version < MIN_MESA_VERSION_FOR_ANISOTROPY:
        return renderer
    description = f"{renderer.description}, without anisotropic filtering (Mesa {version})"
    return renderer._replace(description=description, anisotropic_filtering=False)


def _probe_software_mesa_version(group: ProcessGroup, environment: dict[str, str]) -> int:
    command = [sys.executable, "-P", str(Path(__file__).with_name("mesa_probe.py"))]
    with suppress(subprocess.TimeoutExpired):
        group.start_process("mesa_probe", command, environment).wait(PROBE_TIMEOUT_SECONDS)
    log_tail = group.read_log_tail("mesa_probe")
    if not (match := re.search(r"^version=(\d+)$", log_tail, re.MULTILINE)):
        raise RoverError(
            f"Cannot query the OpenGL driver of DISPLAY={environment['DISPLAY']}.\n{log_tail}"
        )
    return int(match[1])
