import numpy as np
import pytest

from rover_dqn.envs.gazebo.fleet import Fleet
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.errors import SettingsError
from tests.support.offset_world import write_offset_world


def test_fleets_log_each_warning_of_their_world_once(tmp_path, caplog):
    path = write_offset_world(tmp_path)
    actor = '<actor name="unique_visitor"><link name="l"/></actor>'
    path.write_text(path.read_text().replace("</world>", f"{actor}</world>"))
    options, route = RoverOptions(world=str(path)), Route(start=(99, 99))
    for _ in range(2):
        with pytest.raises(SettingsError, match="outside the world"):  # Before Gazebo starts.
            Fleet(1, Robot(), options, np.random.default_rng(0), route=route)
    assert caplog.text.count("unique_visitor") == 1
