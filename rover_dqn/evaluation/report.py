"""The HTML report of an evaluation: each episode's outcome, and images of the failed ones."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rover_dqn.evaluation.metrics import Episode, format_episode, format_summary
from rover_dqn.evaluation.page import encode_image, write_page
from rover_dqn.evaluation.recorder import MAX_UNCOMPRESSED_FRAME_BYTES, EpisodeRecorder
from rover_dqn.evaluation.recording import (
    EpisodeRecording,
    draw_floor_plan,
    draw_path,
    draw_trajectory,
    has_trajectory,
)

MAX_DRAWN_EPISODE_COUNT = 100
PLAN_SIZE_PIXELS = 480
OVERVIEW_COLORS = {"success": (160, 190, 225), "timeout": (240, 140, 20), "contact": (220, 30, 30)}
# The frames shown for a contact, in steps before it.
CONTACT_FRAME_OFFSETS = (10, 7, 5, 3, 1, 0)


def create_recorder(has_outcomes: bool) -> EpisodeRecorder:
    return EpisodeRecorder(MAX_DRAWN_EPISODE_COUNT, has_outcomes, max(CONTACT_FRAME_OFFSETS) + 1)


def write_report(
    path: Path,
    title: str,
    results: dict[str, Any],
    recordings: Iterable[tuple[Episode, EpisodeRecording]],
    fps: float,
) -> None:
    """Write `results`, as `run_evaluation` returns them, with a figure for each of `recordings`."""
    figures, drawn = [], []
    for episode, recording in recordings:
        frames = recording.pop("image", np.zeros(0))  # `drawn` would hold those of every episode.
        if has_trajectory(recording):
            drawn.append((episode, recording))
            figure = {
                "number": episode.number,
                "outcome": episode.outcome,
                "caption": format_episode(episode),
                "plan_uri": encode_image(draw_trajectory(recording, PLAN_SIZE_PIXELS)),
                "frames": _encode_last_frames(frames, fps) if episode.outcome == "contact" else [],
            }
            figures.append(figure)
    rows = results["episode_results"]
    write_page(
        path,
        "evaluation/report.html",
        title=title,
        results=results,
        summary_text=format_summary(results),
        outcome_counts=Counter(row["outcome"] for row in rows if "outcome" in row),
        overview_uri=_encode_overview(drawn),
        figures=figures,
        drawn_numbers={figure["number"] for figure in figures},
    )


def _encode_overview(drawn: list[tuple[Episode, EpisodeRecording]]) -> str | None:
    """Return the data URI of all paths on one floor plan, if several episodes share that."""
    maps = [recording["map"] for _, recording in drawn if "map" in recording]
    if len(maps) < 2 or not all(np.array_equal(maps[0], other) for other in maps):
        return None
    image = draw_floor_plan(drawn[0][1], PLAN_SIZE_PIXELS)
    for episode, recording in reversed(drawn):  # Failures are drawn last, over the others.
        draw_path(image, recording, OVERVIEW_COLORS[str(episode.outcome)], episode.is_failure)
    return encode_image(image)


def _encode_last_frames(frames: np.ndarray, fps: float) -> list[tuple[float, str]]:
    """Return the seconds before the episode's end, and the data URI, of each frame to show."""
    image_format = "jpeg" if frames[0].nbytes > MAX_UNCOMPRESSED_FRAME_BYTES else "png"
    return [
        (offset / fps, encode_image(frames[-1 - offset].squeeze(), image_format))
        for offset in CONTACT_FRAME_OFFSETS
        if offset < len(frames)
    ]
