import tracemalloc

import numpy as np
import pytest

from rover_dqn.core.steps import StepBatch
from rover_dqn.evaluation.metrics import Episode
from rover_dqn.evaluation.recorder import EpisodeRecorder
from rover_dqn.evaluation.rollout import RolloutStep


def record_episode(recorder, number, outcome, frame_shape=(8, 8, 3), step_count=4):
    """Record an episode in which each frame's intensity is 10 times its step index."""
    info = {"metres": 0, "contact": outcome == "contact", "arrived": outcome == "success"}
    for index in range(step_count + 1):
        is_first, is_last = np.array([index == 0]), np.array([index == step_count])
        observation = {"image": np.full((1, *frame_shape), 10 * index, np.uint8)}
        zeros = np.zeros(1, int)
        batch = StepBatch(zeros, observation, zeros, zeros, is_last, is_first, is_last, {})
        ended = [Episode(info=info, number=number)] if is_last else []
        recorder.record_step(RolloutStep(batch, zeros + number, zeros + index, ended))


@pytest.mark.parametrize(("failures_first", "expected"), [(True, [4, 6, 2]), (False, [1, 2, 3])])
def test_recorder_keeps_contacts_then_timeouts_or_else_the_first_episodes(failures_first, expected):
    recorder = EpisodeRecorder(3, failures_first)
    outcomes = ["success", "timeout", "success", "contact", "timeout", "contact", "success"]
    for number, outcome in enumerate(outcomes, 1):
        record_episode(recorder, number, outcome)
    assert [episode.number for episode, _ in recorder.iterate_recordings()] == expected


@pytest.mark.parametrize("frame_shape", [(8, 8, 3), (240, 320, 3), (240, 320, 1)])
def test_recorder_keeps_the_last_frames(frame_shape):
    recorder = EpisodeRecorder(1, frame_count=2)
    record_episode(recorder, 1, "contact", frame_shape)
    [(_, recording)] = recorder.iterate_recordings()
    assert recording["image"].shape == (2, *frame_shape) and len(recording["reward"]) == 5
    assert recording["image"].mean(axis=(1, 2, 3)) == pytest.approx([30, 40], abs=1)


def test_recorder_memory_does_not_grow_with_the_episode_count():
    recorder, frame_shape = EpisodeRecorder(3, failures_first=True), (100, 100, 3)
    tracemalloc.start()
    for number in range(1, 101):
        record_episode(recorder, number, "contact", frame_shape)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10 * 5 * np.prod(frame_shape)
