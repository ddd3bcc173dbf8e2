"""Command-line parsing that ignores no argument."""

import argparse
import json
import re
from collections.abc import Sequence
from typing import Any

from rover_dqn.errors import SettingsError
from rover_dqn.utils.settings import Settings, format_suggestion

PARSER_OPTIONS: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
ROS_EPILOG = (
    "After --ros-args: --params-file FILE, -p NAME:=VALUE for one of these parameters or "
    "use_sim_time, and -r TOPIC:=NAME to remap a topic."
)
# In a description, what follows this states a default that has no single value.
_DEFAULT_SEPARATOR = re.compile(r"; (?:else|by default) ")


class StoreOnce(argparse.Action):
    """Rejects a repeated option, whose earlier value argparse would discard."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        option_string: str | None = None,
    ) -> None:
        if (previous := getattr(namespace, self.dest, value)) != value:
            raise argparse.ArgumentError(self, f"is both '{previous}' and '{value}'. Remove one.")
        setattr(namespace, self.dest, value)


def add_setting_arguments(
    parser: argparse.ArgumentParser, settings: type[Settings], is_node: bool = False
) -> None:
    """Add a flag for each setting. `policy` becomes a positional argument.

    The help has a group for each section, after `settings.common_names`. With `is_node` it also
    names each flag's ROS parameter.
    """
    # As from Python 3.14, so that a value such as -1.5,2 is not taken for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    defaults, fields = settings.get_default_values(), dict(settings.iterate_fields())
    parser.usage = "%(prog)s [options]" + " [--ros-args ...]" * is_node
    if policy := fields.get("policy"):
        parser.usage = parser.usage.replace(
            "[", "policy [" if policy.is_required() else "[policy] [", 1
        )
    if is_node:
        parser.epilog = ROS_EPILOG
    groups: dict[str, Any] = dict.fromkeys([*(settings.common_names or fields), "policy"], parser)
    for name in dict.fromkeys([*settings.common_names, *fields]):
        field, title = fields[name], f"{name.rpartition('.')[0] or 'other'} options"
        if name not in groups and title not in groups:
            groups[title] = parser.add_argument_group(title)
        group, flag = groups.get(name) or groups[title], f"--{name.replace('_', '-')}"
        help_text = _format_help(field.description or "", defaults[name], name if is_node else None)
        if name == "policy":
            group.add_argument(name, nargs=None if field.is_required() else "?", help=help_text)
        elif field.annotation is bool:
            action = argparse.BooleanOptionalAction
            group.add_argument(flag, dest=name, action=action, help=help_text)
        else:
            metavar = name.rpartition(".")[2].upper()
            group.add_argument(flag, dest=name, metavar=metavar, help=help_text)


def format_setting_help(settings: type[Settings], name: str) -> str:
    """Return the description of the setting `name`, with its default."""
    description = dict(settings.iterate_fields())[name].description or ""
    return _format_help(description, settings.get_default_values()[name], None)


def _format_help(description: str, default: Any, parameter_name: str | None) -> str:
    """Append `default`, as the flag takes it, and `parameter_name` to `description`."""
    description, *default_texts = _DEFAULT_SEPARATOR.split(description, maxsplit=1)
    if isinstance(default, str):
        default_texts = [default]
    elif default is not None and (default != () or not default_texts):
        default_texts = [json.dumps(default, default=str)]
    notes = [f"parameter: {parameter_name}"] if parameter_name else []
    notes += [f"default: {text}" for text in default_texts]
    return (f"{description} ({'; '.join(notes)})" if notes else description).replace("%", "%%")


def reject_unknown_arguments(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """Raise for the first of the arguments that `parser.parse_known_args` did not recognize."""
    if not arguments:
        return
    if not arguments[0].startswith("-"):
        raise SettingsError(f"Unexpected argument '{arguments[0]}'. See `{parser.prog} --help`.")
    flag = arguments[0].partition("=")[0]
    flags = [name for name in parser._option_string_actions if name.startswith("--")]
    raise SettingsError(f"Unknown option '{flag}'.{format_suggestion(flag, flags)}")
