"""report.html, a single file with embedded images, and the plot of the episode returns."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rover_dqn.config.schema import TrainConfig
from rover_dqn.errors import RoverError
from rover_dqn.evaluation.metrics import SUCCESS_METRICS, format_summary
from rover_dqn.evaluation.page import encode_data_uri, encode_image, write_page
from rover_dqn.evaluation.recording import EpisodeRecording, draw_trajectory, has_trajectory
from rover_dqn.training.episode_returns import WINDOW_SIZE, EpisodeReturns
from rover_dqn.training.logger import MetricRow
from rover_dqn.training.run_directory import RunDirectory
from rover_dqn.training.validation import ValidationResult
from rover_dqn.utils.atomic_write import write_atomically
from rover_dqn.utils.settings import flatten_settings

TRAJECTORY_SIZE_PIXELS = 360


def write_report(
    config: TrainConfig,
    world_name: str | None,
    metric_rows: list[MetricRow],
    returns: EpisodeReturns,
    validation: ValidationResult | None,
) -> None:
    """Write report.html and scores.png to `config.out`. `validation` is that of policy.onnx."""
    directory, threshold = RunDirectory(config.out), config.solved_at
    returns_png = _plot_returns(returns, threshold, world_name)
    with write_atomically(directory.returns_plot) as temporary_path:
        temporary_path.write_bytes(returns_png)
    recordings = validation.recordings if validation else []
    frame_rows = [np.hstack(list(entry["image"])) for entry in recordings if "image" in entry]
    write_page(
        directory.report,
        "training/report.html",
        title=directory.path.name,
        world_name=world_name,
        config=config,
        settings=flatten_settings(config.dump_stored_values()),
        last_row=max(metric_rows, key=lambda row: row["seconds"]),
        validation=validation,
        validation_text=validation and format_summary(validation.summary),
        curves_uri=encode_data_uri(_plot_learning_curves(metric_rows)),
        returns_uri=encode_data_uri(returns_png),
        solved_status=threshold is not None and returns.format_solved_status(threshold),
        trajectory_uris=[
            encode_image(draw_trajectory(recording, TRAJECTORY_SIZE_PIXELS))
            for recording in recordings
            if has_trajectory(recording)
        ],
        has_bananas=any("bananas" in recording for recording in recordings),
        has_goals=any("goal" in recording for recording in recordings),
        frames_uri=frame_rows and encode_image(np.vstack(frame_rows).squeeze()),
        setup=_describe_setup(config, recordings),
    )


def _describe_setup(config: TrainConfig, recordings: list[EpisodeRecording]) -> dict[str, Any]:
    """Return what `rover-dqn check` shows, with the first frames of `recordings`."""
    if config.task.settings_section != "rover" or not config.needs_local_simulator:
        return {}
    # Deferred imports: they load SciPy, which the other tasks do not need.
    from rover_dqn.evaluation.inspection.figure import draw_setup
    from rover_dqn.evaluation.inspection.summary import (
        build_scene,
        format_summary_rows,
        summarize_setup,
    )

    try:
        robot = config.rover.make_robot()
        scene = build_scene(config.rover, robot, np.random.default_rng(config.seed))
    except RoverError as error:  # A file was moved or edited during the run.
        return {"rows": {}, "warnings": [str(error)]}
    summary = summarize_setup(config.rover, robot, scene)
    setup = {"rows": format_summary_rows(summary), "warnings": summary["warnings"]}
    if not summary["is_generated"]:  # Otherwise each recording has a scene of its own.
        poses, frames = ([entry[key][0] for entry in recordings] for key in ("pose", "image"))
        setup["plan_uri"] = encode_data_uri(_render_png(draw_setup(scene, robot, poses, frames)))
    return setup


def _plot_learning_curves(rows: list[MetricRow]) -> bytes:
    success_titles = {
        f"validation_{metric}": "Validation: fraction of successful episodes"
        for metric in SUCCESS_METRICS
        if any(f"validation_{metric}" in row for row in rows)
    }
    titles = {
        "return": f"Training return, last {WINDOW_SIZE} episodes",
        **(success_titles or {"validation_return": "Validation return"}),
        "loss": "Loss",
    }
    figure = Figure((12, 3.2), dpi=130, layout="constrained")
    for axes, (column, title) in zip(
        figure.subplots(1, 3, sharex=True), titles.items(), strict=True
    ):
        points = [(row["steps"] / 1000, row[column]) for row in rows if column in row]
        axes.plot(*zip(*points, strict=True), marker="o" if len(points) < 20 else "")
        axes.set(title=title, xlabel="thousand steps")
        axes.grid(alpha=0.3)
    return _render_png(figure)


def _plot_returns(
    returns: EpisodeReturns, threshold: float | None, world_name: str | None
) -> bytes:
    figure = Figure((9, 3.6), dpi=130, layout="constrained")
    axes, numbers = figure.subplots(), returns.episode_numbers
    axes.plot(numbers, returns.returns, linewidth=0.7, alpha=0.5, label="Score")
    axes.plot(
        numbers, returns.moving_averages, linewidth=2, label=f"Mean of the last {WINDOW_SIZE}"
    )
    if threshold is not None:
        axes.axhline(threshold, color="gray", linestyle=":")
    if episode := returns.find_solving_episode(threshold):
        axes.axvline(episode, color="green", linestyle=":", label=f"Solved in {episode} episodes")
    axes.set(xlabel="episode", ylabel="score")
    axes.set_title(f"Training in {world_name}" if world_name else "Training", parse_math=False)
    axes.legend(loc="lower right")
    return _render_png(figure)


def _render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
