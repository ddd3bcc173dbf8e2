"""The defaults of a new run, from its task, its robot, its initial policy and its agent."""

import logging
import secrets
import time
from collections.abc import Mapping
from typing import Any

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.config.run_config import find_run_robot
from rover_dqn.config.scaling import compute_scaled_defaults
from rover_dqn.config.schema import DEFAULT_ENV, TrainConfig
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import InvalidFrameError, SettingsError
from rover_dqn.learning.options import NO_ESTIMATOR
from rover_dqn.policy.lookup import RUNS_DIRECTORY, resolve_policy_name
from rover_dqn.policy.onnx_format import resolve_policy_path
from rover_dqn.tasks.navigation import NavigationTask, PlanarTask
from rover_dqn.tasks.registry import get_task
from rover_dqn.tasks.rover import FROM_SCRATCH_DEFAULTS, RoverTask, compute_camera_defaults
from rover_dqn.utils.settings import flatten_settings, merge_settings

DEFAULT_MINUTES = 3
# A pretrained policy needs little exploration, and would overfit a nearly empty replay buffer.
_FINE_TUNING = {"epsilon_start": 0.1, "warmup_steps": 10_000, "range_learning_rate": 0.01}
_NAVIGATION_FINE_TUNING = {"warmup_steps": 4000, "learning_rate": 1e-4, "steps_per_update": 8}
_RANGE_ESTIMATOR_KEYS = (
    *("estimator", "range_finder", "image_rows"),
    *("range_learning_rate", "warmup_steps"),
)
_ESTIMATOR_WARMUP_STEPS = 4000  # With a pretrained estimator, each step takes longer.

logger = logging.getLogger(__name__)


def apply_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Merge `settings` over the agent's preset, the settings of `init` and the task's defaults."""
    env = TrainConfig.parse_field("env", settings["env"]) if "env" in settings else None
    inherited: dict[str, Any] = {}
    robot, rover_settings = None, {"env": "rover", "rover": settings.get("rover") or {}}
    if (rover := TrainConfig.parse_values(rover_settings).rover).robot:
        robot = rover.make_robot()
    if init := TrainConfig.parse_field("init", settings.get("init")):
        name = resolve_policy_name(str(settings["init"]))
        inherited = merge_settings(_load_policy_settings(name, env))
        if "rover.robot" not in flatten_settings(settings) and (robot_path := find_run_robot(init)):
            inherited = merge_settings(inherited, {"rover.robot": robot_path})

    task = get_task(env or TrainConfig.parse_field("env", inherited.get("env", DEFAULT_ENV)))
    run_name = f"{task.run_name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    defaults: dict[str, Any] = {
        "out": RUNS_DIRECTORY / run_name,
        "learner": AGENT_PRESETS.get(TrainConfig.parse_field("agent", settings.get("agent")), {}),
    }
    if settings.get("minutes") or settings.get("steps"):
        defaults |= {"minutes": None, "steps": None}
    elif not task.defaults.keys() & {"minutes", "steps"}:
        defaults["minutes"] = DEFAULT_MINUTES
    if "learner.gamma" in flatten_settings(
        settings
    ):  # A task's value support suits its own discount.
        defaults["learner.support"] = ()
    if TrainConfig.parse_field("actors", settings.get("actors") or 0) and isinstance(
        task, RoverTask
    ):
        defaults["rover.servers"] = 1  # Each actor has one core.
    if robot and (fault := _find_estimator_fault(robot)):
        if _has_estimator(inherited, settings):
            raise SettingsError(
                f"learner.estimator cannot serve this robot: {fault}. Set it to {NO_ESTIMATOR}."
            )
        if _has_estimator(task.defaults, inherited, defaults, settings):
            logger.warning("This run learns a range estimator of its own, because %s.", fault)
            defaults["learner.estimator"] = NO_ESTIMATOR
    has_estimator = _has_estimator(task.defaults, inherited, defaults, settings)
    if has_estimator and init:
        inherited["learner"]["warmup_steps"] = _ESTIMATOR_WARMUP_STEPS
        if not _has_estimator(inherited):  # The policy's image is cropped.
            inherited.get("rover", {}).pop("image_size", None)
    takes_whole_frame = has_estimator or isinstance(task, NavigationTask)
    merged = merge_settings(
        task.defaults,
        FROM_SCRATCH_DEFAULTS if isinstance(task, RoverTask) and not takes_whole_frame else {},
        compute_camera_defaults(robot, takes_whole_frame) if robot else {},
        *(inherited, defaults, settings),
    )
    if not task.scales_with_cores:
        return merged
    return merge_settings(merged, compute_scaled_defaults(merged, settings))


def _has_estimator(*layers: Mapping[str, Any]) -> bool:
    """Return whether the merged `layers` of settings name a pretrained range estimator."""
    values = flatten_settings(merge_settings(*layers))
    return values.get("learner.estimator", NO_ESTIMATOR) != NO_ESTIMATOR


def _find_estimator_fault(robot: Robot) -> str:
    """Return the limit of a pretrained estimator that the robot's camera exceeds, or ""."""
    from rover_dqn.perception.camera_limits import check_camera_limits  # OpenCV is slow to load.

    try:
        check_camera_limits(robot.get_intrinsics(), robot.geometry)
    except InvalidFrameError as error:
        return str(error).partition(";")[0]
    return ""


def _load_policy_settings(policy_path: str, env: str | None) -> dict[str, Any]:
    """Return the settings that continue a policy's training, on `env` or else on its own task."""
    from rover_dqn.policy.frozen import Policy  # ONNX Runtime is slow to load.

    spec = Policy.load(policy_path).spec
    if not spec.learner:
        raise SettingsError(f"{policy_path} is older than --init. Continue its run with --resume.")
    # A policy file with no vector_scale has unscaled inputs, whatever its task's default is.
    task, learner = get_task(spec.env), _FINE_TUNING | {"vector_scale": 1} | spec.learner
    learner["estimator"] = str(resolve_policy_path(policy_path)) if spec.geometry else NO_ESTIMATOR
    if env and bool(spec.navigation) != isinstance(get_task(env), NavigationTask | PlanarTask):
        raise SettingsError(
            f"The policy of --init, which is for {spec.env}, has other observations than {env}. "
            "Remove --env."
        )
    if spec.navigation:
        return {"env": spec.env, "learner": learner | _NAVIGATION_FINE_TUNING}
    if env and env != spec.env and all(isinstance(t, RoverTask) for t in (task, get_task(env))):
        # Only the range estimator transfers between the rover's tasks.
        return {
            "learner": {key: learner[key] for key in _RANGE_ESTIMATOR_KEYS},
            "rover": {"image_size": spec.env_args["image_size"]},
        }
    arguments = task.filter_exportable_arguments(spec.env_args)
    return {"env": spec.env, "learner": learner, task.settings_section: arguments}
