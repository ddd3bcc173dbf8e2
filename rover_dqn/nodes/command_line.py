"""A node's command line, with checks for the arguments that ROS would silently ignore."""

import argparse
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.node import Node

from rover_dqn.errors import SettingsError
from rover_dqn.utils.arguments import reject_unknown_arguments
from rover_dqn.utils.settings import flatten_settings
from rover_dqn.utils.yaml_loader import parse_yaml

_BUILT_IN_PARAMETER = re.compile(
    r"(^|ros__parameters\.)(use_sim_time$|start_type_description_service$|qos_overrides\.)"
)


class CommandLine(NamedTuple):
    flags: dict[str, Any]
    parameter_rules: list[str]
    parameter_files: list[str]
    remap_rules: list[str]


def parse_command_line(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> CommandLine:
    """Parse the `--ros-args ... [--]` sections for ROS, and the rest with `parser`."""
    own_arguments: list[str] = []
    ros_arguments: list[str] = []
    section = own_arguments
    for argument in arguments:
        if argument in ("-h", "--help"):
            parser.parse_args([argument])
        elif argument == "--ros-args":
            section = ros_arguments
        elif argument == "--" and section is ros_arguments:
            section = own_arguments
        else:
            section.append(argument)
    for argument in own_arguments:
        # The xacro arguments of a robot file follow a space.
        if re.match(r"\S*:=", argument) or argument == "--params-file":
            raise SettingsError(
                f"'{argument}' is a ROS argument. Put --ros-args before it, as in "
                "`--ros-args -p NAME:=VALUE`."
            )
    flags, unknown = parser.parse_known_args(own_arguments)
    reject_unknown_arguments(parser, unknown)

    ros_parser = argparse.ArgumentParser("--ros-args", allow_abbrev=False, add_help=False)
    for names in (("-p", "--param"), ("-r", "--remap"), ("--params-file",), ("--log-level",)):
        ros_parser.add_argument(*names, action="append", default=[])
    rules, unknown = ros_parser.parse_known_args(ros_arguments)
    for argument in unknown:
        if ":=" in argument:
            raise SettingsError(f"Put -p or -r before '{argument}': a parameter or a remapping.")
    return CommandLine(vars(flags), rules.param, rules.params_file, rules.remap)


def read_parameters(node: Node, command_line: CommandLine) -> dict[str, Any]:
    """Return the user's parameters for `node`. Flags override parameter files."""
    for path in command_line.parameter_files:
        _check_parameter_file(node, path)
    for rule in command_line.parameter_rules:
        node_name, _, name = rule.partition(":=")[0].rpartition(":")
        needs_match = node_name and not _BUILT_IN_PARAMETER.search(name)
        if needs_match and not _sets_user_parameters(node, "-p", rule):
            raise SettingsError(f"'-p {rule}' does not apply to this node. Remove '{node_name}:'.")
        if name in command_line.flags:
            raise SettingsError(f"'{name}' is given by '-p {rule}' and by an argument. Remove one.")
    return _get_user_parameters(node) | command_line.flags


def check_remap_rules(node: Node, command_line: CommandLine, names: Collection[str]) -> None:
    """Reject a rule that nearly matches one of `names`, the topics and services of `node`.

    Any other rule with no effect only gets a warning, since a launch file may remap a name, such
    as /tf, for all of its nodes.
    """
    expanded_names = {node.resolve_topic_name(name, only_expand=True) for name in names}
    for rule in command_line.remap_rules:
        source = rule.partition(":=")[0].removeprefix("rostopic://").removeprefix("rosservice://")
        node_name, _, name = source.rpartition(":")
        if name.startswith("__") or (
            node_name in ("", node.get_name())
            and node.resolve_topic_name(name, only_expand=True) in expanded_names
        ):
            continue
        if matches := get_close_matches(name, names, n=1):
            raise SettingsError(
                f"The remapping '{rule}' matches no topic of {node.get_fully_qualified_name()}. "
                f"Did you mean '{matches[0]}:={rule.partition(':=')[2]}'?"
            )
        node.get_logger().warning(f"The remapping '{rule}' matches no topic of this node")


def _get_user_parameters(node: Node) -> dict[str, Any]:
    return {
        name: node.get_parameter(name).value
        for name in node.get_parameters_by_prefix("")
        if not _BUILT_IN_PARAMETER.search(name)
    }


def _check_parameter_file(node: Node, path: str) -> None:
    """Raise unless the file has settings for `node`, or only parameters that every node has."""
    if _sets_user_parameters(node, "--params-file", path):
        return
    keys = flatten_settings(parse_yaml(Path(path).read_bytes()) or {})
    if not keys or not all(map(_BUILT_IN_PARAMETER.search, keys)):
        raise SettingsError(
            f"{path} has no parameters for this node. Put them under 'ros__parameters:' in a "
            f"section named '{node.get_fully_qualified_name()}:' or '/**:'."
        )


def _sets_user_parameters(node: Node, *ros_arguments: str) -> bool:
    """Return whether `ros_arguments` apply to `node`, by ROS's own matching of node names."""
    probe = Node(
        node.get_name(),
        namespace=node.get_namespace(),
        cli_args=["--ros-args", *ros_arguments],
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
        automatically_declare_parameters_from_overrides=True,
    )
    try:
        return bool(_get_user_parameters(probe))
    finally:
        probe.destroy_node()
