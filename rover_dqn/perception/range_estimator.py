"""Inference of a range scan from one camera frame, on ONNX Runtime.

The model takes a canonical view and its geometry channels. For each beam it returns a mixture of
Laplace distributions over the inverse range: one for each row of cells, and one for a free beam.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.errors import RoverError
from rover_dqn.perception.canonical_view import CanonicalView
from rover_dqn.utils.onnx_session import create_session

SHIPPED_ESTIMATOR = Path(__file__).with_name("range_estimator.onnx")
FORMAT_KEY, FORMAT = "rover_dqn.estimator_format", "1"
MIN_OBSTACLE_HEIGHT_METERS = 0.03
# The estimate is the range that an obstacle is nearer than with this probability.
RANGE_QUANTILE = 0.5
# A beam without an obstacle is unknown if it sees less than this fraction of the scan's range.
MIN_VISIBLE_RANGE_FRACTION = 0.8
TRAINING_BATCH_SIZE = 4  # Half-size views then take a third less time than singly.


def resolve_estimator_path(name: str) -> Path:
    """Return the file for `name`: "shipped", an estimator's file, or the directory that has it."""
    path = SHIPPED_ESTIMATOR if name == "shipped" else Path(name).expanduser().absolute()
    return path / SHIPPED_ESTIMATOR.name if path.is_dir() else path


class RangeEstimator:
    """The estimator in `model`, an ONNX file or its contents. It serves any number of cameras.

    `estimate_scans` runs batches of `batch_size` frames on `thread_count` threads. The frames of a
    batch share a quantization range, so they affect each other's scans.
    """

    def __init__(
        self, model: Path | bytes = SHIPPED_ESTIMATOR, thread_count: int = 1, batch_size: int = 1
    ) -> None:
        name = str(model) if isinstance(model, Path) else "The estimator's file"
        self._session = create_session(model, name)
        self._executor, self._batch_size = ThreadPoolExecutor(thread_count), batch_size
        if self._session.get_modelmeta().custom_metadata_map.get(FORMAT_KEY) != FORMAT:
            raise RoverError(
                f"{name} is not a range estimator of format {FORMAT}. Give a file that "
                "`rover-dqn train-estimator` wrote, or upgrade rover_dqn."
            )

    def estimate_scan(self, frame: np.ndarray, view: CanonicalView) -> RangeScan:
        """Return the scan of an RGB `frame` from the camera of `view`."""
        return self._estimate_batch(view, frame[None])[0]

    def estimate_scans(self, frames: np.ndarray, view: CanonicalView) -> Iterator[RangeScan]:
        """Return the scans in order, each as soon as its batch is done."""
        batches = np.split(frames, range(self._batch_size, len(frames), self._batch_size))
        estimate_batch = partial(self._estimate_batch, view)
        map_batches = self._executor.map if len(batches) > 1 else map
        return chain.from_iterable(map_batches(estimate_batch, batches))

    def _estimate_batch(self, view: CanonicalView, frames: np.ndarray) -> list[RangeScan]:
        inputs = {
            "image": np.stack([view.resample_frame(frame) for frame in frames]),
            "geometry": view.geometry_channels[None].repeat(len(frames), axis=0),
        }
        [mixtures] = self._session.run(None, inputs)
        return [decode_mixture(mixture, view) for mixture in mixtures]


def compute_free_scan(view: CanonicalView) -> RangeScan:
    """Return the scan of an empty floor. Only its NaN beams can be unknown in other scans."""
    return decode_mixture(np.zeros((3, 1, len(view.bearings))), view)


def compute_unknown_scan(view: CanonicalView) -> RangeScan:
    ranges = np.full_like(view.bearings, np.nan)
    return replace(compute_free_scan(view), ranges=ranges, deviations=ranges)


def decode_mixture(mixture: np.ndarray, view: CanonicalView) -> RangeScan:
    """Return the scan for `mixture` (3, components, beams): log weights, means and scales."""
    order = np.argsort(-mixture[1], axis=0)
    log_weights, means, scales = np.take_along_axis(mixture, order[None], axis=1)
    weights = np.exp(log_weights)
    indices = (weights.cumsum(axis=0) < RANGE_QUANTILE).sum(axis=0, keepdims=True)
    inverse_ranges = np.take_along_axis(means, indices, axis=0)[0].clip(1e-3)
    ranges = 1 / inverse_ranges
    deviations = (weights * (abs(means - inverse_ranges) + scales)).sum(axis=0) * ranges**2
    visible_ranges, max_range = view.visible_ranges, view.max_range
    is_observed = visible_ranges >= MIN_VISIBLE_RANGE_FRACTION * max_range
    ranges = np.where(ranges < max_range, ranges, np.where(is_observed, np.inf, np.nan))
    ranges[visible_ranges == 0] = np.nan
    origin = view.robot.camera_position[:2]
    return RangeScan(origin, view.bearings[::-1], ranges[::-1], deviations[::-1], max_range)
