"""The topics camera/scan and camera/scan_image, of the scan node and the deploy node."""

from array import array

from builtin_interfaces.msg import Time
from rclpy.node import Node
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Header

from rover_dqn.nodes.conversions import build_image_message
from rover_dqn.runtime.scan_pipeline import ScannedFrame

SCAN_TOPICS = SCAN_TOPIC, SCAN_IMAGE_TOPIC = "camera/scan", "camera/scan_image"


class ScanPublisher:
    def __init__(self, node: Node) -> None:
        # Reliable publishers match both reliable and best-effort subscribers.
        self._scan_publisher = node.create_publisher(LaserScan, SCAN_TOPIC, 5)
        self._image_publisher = node.create_publisher(Image, SCAN_IMAGE_TOPIC, 1)

    @property
    def has_subscribers(self) -> bool:
        publishers = self._scan_publisher, self._image_publisher
        return any(publisher.get_subscription_count() for publisher in publishers)

    def publish_scan(self, scanned_frame: ScannedFrame, image_header: Header) -> None:
        self._scan_publisher.publish(_build_scan_message(scanned_frame, image_header.stamp))
        if self._image_publisher.get_subscription_count():
            message = build_image_message(scanned_frame.draw_image())
            message.header = image_header
            self._image_publisher.publish(message)


def _build_scan_message(scanned_frame: ScannedFrame, stamp: Time) -> LaserScan:
    angles, ranges, max_range = scanned_frame.compute_base_scan()
    return LaserScan(
        header=Header(stamp=stamp, frame_id=scanned_frame.view.robot.base_frame),
        angle_min=float(angles[0]),
        angle_max=float(angles[-1]),
        angle_increment=float(angles[1] - angles[0]),
        range_max=max_range,
        ranges=array("f", ranges),
    )
