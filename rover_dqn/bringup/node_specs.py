"""The nodes of each job and their arguments, for the command line and the launch files."""

import json
import re
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import yaml

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.run_config import find_run_robot
from rover_dqn.config.schema import DriveConfig, TrainConfig
from rover_dqn.distributed.cluster import check_ray_installed
from rover_dqn.envs.gazebo.backend.launch import check_gazebo
from rover_dqn.errors import SettingsError
from rover_dqn.training.run_directory import RunDirectory
from rover_dqn.utils.dds_isolation import check_ros, generate_private_namespace
from rover_dqn.utils.settings import Settings


class NodeSpec(NamedTuple):
    """A node, which `ros2 launch` starts as `executable` and the supervisor as `module`."""

    executable: str
    module: str
    arguments: list[str]


def validate_training_config(settings: Mapping[str, Any]) -> TrainConfig:
    """Resolve `settings`, and raise for every problem that is detectable before a node starts."""
    config = resolve_config(settings)
    if not config.resume:
        RunDirectory(config.out).check_unused()
    if config.actors:
        check_ray_installed()
    config.task.check_requirements(config.training_env_arguments, config.needs_local_simulator)
    if config.rover.robot:
        config.rover.make_robot().log_warnings()
    return config


def build_training_nodes(config: TrainConfig, namespace: str | None) -> list[NodeSpec]:
    """Return the trainer node and, unless actors replace it, the env node."""
    arguments = _build_namespace_arguments(namespace) + _format_parameters(config)
    trainer = NodeSpec("trainer_node", "rover_dqn.nodes.trainer", arguments)
    env = NodeSpec("env_node", "rover_dqn.nodes.env", arguments)
    return [trainer] if config.actors else [trainer, env]


def build_drive_nodes(settings: Mapping[str, Any], namespace: str | None) -> list[NodeSpec]:
    """Validate `settings` and the policy, and return the sim node and the deploy node."""
    # Imported here, so that launching a training job does not load onnxruntime.
    from rover_dqn.evaluation.robot_policy import load_robot_and_policy
    from rover_dqn.runtime.options import DeployOptions

    config = DriveConfig.parse_values(settings)
    config = config.model_copy(update={"robot": config.robot or find_run_robot(config.policy)})
    robot, _ = load_robot_and_policy(config.robot, config.policy)
    robot.log_warnings()
    check_gazebo(not config.headless)
    # /clock and /diagnostics are global, and the user's own nodes may subscribe to them.
    shared_arguments = [*_build_namespace_arguments(namespace), "-r", "/clock:=clock"]
    deploy_arguments = ["-r", "/diagnostics:=diagnostics", "-p", "use_sim_time:=true"]
    deploy_arguments += _format_parameter("policy", config.policy)
    speed_limits = zip(
        ("max_linear_speed", "max_angular_speed"), robot.drive.max_velocity, strict=True
    )
    for name, limit in speed_limits:
        deploy_arguments += _format_parameter(
            name, min(limit, DeployOptions.model_fields[name].default)
        )
    return [
        NodeSpec("sim_node", "rover_dqn.nodes.sim", shared_arguments + _format_parameters(config)),
        NodeSpec("deploy", "rover_dqn.nodes.deploy", shared_arguments + deploy_arguments),
    ]


def _build_namespace_arguments(namespace: str | None) -> list[str]:
    check_ros()
    namespace = f"/{namespace.strip('/')}" if namespace else generate_private_namespace()
    if not re.fullmatch(r"(/[A-Za-z_]\w*)+", namespace, re.ASCII):
        raise SettingsError(
            f"'{namespace}' is not a valid namespace. "
            "Use letters, digits and underscores, as in /my_run."
        )
    return ["--ros-args", "-r", f"__ns:={namespace}"]


def _format_parameters(settings: Settings) -> list[str]:
    values = settings.model_dump(mode="json")
    arguments = []
    for name, _ in settings.iterate_fields():
        value = reduce(dict.__getitem__, name.split("."), values)
        if value is not None:
            arguments += _format_parameter(name, value)
    return arguments


def _format_parameter(name: str, value: Any) -> list[str]:
    """Encode `value` as a quoted string, which ROS does not parse, so lists can be nested."""
    is_collection = isinstance(value, list | dict)
    text = yaml.safe_dump(value, default_flow_style=True) if is_collection else str(value)
    return ["-p", f"{name}:={json.dumps(text, ensure_ascii=False)}"]
