"""The settings of `train`, `evaluate` and `drive`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from gymnasium.vector import VectorEnv
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.envs.gazebo.options import (
    MAX_ROVERS,
    ROBOT_HELP,
    WORLD_HELP,
    WORLD_NAMES,
    RouteOptions,
    RoverOptions,
    WorldName,
)
from rover_dqn.errors import SettingsError
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.policy.lookup import RUNS_DIRECTORY, PolicyName, resolve_policy_name
from rover_dqn.policy.onnx_format import resolve_policy_path
from rover_dqn.tasks.base import TaskDefinition
from rover_dqn.tasks.registry import get_task, normalize_task_name
from rover_dqn.utils.settings import (
    Settings,
    UserPath,
    create_settings_class,
    flatten_settings,
    format_suggestion,
    normalize_case,
    require_output_file,
)

DEFAULT_ENV = "explore"
LearnerSettings = create_settings_class(LearnerOptions)


def normalize_world_name(world: Any) -> Any:
    is_name = isinstance(world, str) and not Path(world).is_file()
    return normalize_case(world, WORLD_NAMES) if is_name else world


def _normalize_agent_name(agent: str) -> str:
    if (agent := normalize_case(agent, AGENT_PRESETS)) not in AGENT_PRESETS:
        suggestion = format_suggestion(agent, AGENT_PRESETS)
        raise ValueError(
            f"there is no such agent.{suggestion} Use one of {', '.join(AGENT_PRESETS)}"
        )
    return agent


AgentName = Annotated[str, AfterValidator(_normalize_agent_name)]
EnvName = Annotated[str, AfterValidator(normalize_task_name)]
AnyCaseWorldName = Annotated[WorldName, BeforeValidator(normalize_world_name)]


class ValidationConfig(Settings):
    episodes: int = Field(64, ge=0, description="episodes in each validation; 0 for none")
    epsilon: float = Field(0, ge=0, le=1, description="their probability of a random action")
    first_steps: PositiveInt = Field(
        25_000, description="steps before the first; the interval then doubles"
    )
    longest_gap: PositiveInt = Field(100_000, description="maximum steps between validations")


class TrainConfig(Settings):
    common_names = (
        *("env", "agent", "minutes", "steps", "seed", "out", "resume", "init", "gui", "device"),
    )

    env: EnvName = Field(
        DEFAULT_ENV,
        description="explore, navigate, navigate-planar, rover, rover-goal, banana, visual-banana, "
        "a Unity world, or a Gymnasium id",
    )
    agent: AgentName | None = Field(
        None, description=f"{', '.join(AGENT_PRESETS)}; else the task's defaults"
    )
    seed: int = Field(0, ge=0, lt=2**63, description="the random seed")
    minutes: PositiveFloat | None = Field(None, description="total training time to stop at")
    steps: PositiveInt | None = Field(
        None, description="total environment steps to stop at; else no limit"
    )
    solved_at: float | None = Field(
        None, description="mean return of 100 episodes that solves the task"
    )
    out: UserPath = Field(RUNS_DIRECTORY, description="the run directory; else a new one in runs/")
    resume: bool = Field(False, description="continue the run in `out`, or the newest in runs/")
    init: (
        Annotated[Path, AfterValidator(resolve_policy_name), AfterValidator(resolve_policy_path)]
        | None
    ) = Field(None, description="a policy or run to start from; shipped, shipped-goal or newest")
    gui: bool = Field(False, description="show the fleet in the Gazebo GUI, or Unity's window")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto, cpu or cuda")
    threads: PositiveInt | None = Field(None, description="PyTorch threads; else half the cores")
    checkpoint_seconds: PositiveFloat = Field(30, description="seconds between checkpoints")
    num_envs: int = Field(16, ge=1, le=MAX_ROVERS, description="number of environments, or rovers")
    actors: int = Field(0, ge=0, le=1024, description="processes on Ray, each with `num_envs`")
    ray_address: str | None = Field(None, description="a cluster's HOST:PORT; else a private Ray")
    env_args: dict[str, Any] = Field({}, description="for a Gymnasium id or a Unity world")
    rover: RoverOptions = RoverOptions.parse_values({})
    learner: LearnerSettings = LearnerSettings.parse_values({})  # type: ignore[valid-type]
    validation: ValidationConfig = ValidationConfig.parse_values({})

    @classmethod
    def get_default_values(cls) -> dict[str, Any]:
        """Those of the default task. Each run has an `out` of its own."""
        task_defaults = flatten_settings(get_task(cls.model_fields["env"].default).defaults)
        return super().get_default_values() | task_defaults | {"out": None}

    @property
    def task(self) -> TaskDefinition:
        return get_task(self.env)

    @property
    def learner_options(self) -> LearnerOptions:
        return LearnerOptions(**dict(self.learner))

    @property
    def env_arguments(self) -> dict[str, Any]:
        """The arguments that the training and validation environments share."""
        section = self.task.settings_section
        return self.model_dump(include={section})[section]

    @property
    def training_env_arguments(self) -> dict[str, Any]:
        return self.env_arguments | (self.task.get_gui_arguments() if self.gui else {})

    @property
    def needs_local_simulator(self) -> bool:
        """False if every environment may run on another machine of a Ray cluster."""
        return bool(self.validation.episodes or not self.ray_address)

    def make_training_env(self) -> VectorEnv:
        return self.task.make_env(self.num_envs, self.training_env_arguments)

    def make_validation_env(self) -> VectorEnv:
        return self.task.make_evaluation_env(self.validation.episodes, self.env_arguments)

    def dump_stored_values(self) -> dict[str, Any]:
        """Return the contents of config.yaml. Without `out`, a run can move or seed another."""
        return self.model_dump(mode="json", exclude={"out", "resume"})

    def reject_unused_rover_settings(self, expected: RoverOptions) -> None:
        """Raise if the task ignores the `rover` section, and it differs from `expected`."""
        for key, value in self.rover if self.task.settings_section != "rover" else ():
            if value != getattr(expected, key):
                raise SettingsError(
                    f"rover.{key}={value!r} is for the rover, and has no effect on {self.env}. "
                    "Remove it."
                )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.gui and not self.task.has_gui:
            raise ValueError(
                f"The GUI shows only the rover and Unity builds, not {self.env}. Remove --gui"
            )
        if self.ray_address and not self.actors:
            raise ValueError(f"ray_address={self.ray_address} needs actors. Give --actors COUNT")
        if self.gui and self.actors:
            raise ValueError("The GUI cannot show actors. Remove --gui or --actors")
        if self.task.settings_section == "rover":
            if self.env_args:
                raise ValueError("The rover takes its arguments under 'rover', not 'env_args'")
        elif self.rover.robot or self.rover.world != "arenas":
            raise ValueError(f"A world and a robot are for the rover, not {self.env}")
        for key in self.task.unused_settings:
            section_name, name = key.split(".")
            section = getattr(self, section_name)
            if getattr(section, name) != type(section).model_fields[name].default:
                raise ValueError(
                    f"{key} has no effect on {self.env}. Remove it, or use --env rover"
                )
        if not self.rover.robot:
            self.rover.build_action_table(self.rover.make_robot())
        if self.rover.world in ("rooms", "crowd", "barn"):
            raise ValueError(f"{self.rover.world} is for evaluation only. Train in 'varied'")
        if self.learner_options.edges and self.learner_options.background:
            raise ValueError("learner.edges and learner.background are both true. Choose one")
        return self


class EvaluateConfig(RouteOptions):
    common_names = (
        *("world", "robot", "episodes", "seed", "report", "video", "gui", "replay"),
        *("start", "goal"),
    )

    policy: PolicyName = Field(
        description="a policy file or run; newest, shipped, shipped-goal, random or circle"
    )
    env: EnvName | None = Field(None, description="the environment; else the policy's own")
    world: AnyCaseWorldName | None = Field(None, description=f"{WORLD_HELP}; else arenas")
    robot: UserPath | None = Field(None, description=ROBOT_HELP)
    env_args: dict[str, Any] = Field(
        {}, description="the environment's arguments, such as '{renderer: ogre2}'"
    )
    episodes: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="episode count; else 100, but 1 with --start or --gui, and 3 in Unity's GUI",
    )
    epsilon: float | None = Field(
        None, ge=0, le=1, description="probability of a random action; else 0, or 0.05 for Atari"
    )
    seed: int = Field(0, ge=0, description="selects the arenas and the starts")
    replay: PositiveInt | None = Field(
        None, description="repeat only this episode of the evaluation that the other options give"
    )
    report: Annotated[UserPath, require_output_file(".html", ".htm")] | None = Field(
        None, description="an .html file for each episode's outcome, path and last frames"
    )
    video: Annotated[UserPath, require_output_file(".mp4", ".webm")] | None = Field(
        None, description="an .mp4 or .webm file for a few episodes, failures first"
    )
    gui: bool = Field(False, description="play in real time, in Gazebo's or Unity's window")


class DriveConfig(RouteOptions):
    policy: PolicyName = Field(
        "shipped", description="a policy file or run directory; shipped, shipped-goal or newest"
    )
    world: AnyCaseWorldName = Field("apartment", description=WORLD_HELP)
    robot: UserPath | None = Field(None, description=ROBOT_HELP)
    seed: int = Field(0, ge=0, description="selects the arena and the start")
    seconds: PositiveFloat | None = Field(
        None, description="simulated time to stop at; else no limit"
    )
    headless: bool = Field(False, description="run without the Gazebo GUI")
