"""The child process that runs one Gazebo server. A second server would abort the process."""

import math
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rover_dqn.envs.gazebo.backend import bindings
from rover_dqn.envs.gazebo.backend.launch import bind_udp_sockets_to_loopback
from rover_dqn.envs.gazebo.backend.protocol import (
    ABSENT_PEDESTRIAN_POSE,
    FLUSH_REPLY_TOPIC,
    FLUSH_REQUEST_TOPIC,
    ServerConfig,
    StepRequest,
    StepResponse,
)
from rover_dqn.utils.allocator import tune_allocator

# Cameras initialize on another thread, during the first steps. A constant step count keeps that
# race from affecting the results.
WARMUP_STEPS = 8
# At height 0, a rover has only some of its floor contacts, and tips. From above, it penetrates the
# floor by a whole physics step's fall. Slightly below 0, it has every contact immediately.
SPAWN_HEIGHT_METERS = -0.002

gz = bindings.import_gazebo()


class SensorSubscriber:
    """Collects one step's frames and contacts, which Gazebo delivers on its own thread."""

    def __init__(self, rover_names: list[str]) -> None:
        self._rover_count = len(rover_names)
        self._frames: dict[int, Any] = {}
        self._rovers_in_contact: set[int] = set()
        self._frames_complete, self._queue_flushed = threading.Event(), threading.Event()
        self._end_time_ns = 0
        self._node = gz.transport.Node()
        for index, name in enumerate(rover_names):
            self._subscribe_raw(f"/{name}/image", gz.Image, partial(self._on_frame, index))
            self._subscribe_raw(f"/{name}/contact", gz.Contacts, partial(self._on_contact, index))
        self._subscribe_raw(FLUSH_REPLY_TOPIC, gz.Empty, lambda *_: self._queue_flushed.set())
        self._flush_publisher = self._node.advertise(FLUSH_REQUEST_TOPIC, gz.Empty)

    def begin_step(self, end_time_ns: int) -> None:
        """Discard the collected data, and accept only frames whose stamp is `end_time_ns`."""
        self._end_time_ns, self._frames, self._rovers_in_contact = end_time_ns, {}, set()
        self._frames_complete.clear()
        self._queue_flushed.clear()

    def wait_for_messages(self, timeout_seconds: float | None = None) -> bool:
        """Wait for the step's contacts and frames. Return False if the frames time out."""
        # Messages published from C++ share one queue, which those from Python bypass. So a plugin
        # publishes the reply, which arrives after every contact of the steps that have run.
        self._flush_publisher.publish(gz.Empty())
        return self._queue_flushed.wait() and self._frames_complete.wait(timeout_seconds)

    def get_images(self) -> np.ndarray:
        frames = [self._frames[index] for index in range(self._rover_count)]
        pixels = np.frombuffer(b"".join(frame.data for frame in frames), np.uint8)
        return pixels.reshape(self._rover_count, frames[0].height, frames[0].width, 3)

    def get_contact_mask(self) -> np.ndarray:
        return np.array([index in self._rovers_in_contact for index in range(self._rover_count)])

    def _subscribe_raw(self, topic: str, message_type: Any, callback: Callable[..., None]) -> None:
        options = gz.transport.SubscribeOptions()
        self._node.subscribe_raw(topic, callback, message_type.DESCRIPTOR.full_name, options)

    def _on_frame(self, rover_index: int, data: bytes, _: Any) -> None:
        frame = gz.Image.FromString(data)
        if frame.header.stamp.sec * 10**9 + frame.header.stamp.nsec == self._end_time_ns:
            self._frames[rover_index] = frame
            if len(self._frames) == self._rover_count:
                self._frames_complete.set()

    def _on_contact(self, rover_index: int, *_: Any) -> None:
        self._rovers_in_contact.add(rover_index)


