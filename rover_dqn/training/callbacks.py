"""What a run does besides stepping its agent: logging, progress, validation and saving."""

import logging
from contextlib import suppress

from rover_dqn.errors import RoverError
from rover_dqn.evaluation.metrics import find_success_metric, format_summary
from rover_dqn.training.episode_returns import WINDOW_SIZE, EpisodeReturns
from rover_dqn.training.logger import MetricsLogger
from rover_dqn.training.run_state import RunState
from rover_dqn.training.validation import ValidationResult, Validator
from rover_dqn.utils.atomic_write import write_atomically
from rover_dqn.utils.progress_display import ProgressDisplay

MIN_LOG_INTERVAL_SECONDS = 1
# The interval grows with the elapsed time, because every checkpoint stores all rows.
LOG_INTERVAL_FRACTION = 1e-3

logger = logging.getLogger(__name__)


class Callback:
    """The hooks that `Runner` calls. A callback is created after its `state` is restored."""

    def __init__(self, state: RunState) -> None:
        self._state = state

    def on_training_start(self) -> None:
        """Called after the environments are reset, and before the first step."""

    def on_step(self) -> None:
        """Called after each `Agent.step`."""

    def on_budget_reached(self) -> None:
        """Called after the last step, unless the run was stopped or failed."""

    def on_training_end(self) -> None:
        """Called last, also after a stop or an error. An exception skips the later callbacks."""


class SolvedCallback(Callback):
    """Logs one line when the mean return reaches `config.solved_at`."""

    def __init__(self, state: RunState) -> None:
        super().__init__(state)
        self._threshold = state.config.solved_at  # None once the line is logged.
        self._checked_count = len(state.agent.collector.episode_returns)

    def on_step(self) -> None:
        returns = self._state.agent.collector.episode_returns
        if self._threshold is None or len(returns) == self._checked_count:
            return
        recent = returns[max(self._checked_count - WINDOW_SIZE, 0) :]
        self._checked_count = len(returns)
        if EpisodeReturns.from_returns(recent, len(recent)).find_solving_episode(self._threshold):
            logger.info(self._state.compute_episode_returns().format_solved_status(self._threshold))
            self._threshold = None


class ProgressCallback(Callback):
    """Shows the used fraction of the budget, the remaining time, recent results and speed."""

    def __init__(self, state: RunState) -> None:
        super().__init__(state)
        self._start_fraction, self._start_seconds = state.progress_fraction, state.elapsed_seconds
        self._start_step_count = state.agent.step_count
        self._display: ProgressDisplay | None = None

    def on_step(self) -> None:
        self._display = self._display or ProgressDisplay()
        fraction = self._state.progress_fraction
        if self._display.is_update_due() and self._start_fraction < fraction < 1:
            session_seconds = self._state.elapsed_seconds - self._start_seconds
            remaining_seconds = session_seconds * (1 - fraction) / (fraction - self._start_fraction)
            status = self._format_status(session_seconds)
            self._display.show_progress(fraction, remaining_seconds, status)

    def on_training_end(self) -> None:
        if self._display:
            self._display.close()

    def _format_status(self, session_seconds: float) -> str:
        agent = self._state.agent
        fields = [f"{agent.step_count:,} steps"]
        if (mean_return := self._state.compute_mean_return()) is not None:
            fields.append(f"return {mean_return:.1f}")
        if successes := agent.collector.recent_successes:
            fields.append(f"success {sum(successes) / len(successes):.0%}")
        step_rate = (agent.step_count - self._start_step_count) / session_seconds
        fields.append(f"{step_rate:,.0f} steps/s")
        selected = self._state.selected_validation
        if selected and (metric := find_success_metric(selected.summary)):
            fields.append(f"validation {selected.summary[metric]:.0%}")
        return ", ".join(fields)


