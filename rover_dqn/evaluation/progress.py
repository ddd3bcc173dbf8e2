"""The progress of an evaluation."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

from rover_dqn.evaluation.rollout import RolloutStep
from rover_dqn.utils.progress_display import ProgressDisplay


def show_rollout_progress(
    steps: Iterable[RolloutStep], episode_count: int, step_limit: int | None
) -> Iterator[RolloutStep]:
    """Yield `steps`, and show on stderr how many of `episode_count` episodes have ended.

    An episode in progress counts as its fraction of `step_limit`, if there is one.
    """
    steps = iter(steps)
    reset_step = next(steps)  # A simulator logs as it starts, so the bar appears after that.
    start_time, ended_count, failure_count = time.monotonic(), 0, 0
    with closing(ProgressDisplay(keep_bar=False)) as display:
        for step in chain([reset_step], steps):
            ended_count += len(step.ended_episodes)
            failure_count += sum(episode.is_failure for episode in step.ended_episodes)
            if display.is_update_due():
                active_mask = step.episode_numbers > 0
                active_mask[step.batch.env_indices[step.batch.is_last]] = False
                step_counts = step.step_counts[active_mask]
                partial_count = (step_counts / step_limit).clip(max=1).sum() if step_limit else 0
                fraction = (ended_count + partial_count) / episode_count
                elapsed_seconds = time.monotonic() - start_time
                remaining_seconds = elapsed_seconds * (1 / fraction - 1) if fraction else None
                status = f"{ended_count} of {episode_count} episodes"
                status += f", {failure_count} failed" if failure_count else ""
                display.show_progress(fraction, remaining_seconds, status)
            yield step
