"""The launch description that the launch files share.

It runs under the Python of `ros2`, so it imports only the standard library, launch and launch_ros.
The `describe_job` executable supplies everything that needs rover_dqn.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    OpaqueFunction,
    Shutdown,
)
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchContext, LaunchDescription

PACKAGE = "rover_dqn"
# Long enough to save a large replay buffer. By default, launch kills a node after ten seconds.
SIGTERM_TIMEOUT_SECONDS = "120"
# `ros2 launch` passes its own options as launch arguments.
ROS2_LAUNCH_ARGUMENTS = {"launch-prefix", "launch-prefix-filter"}


def build_launch_description(job: str, launch_file: Path) -> LaunchDescription:
    descriptions = _describe_job(job)

    def build_nodes(context: LaunchContext) -> list[ExecuteProcess]:
        names = set(descriptions)
        # Launch ignores a misspelled argument. If another file includes this one, the command
        # line also holds that file's arguments.
        if _is_top_level(launch_file):
            names |= {argument.partition(":=")[0] for argument in context.argv}
        settings = {
            name: value
            for name, value in context.launch_configurations.items()
            if value and name in names - ROS2_LAUNCH_ARGUMENTS
        }
        description = _describe_job(job, json.dumps(settings))
        if job == "deploy":
            return _build_deploy_nodes(description, launch_file.parents[1] / "config/deploy.rviz")
        return [
            _build_node(executable, arguments, description["environment"])
            for executable, arguments in description["nodes"].items()
        ]

    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in descriptions.items()
    ]
    # The group keeps the empty defaults out of an including file's scope.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=build_nodes)])])


def _is_top_level(launch_file: Path) -> bool:
    return (PACKAGE, launch_file.name) in pairwise(sys.argv) or any(
        argument.endswith(launch_file.name) and Path(argument).resolve() == launch_file.resolve()
        for argument in sys.argv
    )


def _describe_job(*arguments: str) -> Any:
    executable = ExecutableInPackage("describe_job", PACKAGE).perform(LaunchContext())
    result = subprocess.run([executable, *arguments], capture_output=True, text=True)
    if "ModuleNotFoundError" in result.stderr and result.returncode:
        raise RuntimeError(
            f"{result.stderr.splitlines()[-1]}. Activate the venv that has rover_dqn's "
            "dependencies, and build the workspace again with `python -m colcon build`."
        )
    if result.returncode:
        raise RuntimeError(result.stderr.strip())
    print(result.stderr, end="", file=sys.stderr)
    return json.loads(result.stdout)


def _build_exit_handler(executable: str) -> Callable[[Any, LaunchContext], Shutdown | None]:
    def shut_down_launch(event: Any, context: LaunchContext) -> Shutdown | None:
        if context.is_shutdown:
            return None
        if event.returncode:  # Only an exception makes `ros2 launch` exit with a failure.
            raise RuntimeError(f"{executable} failed; see its message above.")
        return Shutdown(reason=f"{executable} finished")

    return shut_down_launch


def _build_deploy_nodes(description: dict[str, Any], rviz_config: Path) -> list[ExecuteProcess]:
    """These nodes join the user's network, and inherit an including file's remappings."""
    arguments, on_exit = description["nodes"], _build_exit_handler("deploy")
    options = {"namespace": description["namespace"], "output": "screen"}
    nodes = []
    if "rviz2" in arguments:  # First, so that the robot does not start if RViz is not installed.
        rviz_arguments = ["-d", str(rviz_config), *arguments["rviz2"]]
        nodes.append(Node(package="rviz2", executable="rviz2", arguments=rviz_arguments, **options))
    options |= {"arguments": arguments["deploy"], "on_exit": on_exit}
    return [*nodes, Node(package=PACKAGE, executable="deploy", **options)]


def _build_node(
    executable: str, arguments: list[str], environment: dict[str, str]
) -> ExecuteProcess:
    """A `Node` action would inherit an including file's remappings, such as a robot's cmd_vel."""
    return ExecuteProcess(
        cmd=[ExecutableInPackage(executable, PACKAGE), *arguments],
        env=environment,
        output="screen",
        on_exit=_build_exit_handler(executable),
        sigterm_timeout=SIGTERM_TIMEOUT_SECONDS,
    )
