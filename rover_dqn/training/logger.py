"""A run's metrics over time, in metrics.csv and for TensorBoard."""

import csv
import time
from collections.abc import Callable
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from rover_dqn.training.run_directory import RunDirectory
from rover_dqn.utils.atomic_write import translate_write_errors, write_atomically

COLUMNS = [
    *("steps", "seconds", "episodes", "updates", "epsilon", "loss", "return"),
    *("validation_return", "validation_clean_share", "range_loss", "validation_goal_share"),
]
MetricRow = dict[str, Any]  # Values for some of `COLUMNS`, always including "steps".


class MetricsLogger:
    """Appends each new row to `rows` and to both files, and passes it to `publish`.

    It starts from the checkpoint's `rows` and `step_count`, and discards what a crashed run logged
    after that checkpoint.
    """

    def __init__(
        self,
        directory: RunDirectory,
        rows: list[MetricRow],
        step_count: int,
        publish: Callable[[MetricRow], None] = lambda _: None,
    ) -> None:
        self._rows, self._publish = rows, publish
        self._csv_path = directory.metrics
        self._events_path = directory.tensorboard / f"events.out.tfevents.{time.time():.6f}"
        with (
            write_atomically(self._csv_path) as temporary_path,
            temporary_path.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(rows)
        self._write_event(file_version="brain.Event:2")
        # A START event makes TensorBoard discard the earlier events from this step on.
        self._write_event(step=step_count + 1, session_log={"status": "START"})

    def write_row(self, row: MetricRow) -> None:
        self._rows.append(row)
        with translate_write_errors(self._csv_path), self._csv_path.open("a", newline="") as file:
            csv.DictWriter(file, COLUMNS).writerow(row)
        values = [{"tag": name, "simple_value": row[name]} for name in row if name != "steps"]
        self._write_event(step=row["steps"], summary={"value": values})
        self._publish(row)

    def _write_event(self, **fields: Any) -> None:
        """Write synchronously: the thread of TensorBoard's own writer crashes on a full disk."""
        with translate_write_errors(self._events_path):
            self._events_path.parent.mkdir(exist_ok=True)
            with self._events_path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
