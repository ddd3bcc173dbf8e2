"""The results, report, video and replay of a rover's evaluation in an imported world."""

import html
import json
import shlex

import cv2
import numpy as np
import pytest

from rover_dqn import cli
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.evaluation.command import run_evaluation
from tests.support.offset_world import CENTER, write_offset_world
from tests.support.paths import GOAL_POLICY

ROVER_COUNT, EPISODE_COUNT, STEP_LIMIT = 3, 9, 30


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    """The output directory and the results of an evaluation with several episodes per rover."""
    directory = tmp_path_factory.mktemp("evaluation")
    settings = {
        "policy": str(GOAL_POLICY),
        "world": write_offset_world(directory),
        "episodes": EPISODE_COUNT,
        "env_args": {"max_episode_steps": STEP_LIMIT, "servers": 1},
        "report": directory / "report.html",
        "video": directory / "video.mp4",
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("rover_dqn.tasks.base.MAX_EVALUATION_ENV_COUNT", ROVER_COUNT)
        yield directory, run_evaluation(EvaluateConfig.parse_values(settings))


def select_episodes(results, outcome):
    return [row for row in results["episode_results"] if row["outcome"] == outcome]


def run_json_command(arguments, capsys):
    assert cli._run_command([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_episode_results_agree_with_the_summary_and_the_world_file(evaluation):
    _, results = evaluation
    rows = results["episode_results"]
    assert [row["episode"] for row in rows] == list(range(1, EPISODE_COUNT + 1))
    assert len(select_episodes(results, "contact")) == results["contacts"] > 0
    assert len(select_episodes(results, "success")) / EPISODE_COUNT == results["goal_share"]
    assert sum(row["distance"] for row in rows) == pytest.approx(results["metres"], abs=0.01)
    for row in rows:
        start, goal, end = (np.array(row[key][:2]) for key in ("start", "goal", "end"))
        assert (abs(np.array([start, goal, end]) - CENTER) < (3, 2)).all()
        assert np.linalg.norm(end - start) <= row["distance"] + 0.01
        assert (np.linalg.norm(end - goal) <= 0.3) == (row["outcome"] == "success")
        assert row["outcome"] != "timeout" or row["steps"] == STEP_LIMIT


def test_report_shows_frames_of_each_contact_and_the_replay_command(evaluation):
    directory, results = evaluation
    page = (directory / "report.html").read_text()
    assert page.count("At the contact") == results["contacts"] and "All paths" in page
    assert page.count('alt="Path of episode') == EPISODE_COUNT
    assert page.count("src=") == page.count('src="data:image/png') and "<my>" not in page
    assert results["replay_command"] in html.unescape(page)


def test_video_has_every_failure_and_starts_with_a_contact(evaluation):
    directory, results = evaluation
    failures = select_episodes(results, "contact") + select_episodes(results, "timeout")
    video = cv2.VideoCapture(str(directory / "video.mp4"))
    assert len(failures) >= 3
    # The reset's frame, each step's, and a second of the last.
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == sum(1 + row["steps"] + 5 for row in failures)
    video.set(cv2.CAP_PROP_POS_FRAMES, failures[0]["steps"])
    floor_plan = video.read()[1][:, -360:].astype(int)
    assert (abs(floor_plan - (30, 30, 220)).max(axis=2) < 40).sum() > 100


def test_replay_command_repeats_a_later_failed_episode(evaluation, capsys):
    _, results = evaluation
    expected = select_episodes(results, "contact")[-1]
    assert expected["episode"] > ROVER_COUNT
    arguments = shlex.split(results["replay_command"].replace("EPISODE", str(expected["episode"])))
    [actual] = run_json_command(arguments[1:], capsys)["episode_results"]
    assert actual == expected | {"return": pytest.approx(expected["return"], abs=1e-4)}


def test_episode_has_the_given_start_and_goal(tmp_path, capsys):
    arguments = ["evaluate", str(GOAL_POLICY), "--world", str(write_offset_world(tmp_path))]
    arguments += ["--start", "9,-4,0", "--goal", "10.5,-4"]
    [row] = run_json_command(arguments, capsys)["episode_results"]
    assert (row["start"], row["goal"], row["outcome"]) == ([9, -4, 0], [10.5, -4], "success")
