"""Resolution of a training configuration from flags, settings files and defaults."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.config.defaults import apply_defaults
from rover_dqn.config.run_config import CONFIG_FILE, load_resume_config
from rover_dqn.config.schema import DriveConfig, LearnerSettings, TrainConfig, normalize_world_name
from rover_dqn.core.robot_file import split_xacro_arguments
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.learning.options import NO_ESTIMATOR
from rover_dqn.policy.lookup import find_newest_run
from rover_dqn.tasks.atari import AtariTask
from rover_dqn.tasks.registry import get_task
from rover_dqn.utils.settings import (
    flatten_settings,
    merge_settings,
    merge_without_conflicts,
    normalize_case,
    read_settings,
)

# The defaults of the other settings depend on these.
_PRIMARY_KEYS = ("env", "agent", "init", "actors", "rover.robot")
_ESTIMATOR_KEY, _ESTIMATOR_NAMES = "learner.estimator", ("shipped", NO_ESTIMATOR)
# A file that has all of these is the config.yaml of a run, whose values are mostly defaults.
_RUN_CONFIG_KEYS = {
    *("env", "agent", "seed", "minutes", "steps", "gui", "device", "threads"),
    *("checkpoint_seconds", "num_envs", "rover", "learner", "validation"),
}


def resolve_config(settings: Mapping[str, Any]) -> TrainConfig:
    """Merge `settings` over the files that it names, and those over defaults or a stored run."""
    flags = merge_settings(settings)
    paths = [flags.pop(key) for key in ("params_file", "config") if key in flags]
    files = [_normalize_aliases(read_settings(path), path) for path in paths]
    flags = _normalize_aliases(flags, "the arguments")
    overrides = merge_settings(*files, flags)
    if TrainConfig.parse_field("resume", overrides.get("resume", False)):
        run_directory = overrides["out"] if "out" in overrides else find_newest_run(CONFIG_FILE)
        return load_resume_config(TrainConfig.parse_field("out", run_directory), overrides)

    overrides = merge_settings(*(_adapt_file_to_flags(file, flags) for file in files), flags)
    config = TrainConfig.parse_values(apply_defaults(overrides))
    config.reject_unused_rover_settings(RoverOptions.parse_values({}))
    if (estimator := config.learner_options.estimator) not in _ESTIMATOR_NAMES:
        # Imported here because ONNX Runtime is slow to load.
        from rover_dqn.policy.estimator_file import find_estimator_file

        find_estimator_file(estimator)
    if config.rover.estimator != "shipped":
        from rover_dqn.policy.estimator_file import find_estimator_file

        path = find_estimator_file(config.rover.estimator, "rover.estimator")
        rover = config.rover.model_copy(update={"estimator": str(path)})
        config = config.model_copy(update={"rover": rover})
    return config.model_copy(update={"env_args": config.task.pin_arguments(config.env_args)})


def _adapt_file_to_flags(file: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of `file` without those that `flags` override indirectly."""
    if file.keys() >= _RUN_CONFIG_KEYS:
        file = _update_run_config(flatten_settings(file), flatten_settings(flags))
    file_agent, agent = (
        TrainConfig.parse_field("agent", layer.get("agent")) for layer in (file, flags)
    )
    return merge_settings(
        file, {"learner": AGENT_PRESETS[agent]} if agent and agent != file_agent else {}
    )


def _update_run_config(stored: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Replace each default in a run's config.yaml with the default that `flags` imply.

    `stored` and `flags` have dotted keys. A value that differs from its default is the user's.
    """
    old_keys = {key: stored[key] for key in _PRIMARY_KEYS if stored.get(key)}
    new_keys = {key: flags[key] for key in (*_PRIMARY_KEYS, _ESTIMATOR_KEY) if key in flags}
    if stored.get("learner.range_finder") and stored[_ESTIMATOR_KEY] == NO_ESTIMATOR:
        old_keys[_ESTIMATOR_KEY] = NO_ESTIMATOR
    gamma = stored.get("learner.gamma")
    if LearnerSettings.parse_field("gamma", flags.get("learner.gamma", gamma)) != gamma:
        new_keys["learner.gamma"] = flags["learner.gamma"]
    old_env = TrainConfig.parse_field("env", stored.get("env"))
    env = TrainConfig.parse_field("env", flags.get("env", old_env))

    task, old_task = get_task(env), get_task(old_env)
    has_rover_section = task.settings_section == "rover"
    removed_prefixes = ["minutes", "steps"] if flags.keys() & {"minutes", "steps"} else []
    if env != old_env and not (isinstance(task, AtariTask) and isinstance(old_task, AtariTask)):
        removed_prefixes += ["env_args."] if has_rover_section else ["env_args.", "rover."]
    elif not has_rover_section:  # Some stored runs have these for every task.
        removed_prefixes += ["rover.actions", "rover.servers"]
    if new_keys:
        for key in old_keys.keys() & {"init", "rover.robot"}:
            if not split_xacro_arguments(Path(str(old_keys[key])))[0].exists():
                del old_keys[key]
        old_defaults = _compute_defaults(old_keys)
        if not has_rover_section:
            old_keys.pop("rover.robot", None)
        new_defaults = _compute_defaults(old_keys | new_keys)
        stored = stored | {
            key: new_defaults[key]
            for key in stored.keys() & old_defaults.keys() & new_defaults.keys()
            if stored[key] == old_defaults[key]
        }
    return merge_settings(
        {key: v for key, v in stored.items() if not key.startswith(tuple(removed_prefixes))}
    )


def _compute_defaults(primary_settings: dict[str, Any]) -> dict[str, Any]:
    """Return every setting under its dotted key, in the types of config.yaml."""
    values = merge_settings(
        TrainConfig.parse_values({}).dump_stored_values(),
        apply_defaults(merge_settings(primary_settings)),
    )
    return flatten_settings(json.loads(json.dumps(values, default=str)))


def _normalize_aliases(layer: dict[str, Any], source: object) -> dict[str, Any]:
    """Replace `world`, `robot` and `headless` with their settings, and drop `use_sim_time`."""
    layer.pop("use_sim_time", None)
    aliases = {f"rover.{key}": layer.pop(key) for key in ("world", "robot") if key in layer}
    if "headless" in layer:
        aliases["gui"] = not DriveConfig.parse_values({"headless": layer.pop("headless")}).headless
    # Parse these before merging: as a string, env_args would replace that of the lower layers.
    for key in layer.keys() & {"gui", "env_args"}:
        layer[key] = TrainConfig.parse_field(key, layer[key])
    values = flatten_settings(layer)
    if "learner.range_finder" in values:  # It has an effect only without a pretrained estimator.
        values.setdefault(_ESTIMATOR_KEY, NO_ESTIMATOR)
    if _ESTIMATOR_KEY in values:
        values[_ESTIMATOR_KEY] = _normalize_estimator_name(values[_ESTIMATOR_KEY])
    items = (
        (key, normalize_world_name(value) if key == "rover.world" else value)
        for key, value in [*values.items(), *aliases.items()]
    )
    return merge_without_conflicts(items, source)


def _normalize_estimator_name(value: object) -> str:
    """Return one of `_ESTIMATOR_NAMES`, or an absolute path. None and "" stand for none."""
    name = normalize_case(str(value or NO_ESTIMATOR), _ESTIMATOR_NAMES)
    return name if name in _ESTIMATOR_NAMES else str(Path(name).expanduser().absolute())
