"""The Benchmark for Autonomous Robot Navigation (Perille, Truong, Xiao and Stone, 2020)."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, build_plain_meshes
from rover_dqn.envs.gazebo.scenes.primitives import (
    Cylinder,
    Primitive,
    build_boundary_walls,
    build_floor,
)
from rover_dqn.envs.gazebo.scenes.scene import Light, Scene
from rover_dqn.errors import SettingsError

START_POSE, GOAL = (-2.25, 3, np.pi / 2), (-2.25, 13)
START_PERTURBATION = np.array([0.1, 0.1, 0.1])  # The largest, of x, y and yaw.
HALF_WIDTH_METERS = 8
VISUAL_FLOOR_MARGIN_METERS = 10  # The floor reaches the far clip plane in every frame.
CYLINDER_RADIUS_METERS, CYLINDER_HEIGHT_METERS = 0.075, 0.5
CYLINDER_SIDE_COUNT = 12  # Within 3 mm of a circle.
COLORS = ((0.7, 0.7, 0.7), (0.152, 0.379, 0.72), (0.648, 0.192, 0.192))  # Floor, blue and red.
MAX_FILE_BYTES = 20_000_000
_Position = tuple[Annotated[float, Field(ge=-10, le=5.5)], Annotated[float, Field(ge=0, le=16)]]


class BarnLayout(BaseModel):
    """The length in meters of a world's reference path, and the (x, y) of its cylinders."""

    model_config = ConfigDict(allow_inf_nan=False)
    path_length: float = Field(gt=1)
    blue: list[_Position] = Field(max_length=2000)
    red: list[_Position] = Field(max_length=2000)


def read_barn_layouts(path: Path | None) -> list[BarnLayout]:
    """Return the worlds in the JSON file `path`, in the file's order."""
    if path is None:
        raise SettingsError(
            "world='barn' needs a file of worlds. Add --env-args '{barn_file: FILE}'."
        )
    adapter = TypeAdapter[dict[str, BarnLayout]](
        Annotated[dict[str, BarnLayout], Field(min_length=1)]
    )
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        return list(adapter.validate_python(json.loads(path.read_bytes())).values())
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = ": ".join([*map(str, first_error["loc"]), first_error["msg"]])
    except (OSError, ValueError, RecursionError) as error:
        cause = str(error)
    raise SettingsError(
        f"Cannot read barn_file={path}: {cause}. Give a JSON object that maps each world's name "
        'to {"path_length": METERS, "blue": [[X, Y], ...], "red": [[X, Y], ...]}.'
    )


class BarnWorld(Scene):
    """Cylinders on an open floor. Invisible walls keep a robot out of the neighboring scenes."""

    origin = np.array([START_POSE[0], HALF_WIDTH_METERS, 0])
    background_color = (0.7, 0.7, 0.7)
    nominal_start = START_POSE
    fixed_goal = GOAL - origin[:2]
    goal_tolerance = 1.0

    def __init__(self, layout: BarnLayout) -> None:
        self.reference_path_length = layout.path_length
        self._cylinders: list[Primitive] = [
            Cylinder(
                center=position - self.origin[:2],
                radius=CYLINDER_RADIUS_METERS,
                top=CYLINDER_HEIGHT_METERS,
                side_count=CYLINDER_SIDE_COUNT,
                material_index=material_index,
            )
            for material_index, positions in enumerate((layout.blue, layout.red), 1)
            for position in positions
        ]
        half_size = np.full(2, HALF_WIDTH_METERS)
        super().__init__(
            build_floor(half_size),
            self._cylinders + build_boundary_walls(half_size, CYLINDER_HEIGHT_METERS),
            Light(ambient=(0.4,) * 3, sun=(0.8,) * 3, direction=(-0.5, 0.5, -1), lamp=None),
        )

    def build_visual_meshes(self) -> list[TexturedMesh]:
        floor = build_floor(self.floor.half_size + VISUAL_FLOOR_MARGIN_METERS)
        return build_plain_meshes([floor, *self._cylinders], np.round(255 * np.array(COLORS)))

    def sample_start_pose(self, rng: np.random.Generator) -> np.ndarray:
        """Return a pose near the protocol's, so that a repeat of this world is not a copy."""
        return START_POSE - self.origin + rng.uniform(-START_PERTURBATION, START_PERTURBATION)
