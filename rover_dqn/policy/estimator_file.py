"""The file of the pretrained range estimator that `learner.estimator` names."""

from pathlib import Path

from rover_dqn.errors import SettingsError
from rover_dqn.perception.range_estimator import resolve_estimator_path
from rover_dqn.policy import onnx_format
from rover_dqn.policy.frozen import Policy


def find_estimator_file(name: str, setting: str = "learner.estimator") -> Path:
    """Return the file for `name`: "shipped", an estimator, its directory, or a policy file."""
    path = resolve_estimator_path(name)
    if not path.is_file() or path.stat().st_size > onnx_format.MAX_BYTES:
        raise SettingsError(
            f"{setting} needs {path}, and there is no such file under "
            f"{onnx_format.MAX_BYTES >> 20} MB. Give shipped, or the directory of "
            "`rover-dqn train-estimator`."
        )
    return path


def read_estimator_file(name: str) -> bytes:
    """Return the contents of the estimator's file, or of the estimator that a policy embeds."""
    model = (path := find_estimator_file(name)).read_bytes()
    if onnx_format.has_checksum(model):
        model = Policy(model, str(path)).read_estimator_model()
    if not model:
        raise SettingsError(f"{path} holds no pretrained estimator. Change learner.estimator.")
    return model
