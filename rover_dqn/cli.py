"""The `rover-dqn` command. Each subcommand imports only what it needs."""

import argparse
import json
import logging
import signal
import sys
from contextlib import suppress
from importlib import metadata
from typing import Any

from rover_dqn.config.check import CheckConfig
from rover_dqn.config.schema import DriveConfig, EvaluateConfig, TrainConfig
from rover_dqn.errors import RoverError, SettingsError, ShutdownRequestedError
from rover_dqn.pretraining.options import TRAIN_ESTIMATOR_DESCRIPTION, EstimatorTrainingOptions
from rover_dqn.runtime.options import (
    DEPLOY_DESCRIPTION,
    SCAN_DESCRIPTION,
    BagScanOptions,
    DeployOptions,
    ScanOptions,
)
from rover_dqn.tasks.rover import RoverTask
from rover_dqn.utils.allocator import tune_allocator
from rover_dqn.utils.arguments import (
    PARSER_OPTIONS,
    StoreOnce,
    add_setting_arguments,
    format_setting_help,
    reject_unknown_arguments,
)
from rover_dqn.utils.dds_isolation import check_ros, has_ros
from rover_dqn.utils.processes import install_shutdown_handlers
from rover_dqn.utils.settings import Settings

INTERRUPTED_EXIT_STATUS = 128 + signal.SIGINT
BAG_FLAGS = ("--bag", "--video", "--image-topic", "--camera-info-topic")


def main() -> None:
    tune_allocator()
    try:
        sys.exit(_run_command(sys.argv[1:]))
    except RoverError as error:
        print(f"rover-dqn: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    except ModuleNotFoundError as error:
        extra = "estimator" if sys.argv[1:2] == ["train-estimator"] else "train"
        sys.exit(f"rover-dqn: {error}. In the checkout, run: pip install '.[{extra}]'")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_STATUS)


def _run_command(arguments: list[str]) -> int:
    """Run the subcommand that `arguments` name, and return the exit status."""
    flags = {argument.partition("=")[0] for argument in arguments}
    if arguments[:1] == ["deploy"] and not {"-h", "--help"} & flags:
        return _run_deploy_node(arguments[1:])
    if arguments[:1] == ["scan"] and not {"-h", "--help", *BAG_FLAGS} & flags:
        return _run_scan_node(arguments[1:])
    parser, command_parsers = build_parsers()
    parsed, unknown_arguments = parser.parse_known_args(arguments)
    settings = vars(parsed)
    command = settings.pop("command")
    reject_unknown_arguments(command_parsers[command], unknown_arguments)
    if command == "evaluate":
        return _evaluate_and_print(settings)
    if command == "scan":
        return _scan_bag(settings)
    if command == "check":
        return _check_and_print(settings)
    if command == "train-estimator":
        return _train_estimator(settings)

    from rover_dqn.bringup import node_specs
    from rover_dqn.bringup.supervisor import supervise_nodes

    namespace = settings.pop("namespace", None)
    if command == "drive":
        return supervise_nodes(node_specs.build_drive_nodes(settings, namespace))
    config = node_specs.validate_training_config(settings)
    # Actors create their own environments. Tasks other than the rover's step faster than a round
    # trip through ROS. Both need a node only to publish in a namespace.
    prefers_nodes = isinstance(config.task, RoverTask) and not config.actors
    if namespace or (prefers_nodes and has_ros()):
        return supervise_nodes(node_specs.build_training_nodes(config, namespace))
    if prefers_nodes:
        print(
            "ROS 2 is not installed or not sourced, so training runs in-process.",
            file=sys.stderr,
        )
    return _run_training_in_process(config)


def _run_training_in_process(config: TrainConfig) -> int:
    # Before the import of PyTorch, which takes seconds and may be interrupted.
    shutdown_event = install_shutdown_handlers()
    from rover_dqn.training.run import train_in_process

    with suppress(ShutdownRequestedError):
        if train_in_process(config, shutdown_event):
            return 0
    return INTERRUPTED_EXIT_STATUS


def _run_deploy_node(arguments: list[str]) -> int:
    check_ros()
    from rover_dqn.nodes import deploy

    return deploy.main(arguments)


