"""The help and the version of the `rover-dqn` command."""

import re
from importlib import metadata

import pytest

from rover_dqn.cli import build_parsers
from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import TrainConfig
from rover_dqn.runtime.options import DeployOptions
from rover_dqn.utils.settings import flatten_settings


@pytest.fixture
def read_output(capsys, monkeypatch):
    """A function that returns what the parser prints for some arguments, without line wrapping."""
    monkeypatch.setenv("COLUMNS", "1000")

    def run_parser(*arguments):
        with pytest.raises(SystemExit, match="0"):
            build_parsers()[0].parse_args(arguments)
        return re.sub(r"\n {5,}", "  ", capsys.readouterr().out)

    return run_parser


def test_version_is_that_of_the_installed_package(read_output):
    assert read_output("--version") == f"rover-dqn {metadata.version('rover_dqn')}\n"


def test_training_help_shows_the_defaults_that_a_run_gets(read_output):
    help_text, config = read_output("train", "--help"), resolve_config({})
    shown = dict(re.findall(r"^  --([\w.-]+).*\(default: (.*)\)$", help_text, re.M))
    values = {
        name: shown[name.replace("_", "-")]
        for name, value in flatten_settings(config.model_dump(exclude={"out"})).items()
        if value is not None and name != "rover.actions"
    }
    assert len(values) > 70
    assert (
        TrainConfig.parse_values(values | {"out": config.out}).model_dump() == config.model_dump()
    )


def test_training_help_lists_the_common_options_first(read_output):
    common, others = read_output("train", "--help").split("other options:")
    assert all(f"  --{name} " in common for name in ("minutes", "world", "robot", "out", "config"))
    assert "--learner." not in common and "--learner.gamma" in others


def test_deploy_help_names_every_parameter(read_output):
    names = re.findall(r"\(parameter: (\w+)", read_output("deploy", "--help"))
    assert sorted(names) == sorted(DeployOptions.model_fields)


def test_position_may_start_with_a_minus_sign():
    assert build_parsers()[0].parse_args(["drive", "--start", "-1.5,2"]).start == "-1.5,2"
