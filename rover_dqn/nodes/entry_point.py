"""What every node's `main` has in common: arguments, signals, errors and the exit status."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from rover_dqn.errors import RoverError, SettingsError, ShutdownRequestedError
from rover_dqn.nodes.command_line import check_remap_rules, parse_command_line, read_parameters
from rover_dqn.nodes.parameters import Options, declare_options
from rover_dqn.utils.allocator import tune_allocator
from rover_dqn.utils.arguments import PARSER_OPTIONS, add_setting_arguments
from rover_dqn.utils.dds_isolation import PARENT_PID_VARIABLE
from rover_dqn.utils.processes import SHUTDOWN_SIGNALS, install_shutdown_handlers
from rover_dqn.utils.settings import Settings
from rover_dqn.utils.shared_memory import remove_dds_segments, remove_openmp_markers

NodeMain = Callable[[Node, dict[str, Any], Event], None]


def run_node(
    name: str,
    node_main: NodeMain,
    description: str,
    settings: type[Settings],
    topics: Collection[str],
    arguments: Sequence[str] | None = None,
    signals: tuple[signal.Signals, ...] = SHUTDOWN_SIGNALS,
) -> int:
    """Call `node_main` with a node, the user's parameters and a shutdown event.

    Each of `settings` is also a flag. `topics` are the names that can be remapped, and `arguments`
    replace those of the process. Returns the exit status.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(description=description, **PARSER_OPTIONS)
    add_setting_arguments(parser, settings, is_node=True)
    try:
        command_line = parse_command_line(parser, arguments)
    except SettingsError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    tune_allocator()
    shutdown_event = install_shutdown_handlers(signals)
    if parent_pid := os.environ.get(PARENT_PID_VARIABLE):
        Thread(target=_wait_for_parent, args=(int(parent_pid), shutdown_event), daemon=True).start()
    try:
        # rclpy's own handlers would shut ROS down before a last message could be sent.
        rclpy.init(args=[name, *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        print(f"{name}: ROS could not start; check --ros-args. {error}", file=sys.stderr)
        return 1
    node = Node(name, automatically_declare_parameters_from_overrides=True)
    try:
        check_remap_rules(node, command_line, (*topics, "/clock", "/rosout", "/parameter_events"))
        node_main(node, read_parameters(node, command_line), shutdown_event)
    except ShutdownRequestedError:
        pass
    except RoverError as error:
        node.get_logger().error(str(error))
        return 1
    finally:
        node.destroy_node()
        rclpy.shutdown()
        if parent_pid:  # The other node of the job may have been killed.
            remove_dds_segments()
            remove_openmp_markers()
    return 0


def declare_fixed_options(
    node: Node, options_type: type[Options], parameters: Mapping[str, Any]
) -> Options:
    """Validate `parameters`, and declare every option's value as read-only."""
    options = options_type.parse_values(parameters)
    declare_options(node, options)
    return options


@contextmanager
def create_secondary_node(node: Node, role: str) -> Iterator[Node]:
    """Yield a node for a second thread. rclpy's multi-threaded executor is slower than that."""
    name, namespace = f"{node.get_name()}_{role}", node.get_namespace()
    secondary_node = Node(
        name, namespace=namespace, use_global_arguments=False, start_parameter_services=False
    )
    try:
        yield secondary_node
    finally:
        secondary_node.destroy_node()


def _wait_for_parent(parent_pid: int, shutdown_event: Event) -> None:
    """Set `shutdown_event` when the job's process exits. A launch prefix may be in between."""
    direct_parent_pid = os.getppid()
    while os.getppid() == direct_parent_pid and Path(f"/proc/{parent_pid}").exists():
        time.sleep(0.2)
    shutdown_event.set()