def _run_scan_node(arguments: list[str]) -> int:
    check_ros()
    from rover_dqn.nodes import scan_node

    return scan_node.main(arguments)


def _scan_bag(settings: dict[str, Any]) -> int:
    from rover_dqn.runtime.bag_video import write_bag_video

    logging.basicConfig(format="%(message)s")
    logging.getLogger("rover_dqn").setLevel(logging.INFO)
    write_bag_video(BagScanOptions.parse_values(settings))
    return 0


def _evaluate_and_print(settings: dict[str, Any]) -> int:
    from rover_dqn.evaluation.command import run_evaluation
    from rover_dqn.evaluation.metrics import format_summary

    logging.basicConfig(format="%(message)s")
    logging.getLogger("rover_dqn").setLevel(logging.INFO)
    as_json = settings.pop("json", False)
    summary = run_evaluation(EvaluateConfig.parse_values(settings))
    world_suffix = f" in {summary['world']}" if "world" in summary else ""
    print(json.dumps(summary) if as_json else format_summary(summary) + world_suffix)
    return 0


def _check_and_print(settings: dict[str, Any]) -> int:
    from rover_dqn.evaluation.inspection.command import run_check
    from rover_dqn.evaluation.inspection.summary import format_summary_table

    as_json = settings.pop("json", False)
    summary = run_check(CheckConfig.parse_values(settings))
    print(json.dumps(summary) if as_json else format_summary_table(summary))
    return 0


def _train_estimator(settings: dict[str, Any]) -> int:
    options = EstimatorTrainingOptions.parse_values(settings)
    from rover_dqn.pretraining.command import train_estimator

    print(f"Wrote {train_estimator(options)}")
    return 0


def _get_version() -> str:
    try:
        return metadata.version("rover_dqn")
    except metadata.PackageNotFoundError:
        return "of unknown version: it is not installed"


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the top-level parser, and the parser of each subcommand by its name."""
    parser = argparse.ArgumentParser("rover-dqn", description="Train a camera rover, and drive it.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {_get_version()}")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, settings: type[Settings]) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary, **PARSER_OPTIONS)
        add_setting_arguments(command, settings, is_node=name in ("deploy", "scan"))
        return command

    train = add_command(
        "train",
        "Train a policy. The Gazebo rover trains through ROS 2 nodes, if that is installed.",
        TrainConfig,
    )
    train.add_argument(
        "--config",
        metavar="FILE",
        action=StoreOnce,
        help="a YAML file of settings; flags override it",
    )
    for name in ("world", "robot"):
        help_text = format_setting_help(TrainConfig, f"rover.{name}")
        train.add_argument(f"--{name}", help=f"short for --rover.{name}: {help_text}")
    train.epilog = "These are the defaults of --env rover. Other tasks and agents have their own."
    evaluate = add_command("evaluate", "Evaluate a policy on unseen episodes.", EvaluateConfig)
    evaluate.add_argument(
        "--json", action="store_true", help="print one JSON object, with each episode"
    )
    drive = add_command(
        "drive", "Watch the deploy node drive a Gazebo rover in real time.", DriveConfig
    )
    train.add_argument("--namespace", help="run the ROS nodes in this namespace, for any task")
    drive.add_argument("--namespace", help="ROS namespace (default: random)")
    check = add_command("check", "Show what is read from a world and a robot.", CheckConfig)
    check.add_argument("--json", action="store_true", help="print one JSON object")
    add_command("train-estimator", TRAIN_ESTIMATOR_DESCRIPTION, EstimatorTrainingOptions)
    add_command("deploy", DEPLOY_DESCRIPTION, DeployOptions)
    scan = add_command("scan", SCAN_DESCRIPTION, ScanOptions)
    bag_group = scan.add_argument_group("a recorded bag, in place of a live camera")
    for flag in BAG_FLAGS:
        name = flag.removeprefix("--").replace("-", "_")
        bag_group.add_argument(flag, help=BagScanOptions.model_fields[name].description)
    return parser, subparsers.choices


if __name__ == "__main__":
    main()
