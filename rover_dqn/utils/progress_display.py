"""The progress of a long command, on stderr."""

import logging
import time
from contextlib import suppress

from tqdm import tqdm

FIRST_UPDATE_DELAY_SECONDS = 1
LINE_INTERVAL_SECONDS = 10
BAR_INTERVAL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class ProgressDisplay:
    """A progress bar on a terminal, and periodic log lines elsewhere.

    Unless `keep_bar`, `close` erases the bar.
    """

    def __init__(self, keep_bar: bool = True) -> None:
        self._bar = tqdm(
            total=1,
            bar_format="{percentage:3.0f}% |{bar}| {desc}",
            disable=None,
            leave=keep_bar,
            dynamic_ncols=True,
        )
        self._next_update_time = time.monotonic() + FIRST_UPDATE_DELAY_SECONDS

    def is_update_due(self) -> bool:
        return time.monotonic() >= self._next_update_time

    def show_progress(self, fraction: float, remaining_seconds: float | None, status: str) -> None:
        interval_seconds = LINE_INTERVAL_SECONDS if self._bar.disable else BAR_INTERVAL_SECONDS
        self._next_update_time = time.monotonic() + interval_seconds
        remaining_time = (
            "?" if remaining_seconds is None else tqdm.format_interval(remaining_seconds)
        )
        text = f"{remaining_time} left, {status}"
        if self._bar.disable:
            logger.info("%3.0f%%  %s", 100 * fraction, text)
        else:
            self._bar.n = fraction
            self._bar.set_description_str(text)

    def close(self) -> None:
        with suppress(OSError):
            self._bar.close()
