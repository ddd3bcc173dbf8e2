import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from rover_dqn.errors import RoverError
from rover_dqn.training import checkpoint
from rover_dqn.training.validation import ValidationResult

STATE = {"steps": 4, "values": np.arange(3)}


def save_with_metadata(path, overrides):
    """Save `STATE` with other metadata. An override of None removes its key."""
    checkpoint.save_state(path, STATE)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | overrides
    save_file(load_file(path), path, {key: value for key, value in metadata.items() if value})
    return path


def test_state_is_saved_in_format_2(tmp_path):
    checkpoint.save_state(path := tmp_path / "state", STATE)
    with safe_open(path, "numpy") as file:
        assert file.metadata()["rover_dqn.format"] == "2"
    np.testing.assert_equal(checkpoint.load_state(path), STATE)


def test_newer_format_asks_for_upgrade(tmp_path):
    with pytest.raises(RoverError, match=r"format 99.*upgrade"):
        checkpoint.load_state(save_with_metadata(tmp_path / "state", {"rover_dqn.format": "99"}))


def test_format_1_loads_without_checksum(tmp_path):
    path = save_with_metadata(tmp_path / "state", {"rover_dqn.format": "1", "crc": None})
    np.testing.assert_equal(checkpoint.load_state(path), STATE)


@pytest.mark.parametrize(("stored_format", "crc"), [("1", "0"), ("2", "0"), ("2", None)])
def test_wrong_or_missing_checksum_is_rejected(stored_format, crc, tmp_path):
    path = save_with_metadata(tmp_path / "state", {"rover_dqn.format": stored_format, "crc": crc})
    with pytest.raises(RoverError, match="damaged: its checksum"):
        checkpoint.load_state(path)


def test_validation_result_keeps_its_stored_keys():
    state = {"steps": 4, "seconds": 1.5, "summary": {"episodes": 2}, "traces": [], "kept": True}
    result = ValidationResult.from_state_dict(state)
    assert result == ValidationResult(4, 1.5, {"episodes": 2}, [], True)
    assert result.state_dict() == state
