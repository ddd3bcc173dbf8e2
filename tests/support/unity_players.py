"""The built-in banana player as a substitute for a Unity build, and the official client."""

import shlex
import sys
from contextlib import closing
from pathlib import Path

import gymnasium

from rover_dqn import UNITY_ID

OFFICIAL_PYTHON = Path(sys.prefix) / "official/bin/python"  # Installed by `make official`.


def write_player_script(path, protocol, *flags):
    """Write an executable at `path` that starts the built-in player, and return `path`."""
    command = [sys.executable, "-m", "rover_dqn.envs.banana.player", "--protocol", protocol, *flags]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


def open_unity_env(build, env_count=1, **options):
    """Return a context manager for a vector environment on `build`, or on the editor for None."""
    return closing(gymnasium.make_vec(UNITY_ID, env_count, build=build, **options))
