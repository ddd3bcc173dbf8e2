"""`rover-dqn evaluate`: a policy file or a baseline, on episodes that training never uses."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from gymnasium.vector import VectorEnv

from rover_dqn.config.run_config import find_run_robot
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.steps import TaskSpec
from rover_dqn.envs.gazebo.rover_env import RoverVectorEnv
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation import report, video
from rover_dqn.evaluation.baselines import BASELINE_NAMES, create_baseline
from rover_dqn.evaluation.metrics import Episode, describe_episode, summarize_episodes
from rover_dqn.evaluation.progress import show_rollout_progress
from rover_dqn.evaluation.recorder import EpisodeRecorder
from rover_dqn.evaluation.recording import EpisodeRecording
from rover_dqn.evaluation.replay import format_replay_command, log_failures
from rover_dqn.evaluation.robot_policy import RobotPolicy
from rover_dqn.evaluation.rollout import iterate_rollout
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.onnx_format import SHIPPED
from rover_dqn.tasks.base import TaskDefinition
from rover_dqn.tasks.navigation import select_navigation_task
from rover_dqn.tasks.registry import get_task
from rover_dqn.utils.seeding import derive_env_seed

DEFAULT_EPISODE_COUNT = 100
DEFAULT_FPS = 30

logger = logging.getLogger(__name__)


def run_evaluation(config: EvaluateConfig) -> dict[str, Any]:
    """Return what `--json` prints: the summary, `episode_results` and `replay_command`.

    It has the key `world` if the environment names one.
    """
    policy = _load_policy(config)
    task = _select_task(config, policy)
    env_arguments = _build_env_arguments(config, task, policy)
    robot_policy = None
    if policy and policy.spec.drive and policy.spec.env == task.name:
        robot_policy = RobotPolicy(_get_policy_name(config), env_arguments, config.env_args)
        policy, env_arguments = robot_policy.policy, robot_policy.env_arguments
    episode_count = _get_episode_count(config, task)
    epsilon = config.epsilon
    if epsilon is None:
        epsilon = task.defaults.get("validation", {}).get("epsilon", 0)

    env, first_number = _make_env(config, task, episode_count, env_arguments, epsilon)
    with closing(env):
        task_spec, world_name = AutoresetAdapter(env).task_spec, env.metadata.get("world")
        if task.settings_section == "rover":
            cast(RoverVectorEnv, env.unwrapped).robot.log_warnings()
        if policy:
            _check_policy_fits(policy, task_spec, task.name, rectifies=bool(robot_policy))
        action_source = (
            robot_policy or policy or create_baseline(config.policy, task_spec, config.seed)
        )
        if policy and policy.spec.world not in (None, world_name):
            logger.info("This policy was trained in %s.", policy.spec.world)
        recorders = _create_recorders(config, task, task_spec)
        numbers = range(config.replay or 1, (config.replay or episode_count) + 1)
        seed = derive_env_seed("evaluation", config.seed)
        steps = iterate_rollout(action_source, env, numbers, seed, epsilon, first_number)
        default_step_limit = env.spec.max_episode_steps if env.spec else None
        step_limit = env_arguments.get("max_episode_steps", default_step_limit)
        episodes = []
        for step in show_rollout_progress(steps, len(numbers), step_limit):
            episodes += step.ended_episodes
            for recorder in recorders.values():
                recorder.record_step(step)

        episodes.sort(key=lambda episode: episode.number)
        results = {
            **summarize_episodes(episodes),
            **({"world": world_name} if world_name else {}),
            "replay_command": format_replay_command(config, episode_count),
            "episode_results": [describe_episode(episode) for episode in episodes],
        }
        log_failures(episodes, config, episode_count)
        _write_files(config, task, env, results, recorders)
    return results


def _load_policy(config: EvaluateConfig) -> Policy | None:
    """Return the policy that `config.policy` names, or None for a baseline."""
    return None if config.policy in BASELINE_NAMES else Policy.load(_get_policy_name(config))


def _select_task(config: EvaluateConfig, policy: Policy | None) -> TaskDefinition:
    name = config.env or (policy.spec.env if policy else "rover")
    return get_task(select_navigation_task(name) if policy and policy.spec.navigation else name)


def _get_policy_name(config: EvaluateConfig) -> str:
    if config.policy in SHIPPED and config.env:
        return get_task(config.env).select_shipped_policy(config.policy)
    return config.policy


def _build_env_arguments(
    config: EvaluateConfig, task: TaskDefinition, policy: Policy | None
) -> dict[str, Any]:
    """Merge, in rising precedence: the policy's or task's arguments, the flags, and --env-args."""
    arguments = task.filter_exportable_arguments(
        policy.spec.env_args
        if policy and policy.spec.env == task.name
        else task.defaults.get("env_args", {})
    )
    if config.gui:
        arguments |= task.get_real_time_arguments()
    flags = config.model_dump(include={"world", "robot", "start", "goal"}, exclude_none=True)
    run_robot = None if "robot" in flags | config.env_args else find_run_robot(config.policy)
    return task.build_evaluation_arguments(arguments, flags, config.env_args, run_robot)


def _get_episode_count(config: EvaluateConfig, task: TaskDefinition) -> int:
    """Return the size of the evaluation, of which `config.replay` may select one episode."""
    if config.episodes:
        episode_count = config.episodes
    elif config.gui and not config.replay:
        episode_count = task.gui_episode_count
    else:
        episode_count = 1 if config.start else DEFAULT_EPISODE_COUNT
    if config.replay and config.replay > episode_count:
        raise SettingsError(
            f"replay={config.replay} exceeds the episode count, {episode_count}. "
            "Give the same --episodes as in the evaluation."
        )
    return episode_count


def _make_env(
    config: EvaluateConfig,
    task: TaskDefinition,
    episode_count: int,
    arguments: dict[str, Any],
    epsilon: float,
) -> tuple[VectorEnv, int]:
    """Return the environment, and the number of its first episode.

    An episode that cannot be replayed alone is replayed with the others, until it ends.
    """
    if config.replay and episode_count > 1:
        # The random actions of all environments come from one generator.
        is_deterministic = not epsilon and config.policy != "random"
        index = config.replay - 1
        if is_deterministic and (env := task.make_replay_env(episode_count, index, arguments)):
            return env, config.replay
        if config.gui:
            raise SettingsError(
                "--gui can replay only a rover's episode without random actions or faults, because "
                "any other is simulated with the rest of its evaluation. Use --video."
            )
    return task.make_evaluation_env(episode_count, arguments), 1


def _check_policy_fits(policy: Policy, task_spec: TaskSpec, env_name: str, rectifies: bool) -> None:
    """Raise if `policy` does not match `task_spec`. If it `rectifies`, images may differ."""
    spec = policy.spec
    if spec.action_count != task_spec.action_count or not (
        rectifies or spec.observations == task_spec.observation_specs
    ):
        raise SettingsError(
            f"The policy's observations or actions differ from those of {env_name}. "
            f"It was trained on {spec.env}: remove --env and --env-args."
        )


def _create_recorders(
    config: EvaluateConfig, task: TaskDefinition, task_spec: TaskSpec
) -> dict[str, EpisodeRecorder]:
    """Return a recorder for each of the settings "video" and "report" that `config` has."""
    recorders = {}
    if config.video:
        if not task.has_camera(task_spec):
            name = task_spec.metadata.get("world") or task.name
            remedy = "Use --gui instead." if task.has_gui else "Remove --video."
            raise SettingsError(
                f"--video records camera frames, and {name} has no camera. {remedy}"
            )
        recorders["video"] = video.create_recorder(task.has_outcomes)
    if config.report:
        recorders["report"] = report.create_recorder(task.has_outcomes)
    return recorders


def _write_files(
    config: EvaluateConfig,
    task: TaskDefinition,
    env: VectorEnv,
    results: dict[str, Any],
    recorders: dict[str, EpisodeRecorder],
) -> None:
    def iterate_recordings(name: str, size: int) -> Iterator[tuple[Episode, EpisodeRecording]]:
        """Add each episode's floor plan, with `size` cells per side."""
        for episode, recording in recorders[name].iterate_recordings():
            yield episode, recording | task.compute_floor_plan(env, episode.info, size)

    fps = env.metadata.get("render_fps", DEFAULT_FPS)
    if config.report:
        names = (config.policy, config.world or task.name)
        title = " in ".join(Path(name).name if Path(name).exists() else name for name in names)
        recordings = iterate_recordings("report", report.PLAN_SIZE_PIXELS)
        report.write_report(config.report, title, results, recordings, fps)
    if config.video:
        video.write_video(config.video, iterate_recordings("video", video.HEIGHT_PIXELS), fps)
