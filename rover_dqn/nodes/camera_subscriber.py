"""Subscriptions that match the camera: raw or compressed, reliable or best effort."""

from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rover_dqn.nodes.polled_subscription import PolledSubscription
from rover_dqn.perception.calibration import CameraCalibration
from rover_dqn.runtime.camera_messages import convert_camera_info, convert_image, is_rectified_topic
from rover_dqn.runtime.options import CameraOptions
from rover_dqn.runtime.pipeline import CameraFrame

IMAGE_TOPIC, CAMERA_INFO_TOPIC = "camera/image_raw", "camera/camera_info"
CAMERA_TOPICS = IMAGE_TOPIC, f"{IMAGE_TOPIC}/compressed", CAMERA_INFO_TOPIC


class CameraSubscriber:
    def __init__(
        self,
        node: Node,
        options: CameraOptions,
        on_frame: Callable[[CameraFrame], None],
        on_calibration: Callable[[CameraCalibration], None],
    ) -> None:
        self._node, self._on_frame, self._geometry = node, on_frame, options.image_geometry
        raw_topic = node.resolve_topic_name(IMAGE_TOPIC)
        transports = {
            "raw": (Image, raw_topic),
            "compressed": (CompressedImage, node.resolve_topic_name(f"{raw_topic}/compressed")),
        }
        self._candidate_topics = [
            candidate
            for transport, candidate in transports.items()
            if options.image_transport in ("auto", transport)
        ]
        self._subscription: Subscription | None = None
        self._create_image_subscription(*self._candidate_topics[0], ReliabilityPolicy.BEST_EFFORT)
        self._info_subscription = PolledSubscription(
            node.create_subscription(
                CameraInfo,
                CAMERA_INFO_TOPIC,
                lambda message: on_calibration(convert_camera_info(message)),
                qos_profile_sensor_data,
            )
        )

    def match_publisher(self) -> None:
        """Adopt the camera's topic and reliability. Best effort loses many large frames."""
        for message_type, topic in self._candidate_topics:
            if publishers := self._node.get_publishers_info_by_topic(topic):
                policies = {publisher.qos_profile.reliability for publisher in publishers}
                is_reliable = policies == {ReliabilityPolicy.RELIABLE}
                reliability = (
                    ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
                )
                if (topic, reliability) != (self.topic, self._reliability):
                    self._create_image_subscription(message_type, topic, reliability)
                return

    def _create_image_subscription(
        self, message_type: type, topic: str, reliability: ReliabilityPolicy
    ) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self.topic, self._reliability = topic, reliability
        self._is_rectified = is_rectified_topic(topic, self._geometry)
        self._subscription = self._node.create_subscription(
            message_type, topic, self._on_image, QoSProfile(depth=1, reliability=reliability)
        )

    def _on_image(self, image: Image | CompressedImage) -> None:
        self._info_subscription.take_messages()
        self.latest_header = image.header
        self._on_frame(convert_image(image, self._is_rectified))
