"""The settings of `check`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from rover_dqn.config.schema import AnyCaseWorldName
from rover_dqn.envs.gazebo.options import ROBOT_HELP, WORLD_HELP
from rover_dqn.utils.settings import Settings, UserPath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".pdf", ".svg")


def _check_image_path(path: Path) -> Path:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise ValueError(f"its name must end in one of {', '.join(IMAGE_SUFFIXES)}")
    if not path.parent.is_dir():
        raise ValueError(f"the directory {path.parent} does not exist")
    return path


class CheckConfig(Settings):
    world: AnyCaseWorldName = Field("arenas", description=WORLD_HELP)
    robot: UserPath | None = Field(None, description=ROBOT_HELP)
    image: Annotated[UserPath, AfterValidator(_check_image_path)] | None = Field(
        None, description="a file, such as plan.png, for the floor plan and some camera frames"
    )
    seed: int = Field(0, ge=0, description="selects the frames' poses, and a generated scene")
