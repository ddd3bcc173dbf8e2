"""Videos of recorded episodes: the camera frame and, if there is one, the trajectory beside it."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path

import cv2
import numpy as np

from rover_dqn.evaluation.metrics import Episode
from rover_dqn.evaluation.recorder import EpisodeRecorder
from rover_dqn.evaluation.recording import (
    EpisodeRecording,
    draw_floor_plan,
    draw_trajectory,
    get_camera_frames,
    has_trajectory,
)
from rover_dqn.utils.video_file import write_video_frames

HEIGHT_PIXELS = 360
# Successful episodes are filmed only to reach the minimum.
MIN_EPISODE_COUNT, MAX_EPISODE_COUNT = 3, 10
FAILURE_HOLD_SECONDS = 1  # For which the last frame of a failed episode is repeated.


def create_recorder(has_outcomes: bool) -> EpisodeRecorder:
    capacity = MAX_EPISODE_COUNT if has_outcomes else MIN_EPISODE_COUNT
    return EpisodeRecorder(capacity, failures_first=has_outcomes)


def write_video(
    path: Path, recordings: Iterable[tuple[Episode, EpisodeRecording]], fps: float
) -> None:
    """Write the first and the failed `recordings` consecutively, with a frame for each step."""
    frames = chain.from_iterable(
        _iterate_frames(episode, recording, fps)
        for index, (episode, recording) in enumerate(recordings)
        if index < MIN_EPISODE_COUNT or episode.is_failure
    )
    write_video_frames(path, frames, fps)


def _iterate_frames(
    episode: Episode, recording: EpisodeRecording, fps: float
) -> Iterator[np.ndarray]:
    """Yield RGB images with `HEIGHT_PIXELS` rows and the even width that codecs require."""
    floor_plan = draw_floor_plan(recording, HEIGHT_PIXELS)
    for step_index in range(len(recording["reward"])):
        camera_frames = get_camera_frames(recording, np.array([step_index]))
        assert camera_frames is not None
        _, height, width, _ = camera_frames.shape
        image = np.broadcast_to(camera_frames[0], (height, width, 3))
        size = (2 * round(HEIGHT_PIXELS * width / height / 2), HEIGHT_PIXELS)
        frame = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)
        if episode.outcome:
            _draw_caption(
                frame, f"Episode {episode.number}: {episode.outcome}, {step_index / fps:.1f} s"
            )
        if has_trajectory(recording):
            trajectory = draw_trajectory(recording, HEIGHT_PIXELS, step_index + 1, floor_plan)
            frame = np.hstack([frame, trajectory])
        yield frame
    yield from repeat(frame, round(FAILURE_HOLD_SECONDS * fps) if episode.is_failure else 0)


def _draw_caption(frame: np.ndarray, text: str) -> None:
    frame[:28] //= 3
    cv2.putText(frame, text, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
