"""`rover-dqn scan --bag`: a video of a recorded camera with its scans."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np

from rover_dqn.errors import InvalidFrameError, RoverError
from rover_dqn.perception.scan_drawing import draw_top_view
from rover_dqn.runtime.bag_reader import BagReader
from rover_dqn.runtime.camera_messages import convert_image, is_rectified_topic
from rover_dqn.runtime.geometry import GeometryResolver
from rover_dqn.runtime.options import BagScanOptions
from rover_dqn.runtime.pipeline import CameraFrame
from rover_dqn.runtime.scan_pipeline import ScannedFrame, ScanPipeline
from rover_dqn.utils.cpu_cores import CORE_COUNT
from rover_dqn.utils.video_file import write_video_frames

HEIGHT_PIXELS = 480
FPS_RANGE = (1, 60)
# If this many frames fail before any is scanned, the cause is in the options or the calibration.
MAX_INITIAL_FAILURE_COUNT = 10
PROGRESS_INTERVAL_SECONDS = 10

logger = logging.getLogger(__name__)


def write_bag_video(options: BagScanOptions) -> None:
    """Write each frame of `options.bag` with its scan to `options.video`, and log any faults."""
    assert options.bag and options.video
    faults: Counter[str] = Counter()
    with closing(BagReader(options.bag)) as bag:
        topic = bag.select_image_topic(options.image_topic, options.image_transport)
        frame_count = bag.get_message_count(topic)
        logger.info("Scanning %d frames of %s", frame_count, topic)
        fps = float(np.clip(frame_count / max(bag.get_duration_seconds(), 1e-3), *FPS_RANGE))
        pipeline = ScanPipeline(options.estimator, options.horizontal_fov)
        _ = pipeline.estimator  # Load it before the threads share it.
        checked_frames = _check_frames(bag, topic, options, pipeline, faults)
        write_video_frames(options.video, _scan_and_draw_frames(checked_frames, pipeline), fps)
    for fault, count in faults.most_common():
        logger.warning("%d frames have no ranges: %s", count, fault)
    logger.info("Wrote %s", options.video)


def compose_image(scanned_frame: ScannedFrame, width: int) -> np.ndarray:
    """Return the annotated frame, resized to `width`, beside the scan from above."""
    image = cv2.resize(
        scanned_frame.draw_image(), (width, HEIGHT_PIXELS), interpolation=cv2.INTER_AREA
    )
    footprint = scanned_frame.view.robot.footprint
    return np.hstack([image, draw_top_view(scanned_frame.scan, footprint, HEIGHT_PIXELS)])


def _scan_and_draw_frames(
    checked_frames: Iterator[ScannedFrame], pipeline: ScanPipeline
) -> Iterator[np.ndarray]:
    """Yield the video's images in order. Each core computes one at a time."""

    def scan_and_draw(checked_frame: ScannedFrame, width: int) -> np.ndarray:
        return compose_image(pipeline.add_scan(checked_frame), width)

    width = 0  # The first frame sets it. Codecs require an even one.
    pending_images: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(CORE_COUNT) as executor:
        for checked_frame in checked_frames:
            camera = checked_frame.view.camera
            width = width or 2 * round(HEIGHT_PIXELS * camera.width / camera.height / 2)
            pending_images.append(executor.submit(scan_and_draw, checked_frame, width))
            if len(pending_images) > CORE_COUNT:
                yield pending_images.popleft().result()
        yield from (image.result() for image in pending_images)


def _check_frames(
    bag: BagReader,
    topic: str,
    options: BagScanOptions,
    pipeline: ScanPipeline,
    faults: Counter[str],
) -> Iterator[ScannedFrame]:
    """Yield each frame that has a scan, and count in `faults` those that have no ranges."""
    resolver = GeometryResolver(options, logger.warning)
    resolver.set_description(bag.read_description(topic))
    if not options.horizontal_fov:
        pipeline.set_calibration(bag.read_calibration(options.camera_info_topic, topic))
    has_scan, last_error = False, f"{topic} has no frames"
    for frame, velocity in _iterate_frames(bag, topic, options.image_geometry):
        try:
            if geometry := resolver.get_geometry(frame.frame_id):
                pipeline.monitor_mounting(frame, geometry, velocity)
            checked_frame = pipeline.check_frame(frame, geometry, velocity)
        except InvalidFrameError as error:
            faults[last_error := str(error)] += 1
            if not has_scan and faults.total() >= MAX_INITIAL_FAILURE_COUNT:
                break
        else:
            has_scan = True
            faults.update(filter(None, [checked_frame.fault]))
            yield checked_frame
    if not has_scan:
        raise RoverError(f"Cannot scan {options.bag}: {last_error}.")


def _iterate_frames(
    bag: BagReader, image_topic: str, image_geometry: str
) -> Iterator[tuple[CameraFrame, tuple[float, float]]]:
    """Yield each frame, and the odometry's latest m/s and rad/s."""
    is_rectified = is_rectified_topic(image_topic, image_geometry)
    topics = filter(None, [image_topic, bag.find_odometry_topic(image_topic)])
    velocity, frame_count, log_time = (0.0, 0.0), 0, time.monotonic()
    for topic, message in bag.iterate_messages(*topics):
        if topic != image_topic:
            velocity = message.twist.twist.linear.x, message.twist.twist.angular.z
            continue
        yield convert_image(message, is_rectified), velocity
        frame_count += 1
        if time.monotonic() - log_time > PROGRESS_INTERVAL_SECONDS:
            log_time = time.monotonic()
            logger.info("%3.0f%%", 100 * frame_count / bag.get_message_count(image_topic))
