"""The arguments of the rover environments."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from rover_dqn.envs.gazebo.backend.renderer import Engine
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.sdf import WORLDS_DIRECTORY
from rover_dqn.errors import SettingsError
from rover_dqn.utils.settings import Settings, UserPath

MAX_ROVERS = 256
MAX_ARENAS = 1024
MAX_SERVERS = 64
MAX_PEDESTRIANS = 32
GENERATED_WORLDS = ("arenas", "varied")
CROWD_WORLDS = ("crowd", "dev-crowd")
BENCHMARK_WORLDS = ("rooms", "dev-rooms", *CROWD_WORLDS, "barn")
CROWD_PEDESTRIAN_COUNT = 6
BOX_ROBOT_PATH = WORLDS_DIRECTORY / "box_robot.xacro"
BENCHMARK_ROOM_COUNT = 20
WORLD_NAMES = (*GENERATED_WORLDS, "apartment", *BENCHMARK_WORLDS)
# The reference rover's (linear, angular) velocities, in m/s and rad/s.
DEFAULT_ACTIONS = ((0.5, 0), (0.4, 0.6), (0.4, -0.6), (0.2, 1.2), (0.2, -1.2), (0, 1.5), (0, -1.5))


def _resolve_world(world: str) -> str:
    """Return a built-in world's name unchanged, or the absolute path of a world file."""
    path = Path(world).expanduser().absolute()
    if world not in WORLD_NAMES and not path.is_file():
        raise ValueError(f"it is neither a file nor one of {', '.join(WORLD_NAMES)}")
    return world if world in WORLD_NAMES else str(path)


WorldName = Annotated[str, BeforeValidator(str), AfterValidator(_resolve_world)]
WORLD_HELP = f"{', '.join(WORLD_NAMES)}, or an SDF file"
ROBOT_HELP = "an SDF, URDF or xacro file, or 'FILE ARG:=VALUE'; by default the reference rover"


def _parse_coordinates(value: Any) -> Any:
    """Split a string such as "1.5,-2" or "[1.5, -2]" into its numbers."""
    return re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value


def _check_start(start: tuple[float, ...]) -> tuple[float, ...]:
    if len(start) not in (2, 3):
        raise ValueError("give X,Y or X,Y,YAW, in meters and radians")
    if len(start) == 3 and abs(start[2]) > 2 * math.pi:
        raise ValueError(f"give the yaw in radians, such as {math.radians(start[2]):.2f}")
    return start


def _check_goal(goal: tuple[float, ...]) -> tuple[float, ...]:
    if len(goal) != 2:
        raise ValueError("give X,Y, in meters")
    return goal


_Coordinates = Annotated[tuple[float, ...], BeforeValidator(_parse_coordinates)]
PixelCount = Annotated[int, Field(ge=16, le=1920)]


class RouteOptions(Settings):
    """Coordinates are those of an imported world's file, or else from the scene's center."""

    start: Annotated[_Coordinates, AfterValidator(_check_start)] | None = Field(
        None, description="X,Y or X,Y,YAW in the world's frame, in meters and radians; else random"
    )
    goal: Annotated[_Coordinates, AfterValidator(_check_goal)] | None = Field(
        None, description="X,Y in the world's frame, for a goal policy; else random"
    )


class RoverOptions(Settings):
    world: WorldName = Field("arenas", description=WORLD_HELP)
    robot: UserPath | None = Field(None, description=ROBOT_HELP)
    max_linear_speed: float | None = Field(
        None, gt=0, le=2, description="in m/s; by default the robot's limit"
    )
    max_angular_speed: float | None = Field(
        None, gt=0, le=4, description="in rad/s; by default the robot's limit"
    )
    image_size: tuple[PixelCount, PixelCount] = Field(
        (64, 48), description="width and height in pixels"
    )
    actions: tuple[tuple[float, float], ...] = Field(
        (), description="the (m/s, rad/s) of each action; by default seven, scaled to the robot"
    )
    arenas: int = Field(
        16, ge=1, le=MAX_ARENAS, description="number of scenes to generate; at least one per rover"
    )
    scene_indices: tuple[NonNegativeInt, ...] = Field(
        (), max_length=MAX_ARENAS, description="the scenes of a benchmark world; [] for all"
    )
    barn_file: UserPath | None = Field(None, description="the JSON file of the world barn")
    pedestrians: int = Field(
        0, ge=0, le=MAX_PEDESTRIANS, description="walking people in each scene; 6 in a crowd"
    )
    reward: Literal["keep_moving", "explore", "reach"] = Field(
        "keep_moving", description="the reward function: keep_moving, explore, or reach for goals"
    )
    faults: bool = Field(False, description="domain randomization of the camera and the drive")
    command_delay: float = Field(
        0, ge=0, le=0.4, description="seconds until a command takes effect; faults adds to it"
    )
    odometry_drift: float | None = Field(
        None, ge=0, le=0.2, description="relative error of the odometry; 0, or with faults 0.02"
    )
    estimator: str = Field(
        "shipped", description="for explore and navigate: shipped, or a range estimator's file"
    )
    servers: int | None = Field(
        None, ge=1, le=MAX_SERVERS, description="Gazebo processes; else one per core and 4 rovers"
    )
    fast_rendering: bool = Field(
        False, description="render without antialiasing and anisotropic texture filtering"
    )
    renderer: Engine = Field("auto", description="the render engine: auto, ogre or ogre2")
    timeout: float = Field(30, gt=0, description="seconds to wait for a step's frames")

    @classmethod
    def parse_known_values(cls, arguments: Mapping[str, Any]) -> Self:
        """Parse those of a rover environment's `arguments` that are fields of this class."""
        return cls.parse_values(
            {key: arguments[key] for key in arguments if key in cls.model_fields}
        )

    def make_robot(self, rectified: bool = False) -> Robot:
        path = self.robot or (BOX_ROBOT_PATH if self.world == "barn" else None)
        return Robot(path, (self.max_linear_speed, self.max_angular_speed), rectified)

    def build_action_table(self, robot: Robot) -> np.ndarray:
        """Return the (m/s, rad/s) of each action, shape (action_count, 2)."""
        table = np.array(self.actions or (robot.speed_scale * DEFAULT_ACTIONS).round(6), float)
        max_linear, max_angular = robot.drive.max_velocity
        if len(table) < 2 or (abs(table) > (max_linear + 1e-6, max_angular + 1e-6)).any():
            raise SettingsError(
                f"actions={table.tolist()} is invalid. Give 2 or more actions within the robot's "
                f"limits of {max_linear} m/s and {max_angular} rad/s."
            )
        return table

    @model_validator(mode="before")
    @classmethod
    def _apply_benchmark_defaults(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("world") in BENCHMARK_WORLDS:
            count = CROWD_PEDESTRIAN_COUNT if values["world"] in CROWD_WORLDS else 0
            return {"image_size": (320, 240), "renderer": "ogre2", "pedestrians": count} | values
        return values

    @model_validator(mode="after")
    def _check_world_options(self) -> Self:
        if self.barn_file and self.world != "barn":
            raise ValueError(f"barn_file has no effect on world={self.world}. Add --world barn")
        if self.scene_indices and self.world not in BENCHMARK_WORLDS:
            raise ValueError(
                f"scene_indices has no effect on world={self.world}. Remove it, or use one of "
                f"{', '.join(BENCHMARK_WORLDS)}"
            )
        return self
