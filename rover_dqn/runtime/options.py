"""The parameters of the deploy node and the scan node."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from rover_dqn.core.robot_spec import DEFAULT_MAX_LINEAR_SPEED
from rover_dqn.navigation.goal_checker import GoalTolerances
from rover_dqn.policy.lookup import PolicyName
from rover_dqn.runtime.geometry import GeometryOptions
from rover_dqn.utils.settings import UserPath, require_output_file

DEPLOY_DESCRIPTION = "Drive a robot from its camera with a frozen policy."
SCAN_DESCRIPTION = "Turn a camera's frames into laser scans, live or from a bag. It never drives."
# The deploy node's parameters that can be set while it runs.
DYNAMIC_PARAMETERS = (
    *("max_linear_speed", "max_angular_speed"),
    *("xy_goal_tolerance", "yaw_goal_tolerance", "transform_tolerance"),
)
_TOLERANCES = GoalTolerances()


class CameraOptions(GeometryOptions):
    horizontal_fov: PositiveFloat | None = Field(
        None, description="the camera's field of view in radians, in place of camera_info"
    )
    image_transport: Literal["auto", "raw", "compressed"] = Field(
        "auto", description="auto, raw or compressed"
    )
    image_geometry: Literal["auto", "raw", "rectified"] = Field(
        "auto", description="raw or rectified frames; auto reads that from the topic's name"
    )

    @field_validator("horizontal_fov")
    @classmethod
    def _reject_degrees(cls, angle: float | None) -> float | None:
        if angle and angle >= math.pi:
            raise ValueError(f"give it in radians, such as {math.radians(angle):.2f}")
        return angle


class ScanOptions(CameraOptions):
    estimator: str = Field("shipped", description="shipped, or a range estimator's ONNX file")


class BagScanOptions(ScanOptions):
    bag: UserPath | None = Field(
        None, description="a rosbag2 directory, or an .mcap, .db3 or .bag file; it needs no ROS"
    )
    video: Annotated[UserPath, require_output_file(".mp4", ".webm")] | None = Field(
        None, description="an .mp4 or .webm file for the bag's frames with their scans"
    )
    image_topic: str | None = Field(None, description="in the bag; by default its only camera")
    camera_info_topic: str | None = Field(None, description="in the bag; by default the image's")

    @model_validator(mode="after")
    def _require_bag_and_video(self) -> Self:
        if not (self.bag and self.video):
            raise ValueError("give both --bag and --video, or neither for a live camera")
        return self


class DeployOptions(CameraOptions):
    policy: PolicyName = Field(
        "shipped", description="a policy file or run directory; shipped, shipped-goal or newest"
    )
    estimator: str = Field(
        "shipped", description="for a navigation policy: shipped, or a range estimator's ONNX file"
    )
    controller: Literal["q_network", "path_follower"] = Field(
        "q_network", description="for comparisons: path_follower replaces a navigation policy"
    )
    collision_check: bool = Field(True, description="for comparisons: false allows every action")
    max_linear_speed: float = Field(
        DEFAULT_MAX_LINEAR_SPEED, gt=0, le=10, description="limit in m/s"
    )
    max_angular_speed: float = Field(1.5, gt=0, le=20, description="limit in rad/s")
    xy_goal_tolerance: float = Field(
        _TOLERANCES.position, ge=0.05, le=5, description="of a goal's position, in meters"
    )
    yaw_goal_tolerance: float = Field(
        _TOLERANCES.heading,
        ge=0.05,
        le=6.3,
        description="of a goal's heading, in radians; 3.15 or more ignores the heading",
    )
    transform_tolerance: float = Field(
        _TOLERANCES.transform_age,
        ge=0.05,
        le=60,
        description="the age at which the transform of a goal's frame is stale, in seconds",
    )
    enable_stamped_cmd_vel: bool = Field(True, description="publish TwistStamped, and not Twist")
    frame_id: str = Field("base_link", description="the frame of TwistStamped commands")
    start_enabled: bool = Field(True, description="drive without waiting for the enable service")
