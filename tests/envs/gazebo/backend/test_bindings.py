import pytest

from rover_dqn.envs.gazebo.backend import bindings
from rover_dqn.errors import RoverError


def mock_installed_modules(monkeypatch, libraries):
    module_names = {"gz", *(f"gz.{library}" for library in libraries.split())}
    monkeypatch.setattr(bindings, "find_spec", module_names.__contains__)


@pytest.mark.parametrize(
    ("libraries", "expected_name"),
    [
        ("math common sim transport msgs", "gz.sim"),
        ("math7 common5 sim8 transport13 msgs10", "gz.sim8"),
        ("math8 common6 sim9 transport14 msgs11", "gz.sim9"),
    ],
)
def test_module_names_match_the_installed_release(libraries, expected_name, monkeypatch):
    mock_installed_modules(monkeypatch, libraries)
    assert bindings.find_module_names()["sim"] == expected_name


@pytest.mark.parametrize(
    ("libraries", "missing_name"), [("math7 common5 sim8 msgs10", "gz.transport13"), ("", "gz.sim")]
)
def test_error_names_the_missing_module(libraries, missing_name, monkeypatch):
    mock_installed_modules(monkeypatch, libraries)
    with pytest.raises(RoverError, match=f"missing: {missing_name}.*make env.*vendor"):
        bindings.find_module_names()
