"""BARN's protocol and the moving obstacles, in Gazebo."""

import json
from contextlib import closing

import numpy as np
import pytest

from rover_dqn.envs.gazebo.rover_env import RoverVectorEnv
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.metrics import describe_episode, format_summary, summarize_episodes
from rover_dqn.evaluation.rollout import evaluate_policy
from tests.support.paths import WORLD_CASES
from tests.support.rover_envs import requires_xvfb

FAST_RENDERING = {"renderer": "auto", "image_size": (64, 48)}


class ConstantPolicy:
    def act(self, observation, is_first):
        return np.arange(len(is_first))


def test_barn_needs_goals():
    with pytest.raises(SettingsError, match="shipped-goal"):
        RoverVectorEnv(1, world="barn")


@requires_xvfb
def test_barn_scores_an_arrival_and_a_contact(tmp_path):
    """The first robot passes its cylinder by 3 cm, and the second overlaps it by 3 cm."""
    path = tmp_path / "worlds.json"
    worlds = {
        str(gap): {"path_length": 5, "blue": [[-2.25 + 0.215 + 0.075 + gap, 5]], "red": []}
        for gap in (0.03, -0.03)
    }
    path.write_text(json.dumps(worlds))
    arguments = {"world": "barn", "barn_file": path, "actions": [(1.5, 0)] * 2, **FAST_RENDERING}
    with closing(RoverVectorEnv(2, goals=True, **arguments)) as env:
        contact, arrival = episodes = evaluate_policy(ConstantPolicy(), env, 2, seed=0)
        assert env._compute_step_limits({}) == 500
    assert (contact.outcome, contact.info["score"], contact.info["spl"]) == ("contact", 0, 0)
    result = describe_episode(arrival)
    assert result["start"] == [-2.25, 3, 1.571] and 12 <= result["end"][1] < 12.3
    assert result["steps"] in (32, 33)  # 9 m at 1.5 m/s, and 0.375 s to accelerate.
    assert result["score"] == pytest.approx(2.5 / (0.2 * result["steps"]), abs=1e-4)
    assert result["spl"] == pytest.approx(4 / result["distance"], abs=1e-3)
    summary_text = format_summary(summarize_episodes(episodes))
    assert f"BARN score {arrival.info['score'] / 2:.3f}" in summary_text


@requires_xvfb
def test_actor_is_visible_and_its_contacts_are_counted_by_the_robots_motion():
    """The actor walks along y = 1.7. One robot stands in its way, and the other turns there."""
    arguments = {"start": (1, 1.7, np.pi), "actions": [(0, 0), (0, 1)], **FAST_RENDERING}
    red_pixel_counts = []

    def count_red_pixels(batch):
        red, green, _ = batch.observation["image"][batch.env_indices == 0, :16].T.astype(int)
        red_pixel_counts.append((red > 2.5 * green).sum())

    with closing(RoverVectorEnv(2, world=WORLD_CASES / "stairwell.sdf", **arguments)) as env:
        episodes = evaluate_policy(ConstantPolicy(), env, 4, 0, count_red_pixels)
    assert min(red_pixel_counts) == 0 < max(red_pixel_counts)
    for episode in episodes:
        assert episode.info["contact_at_rest"] == episode.number % 2
        assert episode.info["clearance"] == 0
    assert "contacts: 4 (2 while moving, 2 at rest)" in format_summary(summarize_episodes(episodes))
