"""The config.yaml of a stored run."""

from pathlib import Path
from typing import Any

from rover_dqn.config.migrations import migrate_config
from rover_dqn.config.schema import TrainConfig
from rover_dqn.core.robot_file import split_xacro_arguments
from rover_dqn.envs.gazebo.options import WORLD_NAMES
from rover_dqn.errors import SettingsError
from rover_dqn.policy.lookup import resolve_policy_name
from rover_dqn.policy.onnx_format import POLICY_FILE, resolve_policy_path
from rover_dqn.utils.settings import flatten_settings, merge_settings, read_settings

CONFIG_FILE = "config.yaml"
# These do not change what is learned, so a resumed run may change them.
_MUTABLE_ON_RESUME = {
    *("minutes", "steps", "out", "resume", "gui", "device", "threads", "checkpoint_seconds"),
    *("solved_at", "ray_address", "rover.renderer", "rover.servers", "rover.timeout"),
}
# A resumed run may give these another path. The runner compares the contents of the files.
_MODEL_FILE_KEYS = ("rover.robot", "rover.world")


def load_resume_config(run_directory: Path, overrides: dict[str, Any]) -> TrainConfig:
    """Return the stored configuration with `overrides`, which may change only mutable settings."""
    if not (path := run_directory / CONFIG_FILE).exists():
        raise SettingsError(f"{run_directory} holds no run to resume. Name the run with --out.")
    stored = merge_settings(
        migrate_config(read_settings(path)), {"out": run_directory, "gui": False}
    )
    for key in _MODEL_FILE_KEYS:
        stored_path = flatten_settings(stored).get(key)
        model_path = flatten_settings(overrides).get(key, stored_path)
        if stored_path not in (None, *WORLD_NAMES) and model_path not in (None, *WORLD_NAMES):
            stored = merge_settings(
                stored, {key: _require_model_file(key, model_path, run_directory)}
            )
    if overrides.keys() & {"minutes", "steps"}:
        stored |= {"minutes": None, "steps": None}
    stored_config, config = (
        TrainConfig.parse_values(stored),
        TrainConfig.parse_values(merge_settings(stored, overrides)),
    )
    config.reject_unused_rover_settings(stored_config.rover)
    expected, actual = (
        flatten_settings(stored_config.model_dump()),
        flatten_settings(config.model_dump()),
    )
    for key in sorted({*expected, *actual} - _MUTABLE_ON_RESUME):
        if actual.get(key) != expected.get(key):
            raise SettingsError(
                f"A resumed run keeps its settings, and '{key}' was {expected.get(key)!r}. "
                "Remove it, or start a new run."
            )
    return config


def find_run_robot(policy: str | Path) -> Path | None:
    """Return the robot file of the run that `policy` names: its directory, policy file or `newest`.

    Return None for a run of the reference rover, and for a policy outside a run directory.
    """
    policy_path = resolve_policy_path(resolve_policy_name(policy))
    config_path = policy_path.with_name(CONFIG_FILE)
    if policy_path.name != POLICY_FILE or not config_path.exists():
        return None
    robot = flatten_settings(read_settings(config_path)).get("rover.robot")
    return _require_model_file("rover.robot", robot, policy_path.parent) if robot else None


def _require_model_file(key: str, path: object, run_directory: Path) -> Path:
    file = Path(str(path)).expanduser()
    if not split_xacro_arguments(file)[0].is_file():
        raise SettingsError(
            f"The {key} file of the run in {run_directory} does not exist: {file}. "
            f"Give its current path with --{key.removeprefix('rover.')}."
        )
    return file