class ValidationCallback(Callback):
    """Starts validations at growing intervals and after the last step, and logs their results."""

    def __init__(self, state: RunState, validator: Validator, metrics: MetricsLogger) -> None:
        super().__init__(state)
        self._validator, self._metrics = validator, metrics

    def on_training_start(self) -> None:
        state = self._state
        checkpointed = state.selected_validation
        restored = self._validator.restore_selected_result(checkpointed, state.elapsed_seconds)
        state.selected_validation = restored
        if restored is not checkpointed:
            self._record_result(restored)

    def on_step(self) -> None:
        self._record_result(self._validator.take_result(wait=False))
        next_step = self._validator.compute_next_step(self._state.validated_step_count)
        if self._state.agent.step_count >= next_step and not self._validator.is_busy:
            self._start_validation()

    def on_budget_reached(self) -> None:
        self._record_result(self._validator.take_result(wait=True))
        if self._state.validated_step_count < self._state.agent.step_count:
            self._start_validation()
            self._record_result(self._validator.take_result(wait=True))

    def on_training_end(self) -> None:
        self._validator.close()
        with suppress(RoverError):  # An interrupted validation must not prevent the checkpoint.
            self._record_result(self._validator.take_result(wait=True))

    def _start_validation(self) -> None:
        self._validator.start_validation(self._state.export_policy, self._state.elapsed_seconds)

    def _record_result(self, result: ValidationResult | None) -> None:
        if result is None:
            return
        state, summary = self._state, result.summary
        # After a resume, the stored policy can be newer than the checkpoint.
        state.validated_step_count = min(result.step_count, state.agent.step_count)
        if result.is_selected:
            state.selected_validation = result
        row = {
            "steps": result.step_count,
            "seconds": round(result.elapsed_seconds, 2),
            "validation_return": summary["mean_return"],
        }
        if metric := find_success_metric(summary):
            row[f"validation_{metric}"] = summary[metric]
        self._metrics.write_row(row)
        logger.info("Validation at step %s: %s", f"{result.step_count:,}", format_summary(summary))


class MetricsCallback(Callback):
    """Writes a row of training metrics periodically, and at the end."""

    def __init__(self, state: RunState, metrics: MetricsLogger) -> None:
        super().__init__(state)
        self._metrics = metrics
        self._last_log_seconds = state.elapsed_seconds

    def on_step(self) -> None:
        elapsed_seconds = self._state.elapsed_seconds
        interval_seconds = max(MIN_LOG_INTERVAL_SECONDS, elapsed_seconds * LOG_INTERVAL_FRACTION)
        if elapsed_seconds - self._last_log_seconds >= interval_seconds:
            self._last_log_seconds = elapsed_seconds
            self._write_metrics()

    def on_training_end(self) -> None:
        with suppress(RoverError):  # After a failed write, the checkpoint may still fit on disk.
            self._write_metrics()

    def _write_metrics(self) -> None:
        agent = self._state.agent
        agent.check_finite()
        row = {
            "steps": agent.step_count,
            "seconds": round(self._state.elapsed_seconds, 2),
            "episodes": agent.collector.episode_count,
            "updates": agent.learner.update_count,
            "epsilon": agent.epsilon,
        }
        if agent.learner.update_count:
            row["loss"] = agent.learner.loss.item()
        if agent.range_trainer and agent.range_trainer.update_count:
            row["range_loss"] = agent.range_trainer.loss.item()
        if (mean_return := self._state.compute_mean_return()) is not None:
            row["return"] = mean_return
        self._metrics.write_row(row)


class CheckpointCallback(Callback):
    """Saves at the start, at the end, periodically, and whenever policy.onnx is replaced."""

    def on_training_start(self) -> None:
        self._save_checkpoint()

    def on_step(self) -> None:
        state = self._state
        is_due = state.elapsed_seconds - self._last_save_seconds >= state.config.checkpoint_seconds
        if is_due or state.selected_validation is not self._saved_validation:
            self._save_checkpoint()

    def on_training_end(self) -> None:
        self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        self._last_save_seconds = self._state.elapsed_seconds
        self._saved_validation = self._state.selected_validation
        self._state.save_checkpoint()


class ArtifactCallback(Callback):
    """Writes the estimator and config.yaml at the start, and the other artifacts at the end."""

    def __init__(self, state: RunState, validator: Validator) -> None:
        super().__init__(state)
        self._validator = validator

    def on_training_start(self) -> None:
        state = self._state
        if (model := state.agent.preprocessor.estimator_model) and not state.config.resume:
            with write_atomically(state.directory.estimator) as temporary_path:
                temporary_path.write_bytes(model)
        state.directory.write_config(state.config)

    def on_training_end(self) -> None:
        """Write the report last, because a slow shutdown may end in SIGKILL."""
        state, directory = self._state, self._state.directory
        if self._validator.best_score is None:
            with write_atomically(directory.policy) as temporary_path:
                temporary_path.write_bytes(state.export_policy())
        returns = state.compute_episode_returns()
        returns.write_csv(directory.episode_returns)
        state.save_replay()
        # Deferred import: matplotlib takes 1 s to load.
        from rover_dqn.training.report import write_report

        write_report(
            state.config, state.world_name, state.metric_rows, returns, state.selected_validation
        )
        logger.info(
            "Saved at step %s: %s and its report", f"{state.agent.step_count:,}", directory.policy
        )
