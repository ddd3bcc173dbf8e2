"""Decoding the contents of `Image` and `CompressedImage` messages to RGB arrays."""

from typing import NamedTuple

import cv2
import numpy as np

from rover_dqn.errors import InvalidFrameError


class _Encoding(NamedTuple):
    channel_count: int
    conversion: int | None  # To RGB.
    bytes_per_channel: int = 1


# OpenCV names a Bayer pattern by its second row and column, and ROS by its first.
_BAYER_CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
_PIXEL_FORMATS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, conversion) for name, conversion in _BAYER_CONVERSIONS.items()},
}
_SEMIPLANAR_ENCODINGS = {
    "nv12": _Encoding(1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": _Encoding(1, cv2.COLOR_YUV2RGB_NV21),
}
_ENCODINGS = {
    **{
        f"{name}{bit_depth}": _Encoding(*pixel_format, bit_depth // 8)
        for name, pixel_format in _PIXEL_FORMATS.items()
        for bit_depth in (8, 16)
    },
    # These name no channel order. They come from OpenCV matrices, which are BGR.
    "8UC1": _Encoding(*_PIXEL_FORMATS["mono"]),
    "8UC3": _Encoding(*_PIXEL_FORMATS["bgr"]),
    "8UC4": _Encoding(*_PIXEL_FORMATS["bgra"]),
    **dict.fromkeys(("uyvy", "yuv422"), _Encoding(2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), _Encoding(2, cv2.COLOR_YUV2RGB_YUY2)),
    **_SEMIPLANAR_ENCODINGS,
}


def decode_raw_image(
    data: memoryview, encoding: str, width: int, height: int, step: int, is_bigendian: bool = False
) -> np.ndarray:
    """Return the RGB bytes, of shape (height, width, 3), for the fields of an `Image`."""
    if encoding not in _ENCODINGS:
        raise InvalidFrameError(f"encoding '{encoding}' is not one of {', '.join(_ENCODINGS)}")
    channel_count, conversion, bytes_per_channel = _ENCODINGS[encoding]
    row_count, pixel_size = height, channel_count * bytes_per_channel
    if encoding in _SEMIPLANAR_ENCODINGS:
        row_count = height * 3 // 2
        if len(data) == height * step:  # The driver counted the chroma plane in `step`.
            step = step * 2 // 3
    if not width * height or step < width * pixel_size or len(data) != row_count * step:
        raise InvalidFrameError(
            f"{len(data)} bytes with step={step} are not a {width}x{height} {encoding} frame"
        )
    most_significant_bytes = np.ndarray(
        (row_count, width, channel_count),
        np.uint8,
        data,
        offset=0 if is_bigendian else bytes_per_channel - 1,
        strides=(step, pixel_size, bytes_per_channel),
    )
    return _convert_to_rgb(most_significant_bytes, conversion, encoding)


def decode_compressed_image(data: memoryview, image_format: str) -> np.ndarray:
    """Return the RGB bytes, of shape (height, width, 3), for the fields of a `CompressedImage`.

    `image_format` has the form "ORIGINAL_ENCODING; CODEC compressed COMPRESSED_ENCODING".
    """
    original_encoding, _, compression = image_format.partition(";")
    if "compressedDepth" in compression:
        raise InvalidFrameError(f"format '{image_format}' is depth; use the color camera's topic")
    if conversion := _BAYER_CONVERSIONS.get(original_encoding.rstrip("0123456789")):
        flags = cv2.IMREAD_GRAYSCALE
    else:
        flags = cv2.IMREAD_COLOR
        conversion = None if "compressed rgb" in compression else cv2.COLOR_BGR2RGB
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InvalidFrameError(
            "the compressed frame is not a complete JPEG or PNG of up to 16 megapixels"
        )
    return _convert_to_rgb(pixels, conversion, original_encoding)


def _convert_to_rgb(pixels: np.ndarray, conversion: int | None, encoding: str) -> np.ndarray:
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error:
        raise InvalidFrameError(
            f"{pixels.shape[0]} rows of {pixels.shape[1]} pixels are not valid for {encoding}"
        ) from None
