"""Video files, written by OpenCV."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from rover_dqn.utils.atomic_write import write_atomically

CODECS = {".mp4": "mp4v", ".webm": "VP80"}


def write_video_frames(path: Path, frames: Iterator[np.ndarray], fps: float) -> None:
    """Write one or more RGB `frames`, all of the same even width and height."""
    first_frame = next(frames)
    codec = CODECS[path.suffix.lower()]
    fourcc = cv2.VideoWriter.fourcc(*codec)
    with write_atomically(path) as temporary_path:
        writer = cv2.VideoWriter(str(temporary_path), fourcc, fps, first_frame.shape[1::-1])
        if not writer.isOpened():
            raise OSError(f"OpenCV cannot open it with the codec {codec}")
        for frame in chain([first_frame], frames):
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        writer.release()
