"""Recording of a rollout's episodes, in memory that does not grow with their count."""

from collections import defaultdict, deque
from collections.abc import Iterator

import cv2
import numpy as np

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.evaluation.metrics import Episode, rank_failures_first
from rover_dqn.evaluation.recording import EpisodeRecording
from rover_dqn.evaluation.rollout import RolloutStep

_INFO_KEYS = (
    "pose",
    "contact",
    "map",
    "map_bounds",
    "bananas",
    "goal",
    "goal_tolerance",
    "pedestrians",
)
MAX_UNCOMPRESSED_FRAME_BYTES = 32_000  # A larger frame is stored as a JPEG image.


class _Track:
    """One episode's rows, and its last `frame_count` frames or all of them."""

    def __init__(self, frame_count: int | None) -> None:
        self.columns: dict[str, list[np.ndarray]] = defaultdict(list)
        self._frames: deque[np.ndarray | bytes] = deque(maxlen=frame_count)

    def add_frame(self, frame: np.ndarray) -> None:
        is_large = frame.nbytes > MAX_UNCOMPRESSED_FRAME_BYTES
        self._frames.append(cv2.imencode(".jpg", frame)[1].tobytes() if is_large else frame.copy())

    def build_recording(self) -> EpisodeRecording:
        recording = {key: np.array(rows) for key, rows in self.columns.items()}
        if self._frames:
            recording["image"] = np.array([_decode_frame(frame) for frame in self._frames])
        return recording


class EpisodeRecorder:
    """Keeps `capacity` episodes: the lowest numbers, or with `failures_first` the failed ones.

    With `frame_count`, a recording's "image" holds only that many of the last frames.
    """

    def __init__(
        self, capacity: int, failures_first: bool = False, frame_count: int | None = None
    ) -> None:
        self._capacity, self._failures_first = capacity, failures_first
        self._frame_count = frame_count
        self._active_tracks: dict[int, _Track] = {}  # By episode number.
        self._kept: list[tuple[Episode, _Track]] = []

    def record_step(self, step: RolloutStep) -> None:
        batch, tracks = step.batch, self._active_tracks
        numbers = step.episode_numbers[batch.env_indices]
        for number in numbers[batch.is_first & (numbers > 0)].tolist():
            if self._failures_first or len(tracks) + len(self._kept) < self._capacity:
                tracks[number] = _Track(self._frame_count)
        if not tracks:
            return
        columns = {key: batch.info[key] for key in _INFO_KEYS if key in batch.info}
        images = [
            array
            for array in (*batch.observation.values(), batch.info.get("image", np.empty(0)))
            if ArraySpec(shape=array.shape[1:], dtype=array.dtype.name).is_image
        ]
        for row, number in enumerate(numbers.tolist()):
            if track := tracks.get(number):
                track.columns["reward"].append(batch.reward[row])
                for key, column in columns.items():
                    track.columns[key].append(np.copy(column[batch.env_indices[row]]))
                if images:
                    track.add_frame(images[-1][row])
        for episode in step.ended_episodes:
            if track := tracks.pop(episode.number, None):
                self._keep_track(episode, track)

    def iterate_recordings(self) -> Iterator[tuple[Episode, EpisodeRecording]]:
        """Yield the kept episodes in order. Each one's frames are decoded only then."""
        return ((episode, track.build_recording()) for episode, track in self._kept)

    def _keep_track(self, episode: Episode, track: _Track) -> None:
        self._kept.append((episode, track))
        self._kept.sort(
            key=lambda item: (
                rank_failures_first(item[0]) if self._failures_first else item[0].number
            )
        )
        del self._kept[self._capacity :]


def _decode_frame(frame: np.ndarray | bytes) -> np.ndarray:
    if not isinstance(frame, bytes):
        return frame
    image = cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_UNCHANGED)
    assert image is not None
    return np.atleast_3d(image)
