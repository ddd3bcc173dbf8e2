"""Summaries of evaluation episodes, and their text."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from rover_dqn.core.steps import SUCCESS_KEYS

# For each success rate in a summary, the key of `info` that is true after a successful episode.
SUCCESS_METRICS = dict(zip(("clean_share", "goal_share"), SUCCESS_KEYS, strict=True))
# The keys of `info` whose mean a summary has, and their labels.
MEAN_METRICS = {"spl": "SPL", "score": "BARN score"}
Summary = dict[str, float]
# "timeout" is also an exploration episode that lasted its time but covered too little.
Outcome = Literal["contact", "timeout", "success"]


@dataclass
class Episode:
    """An episode's undiscounted return, and its environment's `info` at its last step.

    `number` counts from 1. `start_pose` is the first step's `info["pose"]`, if it has one.
    """

    total_reward: float = 0.0
    info: dict[str, Any] = field(default_factory=dict)
    number: int = 1
    step_count: int = 0
    start_pose: np.ndarray | None = None

    @property
    def outcome(self) -> Outcome | None:
        """None for a task other than a robot's."""
        success_keys = self.info.keys() & SUCCESS_METRICS.values()
        if not (success_keys and self.info.keys() >= {"metres", "contact"}):
            return None
        if self.info["contact"]:
            return "contact"
        return "success" if all(self.info[key] for key in success_keys) else "timeout"

    @property
    def is_failure(self) -> bool:
        return self.outcome in ("contact", "timeout")


def rank_failures_first(episode: Episode) -> tuple[int, int]:
    """A sort key: contacts, then timeouts, then the other episodes, each by number."""
    return get_args(Outcome).index(episode.outcome or "success"), episode.number


def describe_episode(episode: Episode) -> dict[str, Any]:
    """Return an element of `episode_results`. Positions are in the world frame."""
    info = episode.info
    result: dict[str, Any] = {"episode": episode.number}
    if episode.outcome:
        result["outcome"] = episode.outcome
    if "scene_center" in info and episode.start_pose is not None:
        offset = np.append(info["scene_center"], 0)
        poses = {"start": episode.start_pose, "goal": info.get("goal"), "end": info["pose"]}
        for key, pose in poses.items():
            if pose is not None:  # Adding 0 replaces -0.0.
                result[key] = ((pose + offset[: len(pose)]).round(3) + 0).tolist()
        result["distance"] = round(float(info["metres"]), 3)
    result |= {key: round(float(info[key]), 4) for key in MEAN_METRICS if _has_metric(info, key)}
    if "contact_at_rest" in info:
        result["contact_at_rest"] = bool(info["contact_at_rest"])
    return result | {"steps": episode.step_count, "return": episode.total_reward}


def format_episode(episode: Episode) -> str:
    result = describe_episode(episode)
    if "start" not in result:
        return "Episode {episode}: return {return:.1f} in {steps} steps".format_map(result)
    for key in result.keys() & {"start", "goal", "end"}:
        result[key] = ",".join(f"{value:.2f}" for value in result[key])
    template = (
        "Episode {episode}: {outcome} after {steps} steps and {distance:.1f} m; start {start}"
    )
    return (template + "; goal {goal}" * ("goal" in result) + "; end {end}").format_map(result)


def summarize_episodes(episodes: list[Episode]) -> Summary:
    """Return the count and mean return; for a robot also success rate, distance and contacts."""
    summary = {
        "episodes": len(episodes),
        "mean_return": float(np.mean([episode.total_reward for episode in episodes])),
    }
    for metric, success_key in SUCCESS_METRICS.items():
        if all({success_key, "metres", "contact"} <= episode.info.keys() for episode in episodes):
            summary[metric] = float(np.mean([episode.info[success_key] for episode in episodes]))
            summary["metres"] = float(sum(episode.info["metres"] for episode in episodes))
            summary["contacts"] = int(sum(episode.info["contact"] for episode in episodes))
    infos = [episode.info for episode in episodes]
    for key in MEAN_METRICS:
        if all(_has_metric(info, key) for info in infos):
            summary[key] = float(np.mean([info[key] for info in infos]))
    if "contacts" in summary and any("contact_at_rest" in info for info in infos):
        summary["contacts_at_rest"] = int(sum(info.get("contact_at_rest", 0) for info in infos))
        summary["contacts_moving"] = summary["contacts"] - summary["contacts_at_rest"]
    return summary


def _has_metric(info: dict[str, Any], key: str) -> bool:
    """Return whether `info` has `key` from a goal task, and not another task's key of that name."""
    return {key, "arrived", "path_length"} <= info.keys()


def find_success_metric(summary: Summary) -> str | None:
    return next((metric for metric in SUCCESS_METRICS if metric in summary), None)


def get_score(summary: Summary) -> float:
    """Return the value that ranks policies: the success rate, or else the mean return."""
    return summary[find_success_metric(summary) or "mean_return"]


def format_summary(summary: Summary) -> str:
    if not (metric := find_success_metric(summary)):
        return "mean return {mean_return:.1f} over {episodes} episodes".format_map(summary)
    template = "{:.1%} successful episodes of {episodes}, "
    template += "".join(
        f"{label} {{{key}:.3f}}, " for key, label in MEAN_METRICS.items() if key in summary
    )
    template += "{metres:.0f} m driven, contacts: {contacts}"
    if "contacts_at_rest" in summary:
        template += " ({contacts_moving} while moving, {contacts_at_rest} at rest)"
    return (template + ", mean return {mean_return:.1f}").format(summary[metric], **summary)
