"""Gymnasium vector environments by their ids."""

import importlib
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id
from gymnasium.vector import VectorEnv

from rover_dqn.errors import SettingsError
from rover_dqn.utils.settings import format_suggestion, normalize_case


def make_vector_env(spec: EnvSpec, env_count: int, arguments: Mapping[str, Any]) -> VectorEnv:
    try:
        return gymnasium.make_vec(spec, env_count, **arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise SettingsError(f"Cannot make the environment '{spec.id}': {error}") from error


def list_env_ids() -> list[str]:
    """Return the registered ids, with and without their versions."""
    unversioned_ids = (re.sub(r"-v\d+$", "", env_id) for env_id in gymnasium.registry)
    return [*gymnasium.registry, *unversioned_ids]


def find_env_spec(name: str, other_names: Iterable[str] = ()) -> EnvSpec:
    """Return the spec of `[module:]Id[-vN]`, importing the module that registers it.

    If the id is unknown, the error suggests a registered id or one of `other_names`.
    """
    module, _, env_id = name.rpartition(":")
    if module:
        _import_env_module(module, name)
    env_id = normalize_case(env_id, list_env_ids())
    with suppress(gymnasium.error.Error):
        namespace, base_name, version = parse_env_id(env_id)
        if version is None and (latest := find_highest_version(namespace, base_name)) is not None:
            env_id += f"-v{latest}"
    if env_id not in gymnasium.registry:
        suggestion = format_suggestion(env_id, [*other_names, *gymnasium.registry])
        raise SettingsError(
            f"Unknown environment '{name}'.{suggestion} "
            "Atari games are named like 'ALE/Pong-v5', and another package's id as module:Id."
        )
    return gymnasium.registry[env_id]


def _import_env_module(module: str, env_name: str) -> None:
    # An installed script does not have the working directory on its import path.
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise SettingsError(
            f"Cannot import {module} for '{env_name}': {error}. Install it, or put it in the "
            "working directory or on PYTHONPATH."
        ) from error