class Server:
    """Advances the world by one control period at a time.

    `ecm` is Gazebo's entity-component manager, and a substep is one physics step.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._substep_count = round(config.period / config.physics_step)
        self._time_ns = self._substep = 0
        self._models: list[Any] = []
        self._pedestrians: list[Any] = []
        self._base_links: list[Any] = []
        self._wheel_joints: list[Any] = []
        self._velocities, self._commands = np.zeros((2, len(config.rover_names), 2))
        self._link_states = np.zeros((len(config.rover_names), 8))
        half_track = config.drive.wheel_separation / 2
        # Maps (linear, angular) velocity to the (left, right) wheels' angular velocities.
        self._inverse_kinematics = (
            np.array([[1, 1], [-half_track, half_track]]) / config.drive.wheel_radius
        )

        self._sensors = SensorSubscriber(config.rover_names)
        self._fixture = gz.sim.TestFixture(config.world_path)
        self._fixture.on_pre_update(self._apply_commands)
        self._fixture.on_post_update(self._read_link_states)
        self._fixture.finalize()
        self._wait_for_cameras()

    def step(self, request: StepRequest) -> StepResponse:
        self._run_physics(request)
        self._sensors.wait_for_messages()
        return StepResponse(
            times_ns=np.full(len(self._models), self._time_ns),
            images=self._sensors.get_images(),
            poses=self._link_states[:, :6],
            velocities=self._link_states[:, 6:],
            contacts=self._sensors.get_contact_mask(),
        )

    def _wait_for_cameras(self) -> None:
        """Run at least WARMUP_STEPS idle steps, and continue until every camera sends frames."""
        step_count, has_frames = 0, False
        while step_count < WARMUP_STEPS or not has_frames:
            self._run_physics(StepRequest.make_idle(len(self._config.rover_names)))
            # Slow rendering is indistinguishable from no rendering, so the timeout doubles.
            timeout_seconds = None if has_frames else 0.1 * 2 ** max(step_count - 2, 0)
            has_frames = self._sensors.wait_for_messages(timeout_seconds)
            step_count += 1

    def _run_physics(self, request: StepRequest) -> None:
        max_velocity, reset_mask = self._config.drive.max_velocity, request.reset_mask
        self._previous_commands = self._commands
        self._commands = request.commands.clip(-max_velocity, max_velocity)
        self._delay_substeps = (request.delays * ~reset_mask / self._config.physics_step).round()
        self._start_poses = {
            index: request.start_poses[index] for index in np.flatnonzero(reset_mask)
        }
        self._commands[reset_mask] = self._velocities[reset_mask] = 0
        self._pedestrian_poses = request.pedestrian_poses.reshape(-1, 3).tolist()
        self._substep = 0
        self._time_ns += round(self._config.period * 1e9)
        self._sensors.begin_step(self._time_ns)
        self._fixture.server().run(True, self._substep_count, False)
        if not self._models:
            sys.exit(f"The world {self._config.world_path} did not load.")

    def _find_models(self, ecm: Any) -> None:
        world = gz.sim.World(gz.sim.world_entity(ecm))
        for name in self._config.pedestrian_names:
            self._pedestrians.append(gz.sim.Model(world.model_by_name(ecm, name)))
        for name in self._config.rover_names:
            model = gz.sim.Model(world.model_by_name(ecm, name))
            base_link = gz.sim.Link(model.canonical_link(ecm))
            base_link.enable_velocity_checks(ecm, True)
            self._models.append(model)
            self._base_links.append(base_link)
            for joint_name in self._config.drive.joints:
                self._wheel_joints.append(gz.sim.Joint(model.joint_by_name(ecm, joint_name)))

    def _apply_commands(self, _: Any, ecm: Any) -> None:
        """Set the start poses and the acceleration-limited wheel velocities of one substep."""
        if not self._models:
            self._find_models(ecm)
        self._substep += 1
        if self._substep == 1:
            for model, (x, y, yaw) in zip(self._pedestrians, self._pedestrian_poses, strict=False):
                values = ABSENT_PEDESTRIAN_POSE if math.isnan(x) else (x, y, 0, 0, 0, yaw)
                model.set_world_pose_cmd(ecm, gz.math.Pose3d(*values))
        # Setting a pose keeps the body's momentum. Floor friction removes it while the pose is held
        # for a whole step with locked wheels.
        for rover_index, (x, y, yaw) in self._start_poses.items():
            pose = gz.math.Pose3d(x, y, SPAWN_HEIGHT_METERS, 0, 0, yaw)
            self._models[rover_index].set_world_pose_cmd(ecm, pose)
        max_change = self._config.drive.max_acceleration * self._config.physics_step
        delay_elapsed_mask = self._substep > self._delay_substeps[:, None]
        commands = np.where(delay_elapsed_mask, self._commands, self._previous_commands)
        self._velocities += (commands - self._velocities).clip(-max_change, max_change)
        wheel_velocities = (self._velocities @ self._inverse_kinematics).reshape(-1, 1).tolist()
        for joint, velocity in zip(self._wheel_joints, wheel_velocities, strict=True):
            joint.set_velocity(ecm, velocity)

    def _read_link_states(self, _: Any, ecm: Any) -> None:
        if self._substep == self._substep_count:
            states = np.array([_read_link_state(link, ecm) for link in self._base_links])
            # Gazebo can keep the last velocity of a link that has stopped.
            states[(states[:, :6] == self._link_states[:, :6]).all(axis=1), 6:] = 0
            self._link_states = states


def _read_link_state(link: Any, ecm: Any) -> tuple[float, ...]:
    """Return x, y, z, roll, pitch and yaw, and then the forward speed and the yaw rate."""
    pose, velocity = link.world_pose(ecm), link.world_linear_velocity(ecm)
    yaw = pose.yaw()
    forward_speed = velocity.x() * math.cos(yaw) + velocity.y() * math.sin(yaw)
    yaw_rate = link.world_angular_velocity(ecm).z()
    return pose.x(), pose.y(), pose.z(), pose.roll(), pose.pitch(), yaw, forward_speed, yaw_rate


def main() -> None:
    tune_allocator()
    connection = Connection(int(sys.argv[1]))
    # Gazebo waits for two seconds of discovery. This node starts them before the world is written.
    _discovery_node = gz.transport.Node()
    bind_udp_sockets_to_loopback()
    server = Server(connection.recv())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Gazebo's handler would not end this process.
    try:
        while True:
            connection.send(server.step(connection.recv()))
    except (EOFError, ConnectionError):
        os._exit(0)  # Gazebo's own teardown is slow, and can hang.


if __name__ == "__main__":
    main()
