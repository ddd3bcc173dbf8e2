"""The settings of `rover-dqn train-estimator`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from rover_dqn.utils.settings import Settings, UserPath

TRAIN_ESTIMATOR_DESCRIPTION = "Train the range estimator on ray-traced frames, or fine-tune it."
DEFAULT_FURNITURE = Path("/usr/share/sweethome3d/furniture/BlendSwap-CC-0.sh3f")


class EstimatorTrainingOptions(Settings):
    out: UserPath = Field(
        Path("runs/estimator"), description="directory for the frames and range_estimator.onnx"
    )
    world: UserPath | None = Field(None, description="a world file that half of the frames show")
    init: str | None = Field(None, description="an estimator to fine-tune: shipped, or its file")
    frames: PositiveInt = Field(10_240, description="number of frames to render")
    updates: PositiveInt = Field(6_000, description="number of gradient steps")
    furniture: UserPath = Field(DEFAULT_FURNITURE, description="a Sweet Home 3D library")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto, cpu or cuda")
    seed: NonNegativeInt = Field(0, description="seed of the frames and the weights")
