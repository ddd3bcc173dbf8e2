"""The client of EnvServer, with the interface of a Gymnasium vector environment."""

import secrets
import time
from collections.abc import Callable
from threading import Event
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray

from rover_dqn.errors import RoverError, ShutdownRequestedError, SimulatorCrashError
from rover_dqn.nodes.env_protocol import (
    QOS,
    Call,
    build_space,
    decode_message,
    encode_message,
    get_image_topic,
    read_header,
)

RETRY_INTERVAL_SECONDS = 0.5
SPIN_TIMEOUT_SECONDS = 0.05


class RemoteEnv(VectorEnv):
    """Forwards each call to the EnvServer under `name`, and waits up to `timeout` seconds.

    It spins `node` while it waits, so each instance needs its own node. Once `stop` is set, a call
    that would be retried raises ShutdownRequestedError.
    """

    def __init__(
        self, node: Node, name: str = "env", stop: Event | None = None, timeout: float = 300
    ) -> None:
        self._shutdown_event, self._timeout_seconds = stop or Event(), timeout
        self._client_id, self._sequence_number = secrets.token_hex(8), 0
        self._received_reply: UInt8MultiArray | None = None
        self._received_images: dict[str, Image] = {}
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._request_publisher = node.create_publisher(UInt8MultiArray, f"{name}/request", QOS)
        node.create_subscription(UInt8MultiArray, f"{name}/reply", self._on_reply, QOS)

        description = self._call_server(Call.DESCRIBE)
        self.num_envs = description["num_envs"]
        self.single_observation_space = build_space(*description["observation_space"])
        self.single_action_space = build_space(*description["action_space"])
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        for index, path in enumerate(description["image_paths"]):
            topic = get_image_topic(name, index)
            node.create_subscription(Image, topic, self._make_image_callback(path), QOS)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._call_server(Call.RESET, seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        return self._call_server(Call.STEP, actions=actions)

    def close_extras(self, **_: Any) -> None:
        self._executor.shutdown()

    @property
    def _request_id(self) -> str:
        return f"{self._client_id}_{self._sequence_number}"

    def _call_server(self, call: Call, **arguments: Any) -> Any:
        """Send a request, and return its result or raise the server's error."""
        self._sequence_number += 1
        header = {
            "id": self._request_id,
            "client_id": self._client_id,
            "sequence_number": self._sequence_number,
            "call": call,
        }
        request, _ = encode_message(header | arguments)
        message, images = self._send_until_answered(request)
        # `num_envs` is not set until the first reply, which has no images.
        reply = decode_message(message, images, self.num_envs if images else 0)
        if "error" in reply:
            raise (SimulatorCrashError if reply.get("has_crashed") else RoverError)(reply["error"])
        if "metadata" in reply:
            mode = AutoresetMode(reply["metadata"].get("autoreset_mode", AutoresetMode.NEXT_STEP))
            self.metadata = reply["metadata"] | {"autoreset_mode": mode}
        return reply["result"]

    def _send_until_answered(
        self, request: UInt8MultiArray
    ) -> tuple[UInt8MultiArray, dict[str, Image]]:
        """Publish `request` at intervals. Return the reply and its images when all have arrived."""
        self._received_reply, self._received_images = None, {}
        start_time = retry_time = time.monotonic()
        while (reply := self._get_complete_reply()) is None:
            now = time.monotonic()
            if now - start_time > self._timeout_seconds:
                raise RoverError(
                    f"No env node answered on {self._request_publisher.topic_name} for "
                    f"{self._timeout_seconds:g} s. Check that one is running in this namespace."
                )
            if now >= retry_time:
                # A shutdown cancels only retries, so that a run normally ends on a complete step.
                if retry_time > start_time and self._shutdown_event.is_set():
                    raise ShutdownRequestedError
                self._request_publisher.publish(request)
                retry_time = now + RETRY_INTERVAL_SECONDS
            self._executor.spin_once(SPIN_TIMEOUT_SECONDS)
        return reply, self._received_images

    def _get_complete_reply(self) -> UInt8MultiArray | None:
        """Return the reply to the current request, if it and all its images have arrived."""
        reply = self._received_reply
        if reply is None or len(self._received_images) < read_header(reply).image_count:
            return None
        return reply

    def _on_reply(self, message: UInt8MultiArray) -> None:
        if read_header(message).request_id == self._request_id:
            self._received_reply = message

    def _make_image_callback(self, path: str) -> Callable[[Image], None]:
        def on_image(message: Image) -> None:
            if message.header.frame_id == self._request_id:
                self._received_images[path] = message

        return on_image
