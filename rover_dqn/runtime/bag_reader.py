"""The camera's messages in a ROS 1 or ROS 2 bag. Reading them needs no ROS."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path, PosixPath
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from rover_dqn.errors import RoverError, SettingsError
from rover_dqn.perception.calibration import CameraCalibration
from rover_dqn.runtime.camera_messages import convert_camera_info

IMAGE_TYPES = {"raw": "sensor_msgs/msg/Image", "compressed": "sensor_msgs/msg/CompressedImage"}
_NON_CAMERA_TOPIC = re.compile(r"depth|disparity|scan_image", re.IGNORECASE)


class _DirectoryPath(PosixPath):
    """A path without a suffix. AnyReader would take a directory named *.bag for a ROS 1 file."""

    @property
    def suffix(self) -> str:
        return "" if self.is_dir() else super().suffix


class BagReader:
    """Reads the rosbag2 directory, or the .mcap, .db3 or .bag file, at `path`. Call `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.name == "metadata.yaml":
            path = path.parent
        if path.is_dir():
            path = _DirectoryPath(path)
        # Before Iron, a bag did not store its message definitions.
        store = get_typestore(Stores.ROS2_HUMBLE)
        with self._translate_errors():
            self._reader = AnyReader([path], default_typestore=store)
            self._reader.open()
            self._topics = {
                name: topic for name, topic in self._reader.topics.items() if topic.msgcount
            }

    def close(self) -> None:
        self._reader.close()

    def select_image_topic(self, name: str | None, transport: str) -> str:
        """Return the topic `name`, or else the only camera's. `transport` is image_transport."""
        types = [IMAGE_TYPES[key] for key in IMAGE_TYPES if transport in ("auto", key)]
        topics = self._list_topics(*types)
        if not topics:
            raise SettingsError(
                f"{self._path} has no {' or '.join(types)} messages. Its topics are: "
                f"{', '.join(self._topics) or 'none'}. Record the camera's image and camera_info."
            )
        candidates = [
            topic
            for topic in topics
            if not _NON_CAMERA_TOPIC.search(topic)
            and not (topic.endswith("/compressed") and topic.rpartition("/")[0] in topics)
        ]
        return self._select_topic("--image-topic", name, topics, candidates or topics)

    def read_calibration(self, name: str | None, image_topic: str) -> CameraCalibration:
        """Return the first message of the topic `name`, or else of that nearest `image_topic`."""
        topics = self._list_topics("sensor_msgs/msg/CameraInfo")
        if not topics:
            raise SettingsError(
                f"{self._path} has no camera_info. Give --horizontal-fov, the width of the "
                "camera's view in radians."
            )
        nearest = _list_nearest_topics(topics, image_topic)
        topic = self._select_topic("--camera-info-topic", name, topics, nearest)
        return convert_camera_info(next(self.iterate_messages(topic))[1])

    def read_description(self, image_topic: str) -> str:
        """Return the robot_description that is nearest to `image_topic`, or an empty string."""
        topic = self._find_robot_topic("std_msgs/msg/String", "robot_description", image_topic)
        return next(self.iterate_messages(topic))[1].data if topic else ""

    def find_odometry_topic(self, image_topic: str) -> str | None:
        return self._find_robot_topic("nav_msgs/msg/Odometry", "odom", image_topic)

    def get_message_count(self, topic: str) -> int:
        return self._topics[topic].msgcount

    def get_duration_seconds(self) -> float:
        return self._reader.duration / 1e9

    def iterate_messages(self, *topics: str) -> Iterator[tuple[str, Any]]:
        """Yield the topic and the content of each message of `topics`, in the recorded order."""
        connections = [entry for name in topics for entry in self._topics[name].connections]
        with self._translate_errors():
            for connection, _, data in self._reader.messages(connections):
                yield connection.topic, self._reader.deserialize(data, connection.msgtype)

    def _list_topics(self, *types: str) -> list[str]:
        return [name for name, topic in self._topics.items() if topic.msgtype in types]

    def _find_robot_topic(self, message_type: str, name: str, image_topic: str) -> str | None:
        """Return the topic that ends in `name`, unless several are as near to `image_topic`."""
        topics = [topic for topic in self._list_topics(message_type) if topic.endswith(name)]
        nearest = _list_nearest_topics(topics, image_topic)
        return nearest[0] if len(nearest) == 1 else None

    def _select_topic(
        self, flag: str, name: str | None, topics: list[str], candidates: list[str]
    ) -> str:
        if name:
            candidates = [topic for topic in topics if topic.strip("/") == name.strip("/")]
            if not candidates:
                raise SettingsError(
                    f"{self._path} has no such topic as {flag} {name}. Give one of: "
                    f"{', '.join(topics)}"
                )
        if len(candidates) > 1:
            raise SettingsError(
                f"{self._path} has several topics for {flag}. Give one of: {', '.join(candidates)}"
            )
        return candidates[0]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Those of SQLite and the decompressors have no common base.
            raise RoverError(
                f"Cannot read the bag {self._path}: {str(error).rstrip('.')}. Give a rosbag2 "
                "directory, or an .mcap, .db3 or .bag file; reindex an interrupted recording."
            ) from None


def _list_nearest_topics(topics: list[str], reference: str) -> list[str]:
    """Return those of `topics` that share the most leading namespaces with `reference`."""
    depths = [
        sum(takewhile(bool, map(str.__eq__, topic.split("/"), reference.split("/"))))
        for topic in topics
    ]
    return [topic for topic, depth in zip(topics, depths, strict=True) if depth == max(depths)]
