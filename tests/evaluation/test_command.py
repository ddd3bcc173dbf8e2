import json
import sys

import pytest

from rover_dqn import cli
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.errors import RoverError
from rover_dqn.evaluation.command import run_evaluation
from tests.support.paths import STORED


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "circle"}, "needs a robot"),
        ({"world": "arenas"}, "are for the rover, not CartPole-v1"),
        ({"video": "video.gif"}, r"\.mp4 or \.webm"),
        ({"start": "0,0"}, "Remove --start"),
        ({"replay": 2}, "replay=2 exceeds the episode count, 1"),
        ({"gui": True}, "not CartPole-v1"),
        ({"env": "rover", "gui": True, "episodes": 2}, "Select it with --replay"),
        ({"env": "rover", "gui": True, "episodes": 2, "replay": 1}, "without random actions"),
        ({"report": "missing/report.html"}, "not a writable directory"),
        ({"video": "video.mp4"}, "CartPole-v1 has no camera"),
        ({"policy": str(STORED / "format_1")}, "differ from those of CartPole-v1"),
    ],
)
def test_evaluation_rejects_settings_that_do_not_fit_the_task(
    settings, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    defaults = {"policy": "random", "env": "CartPole-v1", "episodes": 1}
    with pytest.raises(RoverError, match=message):
        run_evaluation(EvaluateConfig.parse_values(defaults | settings))


def test_replay_repeats_an_episode_with_random_actions():
    settings = {"policy": "random", "env": "CartPole-v1", "episodes": 70}
    rows = run_evaluation(EvaluateConfig.parse_values(settings))["episode_results"]
    assert [row["episode"] for row in rows] == list(range(1, 71))
    assert all(row.keys() == {"episode", "steps", "return"} for row in rows)
    assert all(row["steps"] == row["return"] for row in rows)
    for number in (1, 30, 70):
        results = run_evaluation(EvaluateConfig.parse_values(settings | {"replay": number}))
        assert results["episode_results"] == [rows[number - 1]]


def test_progress_goes_to_stderr_and_the_report_lists_every_episode(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("rover_dqn.utils.progress_display.FIRST_UPDATE_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    report_path = tmp_path / "report.html"
    arguments = ["random", "--env", "CartPole-v1", "--episodes", "5", "--report", str(report_path)]
    cli._run_command(["evaluate", *arguments, "--json"])
    output = capsys.readouterr()
    assert json.loads(output.out)["episodes"] == 5 and "0 of 5 episodes" in output.err
    assert report_path.read_text().count("<tr") == 1 + 5
