"""Contacts are reported in their own step, in whatever order Gazebo's threads publish."""

import subprocess
import sys
import time

import numpy as np

from rover_dqn.envs.gazebo.backend.launch import build_gazebo_environment
from rover_dqn.envs.gazebo.backend.protocol import ServerConfig, StepRequest
from rover_dqn.envs.gazebo.backend.world_builder import WorldBuilder
from rover_dqn.envs.gazebo.robot import CameraPerturbation, Robot
from rover_dqn.envs.gazebo.scenes.registry import build_scenes

PERIOD_SECONDS, PHYSICS_STEP_SECONDS = 0.2, 0.05


def count_contacts_queued_behind_frames(output_directory):
    """Run a server in this process. Return the contact counts when its wait returns, and later."""
    from rover_dqn.envs.gazebo.backend import server

    contacts = []

    def record_contact_slowly(*_):
        time.sleep(0.1)
        contacts.append(True)

    server.SensorSubscriber._on_contact = record_contact_slowly
    robot = Robot()
    scenes = build_scenes("arenas", 1, 1, robot.height, np.random.default_rng(0))
    timing = {"period": PERIOD_SECONDS, "physics_step": PHYSICS_STEP_SECONDS}
    world = WorldBuilder(
        scenes, robot, [CameraPerturbation()], (16, 16), **timing, gui_enabled=False
    )
    world_path = world.write_files(output_directory, "ogre2")
    gazebo = server.Server(ServerConfig(str(world_path), world.rover_names, robot.drive, **timing))
    # The body is held 1 cm inside the wall at x = 3, so it has a contact in every physics step.
    start_poses = np.array([[2.87, 0, 0]])
    gazebo._run_physics(StepRequest(np.zeros((1, 2)), np.ones(1, bool), start_poses, np.zeros(1)))
    # Once the frames are delivered, more physics steps put contacts behind them in the queue.
    gazebo._sensors.wait_for_messages()
    time.sleep(1)
    contacts.clear()
    gazebo._fixture.server().run(True, 3, False)
    gazebo._sensors._queue_flushed.clear()
    gazebo._sensors.wait_for_messages()
    count_on_return = len(contacts)
    time.sleep(1)
    return count_on_return, len(contacts)


def test_step_waits_for_contacts_that_are_queued_behind_its_frames(tmp_path):
    program = f"""
import os, pathlib
from {__name__} import count_contacts_queued_behind_frames
print(*count_contacts_queued_behind_frames(pathlib.Path({str(tmp_path / "world")!r})), flush=True)
os._exit(0)
"""
    environment = build_gazebo_environment()
    environment.pop("DISPLAY", None)
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=120)
    count_on_return, final_count = map(int, output.splitlines()[-1].split())
    assert count_on_return == final_count == 3
