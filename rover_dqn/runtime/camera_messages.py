"""Camera messages as plain values. They may come from rclpy, or from a ROS 1 or ROS 2 bag."""

import re
from functools import cache, partial
from typing import Any

import numpy as np

from rover_dqn.perception.calibration import CameraCalibration
from rover_dqn.perception.decoding import decode_compressed_image, decode_raw_image
from rover_dqn.runtime.pipeline import CameraFrame

# As in image_proc's image_rect and image_rect_color, and RealSense's image_rect_raw.
_RECTIFIED_TOPIC = re.compile(r"[/_](rect|rectified|undistorted)($|[/_])")


def is_rectified_topic(topic: str, image_geometry: str) -> bool:
    if image_geometry == "auto":
        return bool(_RECTIFIED_TOPIC.search(topic))
    return image_geometry == "rectified"


def convert_image(image: Any, is_rectified: bool) -> CameraFrame:
    """Return the frame of an `Image` or a `CompressedImage`. It is decoded at most once."""
    stamp = image.header.stamp.sec + image.header.stamp.nanosec / 1e9
    decode = cache(partial(_decode_image, image))
    return CameraFrame(stamp, decode, is_rectified, image.header.frame_id)


def convert_camera_info(message: Any) -> CameraCalibration:
    # In ROS 1, the matrices have uppercase names.
    names = "kpd" if hasattr(message, "k") else "KPD"
    k, p, d = (tuple(getattr(message, name).tolist()) for name in names)
    roi = message.roi
    return CameraCalibration(
        width=message.width,
        height=message.height,
        k=k,
        p=p,
        d=d,
        distortion_model=message.distortion_model,
        binning=(message.binning_x, message.binning_y),
        roi=(roi.x_offset, roi.y_offset, roi.width, roi.height),
        do_rectify=roi.do_rectify,
    )


def _decode_image(image: Any) -> np.ndarray:
    data = memoryview(image.data)
    if hasattr(image, "format"):
        return decode_compressed_image(data, image.format)
    return decode_raw_image(
        data, image.encoding, image.width, image.height, image.step, bool(image.is_bigendian)
    )
