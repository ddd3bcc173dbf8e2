"""The scan node: publishes a camera's frames as laser scans, and never a command."""

import os
import sys
import time
from collections.abc import Sequence
from threading import Event
from typing import Any

# Read when OpenCV is imported. It bounds the time for which decoding a frame blocks the node.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(2**24))

import cv2
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from rover_dqn.errors import InvalidFrameError
from rover_dqn.nodes.camera_subscriber import CAMERA_TOPICS, CameraSubscriber
from rover_dqn.nodes.diagnostics import (
    DIAGNOSTIC_INTERVAL_SECONDS,
    DIAGNOSTICS_TOPIC,
    DiagnosticsPublisher,
)
from rover_dqn.nodes.entry_point import declare_fixed_options, run_node
from rover_dqn.nodes.geometry_source import DESCRIPTION_TOPIC, GeometrySource
from rover_dqn.nodes.node_clock import NodeClock
from rover_dqn.nodes.scan_publisher import SCAN_TOPICS, ScanPublisher
from rover_dqn.nodes.tf_source import TF_TOPICS, create_tf_source
from rover_dqn.nodes.velocity_subscriber import VELOCITY_TOPICS, VelocitySubscriber
from rover_dqn.runtime.options import SCAN_DESCRIPTION, ScanOptions
from rover_dqn.runtime.pipeline import CameraFrame
from rover_dqn.runtime.scan_pipeline import ScanPipeline

TOPICS = (
    *(*CAMERA_TOPICS, *SCAN_TOPICS, *VELOCITY_TOPICS, *TF_TOPICS),
    *(DESCRIPTION_TOPIC, DIAGNOSTICS_TOPIC),
)
FRAME_TIMEOUT_SECONDS = 2.0


class ScanNode:
    """Connects a `ScanPipeline` to the topics of `node`."""

    def __init__(self, node: Node, options: ScanOptions) -> None:
        self._options, self._clock = options, NodeClock(node)
        self._pipeline = pipeline = ScanPipeline(options.estimator, options.horizontal_fov)
        _ = pipeline.estimator  # Reject an invalid file at the start.
        self._fault, self._frame_time = "", -FRAME_TIMEOUT_SECONDS
        self._frame_count = self._scan_count = 0
        self._geometry_source = GeometrySource(node, options, create_tf_source(node))
        self._velocity = VelocitySubscriber(node)
        self._publisher, self._diagnostics = ScanPublisher(node), DiagnosticsPublisher(node)
        self._camera = CameraSubscriber(node, options, self._on_frame, pipeline.set_calibration)
        clock = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(DIAGNOSTIC_INTERVAL_SECONDS, self._publish_diagnostics, clock=clock)

    def _on_frame(self, frame: CameraFrame) -> None:
        self._frame_count += 1
        self._velocity.poll_odometry()
        try:
            geometry = self._geometry_source.get_geometry(frame.frame_id)
            velocity = self._velocity.get_velocity()
            scanned_frame = self._pipeline.scan_frame(frame, geometry, velocity)
        except InvalidFrameError as error:
            self._fault = f"no scan: {error}"
        else:
            self._publisher.publish_scan(scanned_frame, self._camera.latest_header)
            self._scan_count += 1
            self._fault = scanned_frame.fault and f"every range is unknown: {scanned_frame.fault}"
            assert geometry
            # After publishing, so that the optical flow does not delay the scan.
            self._pipeline.monitor_mounting(frame, geometry, velocity)
        self._frame_time = time.monotonic()

    def _publish_diagnostics(self) -> None:
        self._camera.match_publisher()
        self._velocity.match_command_publisher()
        if self._clock.read_clock().steady_time - self._frame_time > FRAME_TIMEOUT_SECONDS:
            level, text = DiagnosticStatus.WARN, f"waiting for frames on {self._camera.topic}"
        elif self._fault:
            level, text = DiagnosticStatus.ERROR, self._fault
        else:
            level, text = DiagnosticStatus.OK, "scanning"
        values = {
            "frames": self._frame_count,
            "scans": self._scan_count,
            "camera": self._camera.topic,
            "estimator": self._options.estimator,
        }
        self._diagnostics.publish_status(level, text, values)


def publish_scans(node: Node, parameters: dict[str, Any], shutdown_event: Event) -> None:
    cv2.setNumThreads(1)
    ScanNode(node, declare_fixed_options(node, ScanOptions, parameters))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not shutdown_event.is_set():
        executor.spin_once(0.1)


def main(arguments: Sequence[str] | None = None) -> int:
    return run_node("scan", publish_scans, SCAN_DESCRIPTION, ScanOptions, TOPICS, arguments)


if __name__ == "__main__":
    sys.exit(main())
