"""The command line that repeats one episode of an evaluation."""

import json
import logging
import shlex
from pathlib import Path

from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.evaluation.metrics import Episode, format_episode, rank_failures_first

MAX_LOGGED_FAILURE_COUNT = 10
# The settings that, with the policy and the episode count, determine every episode.
_REPLAYED_SETTINGS = ("env", "world", "robot", "start", "goal", "env_args", "epsilon", "seed")

logger = logging.getLogger(__name__)


def format_replay_command(
    config: EvaluateConfig, episode_count: int, number: int | str = "EPISODE"
) -> str:
    """Return a shell command that repeats the episode `number`, from any working directory."""
    policy_path = Path(config.policy)
    policy = str(policy_path.absolute()) if policy_path.exists() else config.policy
    arguments = ["rover-dqn", "evaluate", policy]
    for name in _REPLAYED_SETTINGS:
        value = getattr(config, name)
        if isinstance(value, tuple):
            value = ",".join(map(str, value))
        elif isinstance(value, dict):
            value = json.dumps(value, default=str, ensure_ascii=False) if value else None
        if value is not None:
            arguments += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join([*arguments, "--episodes", str(episode_count), "--replay", str(number)])


def log_failures(episodes: list[Episode], config: EvaluateConfig, episode_count: int) -> None:
    """Log the first failed episodes and how to replay them, or else the only episode."""
    if len(episodes) == 1:
        logger.info(format_episode(episodes[0]))
    elif failures := sorted(filter(lambda e: e.is_failure, episodes), key=rank_failures_first):
        for episode in failures[:MAX_LOGGED_FAILURE_COUNT]:
            logger.info(format_episode(episode))
        if len(failures) > MAX_LOGGED_FAILURE_COUNT:
            logger.info("--json and --report list all %d failures.", len(failures))
        command = format_replay_command(config, episode_count, failures[0].number)
        logger.info("To replay one, add --video FILE or --gui to: %s", command)
