import cv2
import numpy as np
import pytest

from rover_dqn.errors import InvalidFrameError
from rover_dqn.perception.decoding import decode_compressed_image, decode_raw_image

BAYER_PATTERNS = ["rggb", "bggr", "gbrg", "grbg"]
COLORS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [120, 120, 120]]], np.uint8)


def render_quadrants(width, height):
    return COLORS.repeat(height // 2, 0).repeat(width // 2, 1)


def assert_quadrant_colors(rgb, expected=COLORS, tolerance=2):
    """Compare each quadrant's center, since demosaicing and JPEG blend the borders."""
    height, width, _ = rgb.shape
    centers = rgb[height // 4 :: height // 2, width // 4 :: width // 2]
    np.testing.assert_allclose(centers, expected, atol=tolerance)


def encode_rows(rgb, encoding):
    """Return rows of bytes, by each encoding's definition and not by OpenCV. YUV is BT.601."""
    height, width, _ = rgb.shape
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
    y, u, v = np.moveaxis((rgb / 255 @ matrix.T + (16, 128, 128)).round().astype(np.uint8), 2, 0)
    if encoding in ("nv12", "nv21"):
        chroma = np.dstack([u, v] if encoding == "nv12" else [v, u])[::2, ::2]
        return np.vstack([y, chroma.reshape(height // 2, -1)])
    if encoding.startswith("bayer"):
        tile = np.reshape(["rgb".index(color) for color in encoding[6:10]], (2, 2, 1))
        return np.take_along_axis(rgb, np.tile(tile, (height // 2, width // 2, 1)), 2)[..., 0]
    uyvy = np.dstack([u[:, ::2], y[:, ::2], v[:, ::2], y[:, 1::2]])
    packed = {
        "rgb8": rgb,
        "rgba8": np.dstack([rgb, y]),
        **dict.fromkeys(("bgr8", "8UC3"), rgb[..., ::-1]),
        **dict.fromkeys(("bgra8", "8UC4"), np.dstack([rgb[..., ::-1], y])),
        **dict.fromkeys(("mono8", "8UC1"), rgb[..., 0]),
        **dict.fromkeys(("yuv422", "uyvy"), uyvy),
        **dict.fromkeys(("yuv422_yuy2", "yuyv"), uyvy[..., [1, 0, 3, 2]]),
    }
    return packed[encoding].reshape(height, -1)


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("size", [(32, 24), (640, 480)])
@pytest.mark.parametrize(
    "encoding",
    [
        *("rgb8", "bgr8", "rgba8", "bgra8", "mono8", "8UC1", "8UC3", "8UC4"),
        *("yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"),
        *(f"bayer_{pattern}8" for pattern in BAYER_PATTERNS),
    ],
)
def test_raw_encoding_decodes_to_rgb(encoding, size, padding):
    rows = np.pad(encode_rows(render_quadrants(*size), encoding), ((0, 0), (0, padding)))
    rgb = decode_raw_image(memoryview(rows.tobytes()), encoding, *size, rows.shape[1])
    assert rgb.shape == (size[1], size[0], 3)
    assert_quadrant_colors(rgb, COLORS[..., [0] * 3] if encoding in ("mono8", "8UC1") else COLORS)


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("pixel_format", ["rgb", "bgra", "bayer_grbg"])
def test_16_bit_encoding_keeps_the_most_significant_byte(pixel_format, dtype):
    rows = encode_rows(render_quadrants(32, 24), f"{pixel_format}8").astype(int)
    data = (rows * 256 + 99).astype(dtype).tobytes()
    step, is_bigendian = 2 * rows.shape[1], dtype == ">u2"
    assert_quadrant_colors(decode_raw_image(data, f"{pixel_format}16", 32, 24, step, is_bigendian))


def test_nv21_step_may_include_the_chroma_plane():
    data = encode_rows(render_quadrants(64, 48), "nv21").tobytes()
    assert_quadrant_colors(decode_raw_image(data, "nv21", 64, 48, 96))


@pytest.mark.parametrize(
    ("length", "encoding", "width", "height", "step"),
    [
        (47, "rgb8", 4, 4, 12),
        (32, "rgb8", 4, 4, 8),
        (0, "rgb8", 0, 0, 0),
        (32, "16UC1", 4, 4, 8),
        (12, "nv21", 3, 3, 3),
    ],
)
def test_inconsistent_raw_frame_is_rejected(length, encoding, width, height, step):
    with pytest.raises(InvalidFrameError):
        decode_raw_image(memoryview(bytes(length)), encoding, width, height, step)


@pytest.mark.parametrize(
    ("image_format", "encoding"),
    [
        ("", "bgr8"),
        ("jpeg", "bgr8"),
        ("rgb8; jpeg compressed bgr8", "bgr8"),
        ("rgb8; jpeg compressed rgb8", "rgb8"),
        ("bgr8; png compressed rgb8", "rgb8"),
        ("bayer_gbrg8; png compressed ", "bayer_gbrg8"),
    ],
)
def test_compressed_format_gives_the_channel_order(image_format, encoding):
    pixels = encode_rows(render_quadrants(64, 48), encoding).reshape(48, 64, -1)
    data = cv2.imencode(".png" if "png" in image_format else ".jpg", pixels)[1].tobytes()
    assert_quadrant_colors(decode_compressed_image(data, image_format), tolerance=8)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_truncated_compressed_frame_is_rejected(suffix):
    data = cv2.imencode(suffix, render_quadrants(640, 480))[1].tobytes()
    for length in (0, 10, len(data) // 2, len(data) - 100):
        with pytest.raises(InvalidFrameError, match="not a complete"):
            decode_compressed_image(data[:length], "")
