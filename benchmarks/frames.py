"""Frames per second of stock Gazebo, of our fleet in-process, and of our fleet through ROS.

Measurements are interleaved, so that a change in the machine's speed affects all alike.
"""

import os
import subprocess
import tempfile
import threading
from contextlib import closing, contextmanager
from xml.etree.ElementTree import ElementTree, SubElement

import numpy as np
import rclpy
from common import (
    PLAIN_CONFIG,
    SEEDS,
    build_python_command,
    build_ros_arguments,
    make_random_workload,
    measure_rate,
    set_up_benchmark,
)

from rover_dqn.config.resolution import resolve_config
from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend.bindings import import_gazebo
from rover_dqn.envs.gazebo.backend.launch import build_gazebo_environment
from rover_dqn.nodes.remote_env import RemoteEnv
from rover_dqn.utils.dds_isolation import generate_private_namespace

INTERVAL_SECONDS = 0.5


class StockSimulation:
    """One rover in this process, with Ogre 2, shadows, antialiasing, 1 ms physics, 84x84 frames.

    The models of `model_uris`, if any, replace the example room. The SDF elements of
    `world_elements`, if any, replace the room and its lighting. `start_position` is in meters.
    """

    def __init__(self, model_uris=(), start_position=(0, 0), world_elements=()):
        os.environ.update(build_gazebo_environment())
        self._gz = gz = import_gazebo()
        self._wheel_joints, self._frame_event = [], threading.Event()
        self._node = gz.transport.Node()
        self._node.subscribe(gz.Image, "/camera/image_raw", lambda _: self._frame_event.set())
        with tempfile.NamedTemporaryFile(suffix=".sdf") as file:
            root = build_stock_world(model_uris, start_position, world_elements)
            ElementTree(root).write(file.name)
            self._fixture = gz.sim.TestFixture(file.name)
            self._fixture.on_pre_update(self._set_wheel_velocities)
            self._fixture.finalize()
            for _ in range(10):
                self.step(timeout_seconds=1)

    def step(self, timeout_seconds=None):
        """Simulate 0.2 s and wait for the frame. Return the frame count, 1."""
        self._frame_event.clear()
        self._fixture.server().run(True, 200, False)
        self._frame_event.wait(timeout_seconds)
        return 1

    def _set_wheel_velocities(self, _, ecm):
        sim = self._gz.sim
        if not self._wheel_joints:
            rover = sim.Model(sim.World(sim.world_entity(ecm)).model_by_name(ecm, "rover"))
            self._wheel_joints = [sim.Joint(joint) for joint in rover.joints(ecm)]
        for joint, velocity in zip(self._wheel_joints, ([3.0], [7.0]), strict=True):
            joint.set_velocity(ecm, velocity)


def build_stock_world(model_uris, start_position, world_elements):
    """Return the root element of the SDF document for a `StockSimulation`."""
    root = sdf.read_document(sdf.WORLDS_DIRECTORY / "arena.sdf")
    world = sdf.find_element(root, "world")
    sdf.set_text(world, "physics/max_step_size", 0.001)
    sdf.set_text(world, "physics/real_time_factor", 0)
    sdf.set_text(world, "gz:policies/include_server_config_plugins", "false")
    for system in ("SceneBroadcaster", "UserCommands"):
        sdf.remove_children(world, f"plugin[@name='gz::sim::systems::{system}']")
    rover = sdf.find_element(world, "model[@name='rover']")
    sdf.remove_children(rover, "plugin")
    sdf.set_text(rover, "pose", *(*start_position, 0)[:3], 0, 0, 0)
    for uri in model_uris:
        sdf.remove_children(world, "model[@name='room']")
        sdf.set_text(SubElement(world, "include"), "uri", uri)
    if world_elements:
        sdf.remove_children(world, "model[@name='room']", "light", "scene")
        world.extend(world_elements)
    for dimension in ("width", "height"):
        sdf.set_text(sdf.find_element(rover, ".//camera"), f"image/{dimension}", 84)
    return root


@contextmanager
def start_remote_env(settings):
    """Start an env node with the training `settings`, and yield a `RemoteEnv` connected to it."""
    namespace = generate_private_namespace()
    arguments = build_ros_arguments(namespace, settings)
    with subprocess.Popen(build_python_command("-m", "rover_dqn.nodes.env", *arguments)) as process:
        try:
            with closing(RemoteEnv(rclpy.create_node("benchmark", namespace=namespace))) as env:
                yield env
        finally:
            process.terminate()


def measure_frame_rates(workloads, interval_count=16):
    """Return each workload's mean frames per second over `interval_count` interleaved intervals."""
    rates = [
        [measure_rate(workload, INTERVAL_SECONDS) for workload in workloads]
        for _ in range(interval_count)
    ]
    return np.mean(rates, axis=0)


def main():
    set_up_benchmark()
    rclpy.init()
    stock_simulation = StockSimulation()
    # On two cores, training uses one server and leaves a core to the learner. All else uses two.
    for server_count in (1, 2):
        settings = {"config": PLAIN_CONFIG, "rover.servers": server_count}
        with (
            start_remote_env(settings) as remote_env,
            closing(resolve_config(settings).make_training_env()) as local_env,
        ):
            for seed in SEEDS:
                workloads = [make_random_workload(env, seed) for env in (local_env, remote_env)]
                stock_rate, local_rate, remote_rate = measure_frame_rates(
                    [stock_simulation.step, *workloads]
                )
                print(
                    f"{server_count} server(s), seed {seed}: stock {stock_rate:.1f}, "
                    f"fleet {local_rate:.0f} ({local_rate / stock_rate:.0f}x), "
                    f"through ROS {remote_rate:.0f} ({remote_rate / local_rate:.0%})",
                    flush=True,
                )
    os._exit(0)  # Gazebo's teardown can hang.


if __name__ == "__main__":
    main()
