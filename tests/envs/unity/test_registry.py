"""Finding and validating the world files and their builds."""

from pathlib import Path

import pytest

from rover_dqn.bringup.node_specs import validate_training_config
from rover_dqn.errors import RoverError
from tests.support.unity_players import write_player_script


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unity_envs").mkdir()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("unity_envs/Banana_Linux/Banana.x86_64", "not executable"),
        ("unity_envs/Banana_Linux/Banana_Data", "Unzip the whole build"),
        ("unity_envs/Banana_Linux_NoVis.zip", "Unzip the whole build"),
    ],
)
def test_incomplete_build_is_not_replaced_by_the_built_in_world(path, message):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).touch()
    with pytest.raises(RoverError, match=message):
        validate_training_config({"env": "banana"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("build: Game/Game.x86_64", "which is missing"),
        ("biuld: Game.x86_64", "Did you mean 'build'"),
        ("build: editor\nplayers: 0", "custom.yaml: Invalid value 0 for 'players'"),
    ],
)
def test_invalid_world_file_raises_a_specific_error(text, message):
    Path("unity_envs/custom.yaml").write_text(text)
    with pytest.raises(RoverError, match=message):
        validate_training_config({"env": "custom"})


def test_world_file_is_found_by_name_or_path_with_its_build_relative_to_it():
    build = str(write_player_script(Path("unity_envs/My Game/g.x86_64").absolute(), "1.5.0"))
    Path("unity_envs/custom.yml").write_text("build: My Game/g.x86_64\narguments: [-width, 80]")
    for name in ("custom", "custom.yml", "unity_envs/custom.yml"):
        assert validate_training_config({"env": name}).env_args == {"build": build}
    with pytest.raises(RoverError, match="Did you mean 'banana'"):
        validate_training_config({"env": "bananna"})
