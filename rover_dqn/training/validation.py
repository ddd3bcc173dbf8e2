"""Evaluation of policy snapshots in a background thread, and selection of the one to store."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from rover_dqn.config.schema import TrainConfig
from rover_dqn.errors import ShutdownRequestedError
from rover_dqn.evaluation.metrics import Summary, find_success_metric, get_score, summarize_episodes
from rover_dqn.evaluation.recorder import EpisodeRecorder
from rover_dqn.evaluation.recording import EpisodeRecording, get_camera_frames
from rover_dqn.evaluation.rollout import iterate_rollout
from rover_dqn.policy.frozen import Policy
from rover_dqn.utils.atomic_write import write_atomically
from rover_dqn.utils.restart_policy import RestartPolicy
from rover_dqn.utils.seeding import derive_env_seed

RECORDED_EPISODE_COUNT = 8
RECORDED_FRAME_COUNT = 8
# The key in a checkpoint of each field of ValidationResult.
_STORED_KEYS = {
    "step_count": "steps",
    "elapsed_seconds": "seconds",
    "summary": "summary",
    "recordings": "traces",
    "is_selected": "kept",
}


class ValidationResult(NamedTuple):
    """`is_selected` is true if the snapshot replaced the policy file."""

    step_count: int
    elapsed_seconds: float
    summary: Summary
    recordings: list[EpisodeRecording]
    is_selected: bool

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> "ValidationResult":
        return cls(**{field: state[key] for field, key in _STORED_KEYS.items()})

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, field) for field, key in _STORED_KEYS.items()}


class Validator:
    """Evaluates every snapshot on the same episodes. With `env=None` it evaluates nothing.

    A snapshot replaces the file at `policy_path` unless it scores below `best_score`.
    """

    def __init__(
        self, env: VectorEnv | None, config: TrainConfig, policy_path: Path, stop_event: Event
    ) -> None:
        self._env, self._policy_path, self._stop_event = env, policy_path, stop_event
        self._options, self._seed = config.validation, derive_env_seed("validation", config.seed)
        self._stored_spec = Policy.load(policy_path).spec if policy_path.exists() else None
        self.best_score = self._stored_spec.validation_score if self._stored_spec else None
        self._executor = ThreadPoolExecutor(1)
        self._pending_result: Future[ValidationResult] | None = None

    @property
    def is_busy(self) -> bool:
        """True from `start_validation` until `take_result` returns its result."""
        return self._pending_result is not None

    def compute_next_step(self, validated_step_count: int) -> int:
        """Return the step of the next validation. The interval doubles, up to `longest_gap`."""
        interval = min(validated_step_count + self._options.first_steps, self._options.longest_gap)
        return validated_step_count + interval

    def start_validation(self, export_policy: Callable[[], bytes], elapsed_seconds: float) -> None:
        """Call `export_policy` in this thread, and evaluate its result in the background."""
        if self._env is not None:
            self._pending_result = self._executor.submit(
                self._validate_model, self._env, export_policy(), elapsed_seconds
            )

    def take_result(self, wait: bool) -> ValidationResult | None:
        """Return the pending result once, or None. Raises what the validation raised."""
        if not self._pending_result or not (wait or self._pending_result.done()):
            return None
        future, self._pending_result = self._pending_result, None
        return future.result()

    def restore_selected_result(
        self, checkpointed: ValidationResult | None, elapsed_seconds: float
    ) -> ValidationResult | None:
        """Return the result of the stored policy: `checkpointed`, or else a repeated validation.

        They differ if the process was killed after it wrote the policy and before its checkpoint.
        """
        spec = self._stored_spec
        if not spec or spec.validation_score is None:
            return None
        expected = (spec.steps, spec.validation_score)
        if checkpointed and (checkpointed.step_count, get_score(checkpointed.summary)) == expected:
            return checkpointed
        if self._env is None:
            return None
        self.best_score = None
        return self._validate_model(self._env, self._policy_path.read_bytes(), elapsed_seconds)

    def close(self) -> None:
        self._executor.shutdown()

    def _validate_model(
        self, env: VectorEnv, model: bytes, elapsed_seconds: float
    ) -> ValidationResult:
        policy, restart_policy = Policy(model), RestartPolicy()
        while True:
            with restart_policy.catch_simulator_crash():
                summary, recordings = self._run_episodes(env, policy)
                break
        # A success rate of few episodes is noisy, and a later snapshot is usually the better one.
        score_tolerance = self._options.episodes**-0.5 if find_success_metric(summary) else 0
        score = get_score(summary)
        is_selected = self.best_score is None or score >= self.best_score - score_tolerance
        if is_selected:
            # Deferred import: ONNX takes 0.5 s to load.
            from rover_dqn.learning.export import write_policy_metadata

            self.best_score = score if self.best_score is None else max(score, self.best_score)
            spec = policy.spec.model_copy(update={"validation_score": score})
            with write_atomically(self._policy_path) as temporary_path:
                temporary_path.write_bytes(
                    write_policy_metadata(model, spec, policy.read_estimator_model())
                )
        return ValidationResult(
            policy.spec.steps, elapsed_seconds, summary, recordings, is_selected
        )

    def _run_episodes(
        self, env: VectorEnv, policy: Policy
    ) -> tuple[Summary, list[EpisodeRecording]]:
        recorder, episodes = EpisodeRecorder(RECORDED_EPISODE_COUNT), []
        numbers = range(1, self._options.episodes + 1)
        for step in iterate_rollout(policy, env, numbers, self._seed, self._options.epsilon):
            if self._stop_event.is_set():
                raise ShutdownRequestedError
            recorder.record_step(step)
            episodes += step.ended_episodes
        recordings = [_subsample_recording(entry) for _, entry in recorder.iterate_recordings()]
        return summarize_episodes(episodes), recordings


def _subsample_recording(recording: EpisodeRecording) -> EpisodeRecording:
    """Keep `RECORDED_FRAME_COUNT` frames and the final banana positions, for small checkpoints."""
    step_indices = np.linspace(0, len(recording["reward"]) - 1, RECORDED_FRAME_COUNT).astype(int)
    if (frames := get_camera_frames(recording, step_indices)) is not None:
        recording = recording | {"image": frames}
    if "bananas" in recording:
        recording = recording | {"bananas": recording["bananas"][-1:]}
    return recording
