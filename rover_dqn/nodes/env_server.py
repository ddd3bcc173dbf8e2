"""Serves a Gymnasium vector environment over ROS 2."""

import traceback
from threading import Event
from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray

from rover_dqn.errors import RoverError, SimulatorCrashError
from rover_dqn.nodes.env_protocol import (
    QOS,
    Call,
    EncodedMessage,
    decode_message,
    describe_space,
    encode_message,
    find_image_paths,
    get_image_topic,
)

SPIN_TIMEOUT_SECONDS = 0.1


class EnvServer:
    """Answers the requests of RemoteEnv on the topics under `name`.

    A client retries a request until the reply arrives, so each client's latest reply is cached,
    and each request is executed exactly once. Only the client that last reset `env` may step it.
    """

    def __init__(self, node: Node, env: VectorEnv, name: str = "env") -> None:
        self._node, self._env = node, env
        self._image_paths = find_image_paths(
            create_empty_array(env.single_observation_space, env.num_envs)
        )
        self._description = {
            "num_envs": env.num_envs,
            "observation_space": describe_space(env.single_observation_space),
            "action_space": describe_space(env.single_action_space),
            "image_paths": self._image_paths,
        }
        self._owner_id: str | None = None
        # For each client id: the sequence number of its latest request, and the reply.
        self._cached_replies: dict[str, tuple[int, EncodedMessage]] = {}
        self._reply_publisher = node.create_publisher(UInt8MultiArray, f"{name}/reply", QOS)
        self._image_publishers = [
            node.create_publisher(Image, get_image_topic(name, index), QOS)
            for index in range(len(self._image_paths))
        ]
        node.create_subscription(UInt8MultiArray, f"{name}/request", self._on_request, QOS)

    def serve(self, stop: Event) -> None:
        """Spin the node until `stop` is set."""
        executor = SingleThreadedExecutor(context=self._node.context)
        executor.add_node(self._node)
        while not stop.is_set():
            executor.spin_once(SPIN_TIMEOUT_SECONDS)
        executor.shutdown()

    def _on_request(self, message: UInt8MultiArray) -> None:
        request = decode_message(message)
        client_id, sequence_number = request["client_id"], request["sequence_number"]
        cache = self._cached_replies
        if client_id not in cache or sequence_number > cache[client_id][0]:
            cache[client_id] = sequence_number, self._build_reply(request)
        cached_sequence_number, (reply, tiled_images) = cache[client_id]
        if sequence_number == cached_sequence_number:
            for publisher, tiled_image in zip(self._image_publishers, tiled_images, strict=False):
                tiled_image.header.stamp = self._node.get_clock().now().to_msg()
                publisher.publish(tiled_image)
            self._reply_publisher.publish(reply)

    def _build_reply(self, request: dict[str, Any]) -> EncodedMessage:
        """Execute `request`, and encode its result or the error that it raised."""
        header = {"id": request["id"]}
        try:
            content, image_paths = self._execute_request(request)
            return encode_message(header | content, image_paths)
        except RoverError as error:
            has_crashed = isinstance(error, SimulatorCrashError)
            return encode_message(header | {"error": str(error), "has_crashed": has_crashed})
        except Exception:
            error_message = f"The environment failed:\n{traceback.format_exc()}"
            return encode_message(header | {"error": error_message})

    def _execute_request(self, request: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Return the content of the reply, and the paths of the images in it."""
        match request["call"]:
            case Call.STEP:
                if request["client_id"] != self._owner_id:
                    raise RoverError(
                        "The env node was restarted, or another trainer has reset it. "
                        "Give each trainer an env node in a namespace of its own."
                    )
                return {"result": self._env.step(request["actions"])}, self._image_paths
            case Call.RESET:
                self._owner_id = request["client_id"]
                result = self._env.reset(seed=request["seed"], options=request["options"])
                return {"result": result, "metadata": self._env.metadata}, self._image_paths
            case _:
                return {"result": self._description, "metadata": self._env.metadata}, []
