"""ONNX Runtime sessions on the CPU, without telemetry."""

import os
from pathlib import Path
from typing import Any

from rover_dqn.errors import RoverError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it is imported.
import onnxruntime


def create_session(model: bytes | Path, name: str) -> Any:
    """Return a single-threaded InferenceSession. `name` identifies `model` in error messages."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions have no narrower common base.
        raise RoverError(
            f"{name} does not load. Check the file, or upgrade onnxruntime: {error}"
        ) from None
