"""The `describe_job` executable, which gives the launch files their arguments and nodes as JSON.

`ros2 launch` runs under the system's Python, which may lack this package's dependencies. This
executable runs under the Python that built the package, as the nodes do.
"""

import argparse
import json
import os
import sys
from typing import Any

from rover_dqn.bringup.deploy_job import DeployLaunchOptions, describe_deploy_nodes
from rover_dqn.bringup.node_specs import (
    build_drive_nodes,
    build_training_nodes,
    validate_training_config,
)
from rover_dqn.config.schema import DriveConfig, TrainConfig
from rover_dqn.errors import RoverError
from rover_dqn.utils.dds_isolation import build_loopback_environment

_TRAINING_ALIASES = {
    "config": "a YAML file of settings",
    "params_file": "an alias of config, as in Nav2",
    "world": "short for rover.world",
    "robot": "short for rover.robot",
    "headless": "false shows the training rovers in the Gazebo GUI",
}


def describe_arguments(job: str) -> dict[str, str | None]:
    """Return the description of each launch argument of `job`, by its name."""
    if job == "deploy":
        return {name: field.description for name, field in DeployLaunchOptions.iterate_fields()}
    settings, aliases = (TrainConfig, _TRAINING_ALIASES) if job == "train" else (DriveConfig, {})
    descriptions = {name: field.description for name, field in settings.iterate_fields()}
    return descriptions | {"namespace": "ROS namespace of the nodes; random by default", **aliases}


def describe_nodes(job: str, settings: dict[str, str]) -> dict[str, Any]:
    """Validate the launch arguments `settings`, and return the nodes and their environment."""
    if job == "deploy":
        return describe_deploy_nodes(settings)
    namespace = settings.pop("namespace", None)
    if job == "train":
        nodes = build_training_nodes(validate_training_config(settings), namespace)
    else:
        nodes = build_drive_nodes(settings, namespace)
    return {
        "nodes": {node.executable: node.arguments for node in nodes},
        "environment": build_loopback_environment(parent_pid=os.getppid()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Describe a job to its launch file, as JSON.")
    parser.add_argument("job", choices=["train", "drive", "deploy"])
    parser.add_argument(
        "settings",
        nargs="?",
        type=json.loads,
        help="a JSON object of launch arguments; without it, the arguments are listed",
    )
    arguments = parser.parse_args()
    # An environment's module may print when it is imported, also from native code.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        try:
            if arguments.settings is None:
                json.dump(describe_arguments(arguments.job), output)
            else:
                json.dump(describe_nodes(arguments.job, arguments.settings), output)
        except RoverError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
