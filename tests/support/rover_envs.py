"""Helpers for the tests that run the Gazebo rover."""

import shutil
from contextlib import closing

import gymnasium
import psutil
import pytest

from rover_dqn import ROVER_IDS
from tests.support.processes import find_child_processes

ROVER_ID = ROVER_IDS["rover"]
FORWARD_ACTION, ROTATE_ACTION = 0, 5
requires_xvfb = pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Ogre 1 on Xvfb")


def open_rover_env(rover_count, **arguments):
    """Return a context manager for a vector environment, by default with one scene per rover."""
    return closing(gymnasium.make_vec(ROVER_ID, rover_count, **{"arenas": 1} | arguments))


def find_server_processes():
    return find_child_processes(psutil.Process(), "gazebo.backend.server")
