"""The arguments of deploy.launch.py, and the command lines of its nodes."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from rover_dqn.runtime.options import DeployOptions
from rover_dqn.utils.settings import UserPath

_REMAPPED_TOPICS = {
    "image_topic": "camera/image_raw",
    "camera_info_topic": "camera/camera_info",
    "odom_topic": "odom",
    "cmd_vel_topic": "cmd_vel",
    "safety_stop_topic": "safety_stop",
}


class DeployLaunchOptions(DeployOptions):
    params_file: UserPath | None = Field(None, description="parameters, which arguments override")
    namespace: str | None = Field(None, description="ROS namespace of the nodes")
    use_sim_time: bool = Field(False, description="follow a simulator's /clock")
    use_rviz: bool = Field(False, description="show the image, scan, costmap and plan in RViz")
    image_topic: str | None = Field(None, description="in place of camera/image_raw")
    camera_info_topic: str | None = Field(None, description="in place of camera/camera_info")
    odom_topic: str | None = Field(None, description="in place of odom")
    cmd_vel_topic: str | None = Field(None, description="in place of cmd_vel")
    safety_stop_topic: str | None = Field(None, description="in place of safety_stop")


def describe_deploy_nodes(settings: Mapping[str, str]) -> dict[str, Any]:
    """Validate the launch arguments `settings`, and return each executable's arguments."""
    values = DeployLaunchOptions.parse_values(settings).model_dump(mode="json", exclude_unset=True)
    flags = [
        _format_flag(name, value)
        for name, value in values.items()
        if name in DeployOptions.model_fields
    ]
    shared_arguments = ["--ros-args"]
    if "params_file" in values:
        flags += ["--ros-args", "--params-file", values["params_file"]]
    if "use_sim_time" in values:
        shared_arguments += ["-p", f"use_sim_time:={str(values['use_sim_time']).lower()}"]
    nodes = {"deploy": flags + shared_arguments}
    for name, topic in _REMAPPED_TOPICS.items():
        if name in values:
            nodes["deploy"] += ["-r", f"{topic}:={values[name]}"]
    if values.get("use_rviz"):
        nodes["rviz2"] = shared_arguments
    return {"nodes": nodes, "namespace": values.get("namespace")}


def _format_flag(name: str, value: Any) -> str:
    """Unlike a ROS parameter, a flag overrides every section of a parameter file."""
    if name == "policy":
        return value
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag}={value}"
