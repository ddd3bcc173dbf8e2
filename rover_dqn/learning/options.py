"""The learner's options, as plain dataclasses so that the learner runs without pydantic.

Each component takes the class that holds its own options. `LearnerOptions` inherits all of them.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from rover_dqn.errors import SettingsError

MAX_GRID_SIZE = 256
NO_ESTIMATOR = "none"
# Trained weights are valid only with the values that these options had in training.
_MODEL_OPTION_NAMES = (
    *("dueling", "c51", "atoms", "support", "gamma", "clip_rewards", "frame_stack"),
    *("past_actions", "patches", "range_finder", "augment", "recurrent", "policies"),
    *("past_rewards", "convolutions", "padding", "any_image_layout", "image_rows", "edges"),
    *("background", "hidden", "layer_norm", "vector_scale"),
)


def _define_option(default: Any, description: str, **limits: float) -> Any:
    """Return a dataclass field. `limits` are arguments of pydantic's `Field`, for user input."""
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True)
class ImageCropOptions:
    image_rows: tuple[float, float] = _define_option(
        (0.0, 1.0), "vertical image crop: [top, bottom], as fractions of the height"
    )

    def compute_image_crop(self, image_height: int) -> slice:
        """Return `image_rows` as a slice of pixel rows."""
        top, bottom = self.image_rows
        return slice(round(top * image_height), round(bottom * image_height))


@dataclass(frozen=True)
class PreprocessorOptions(ImageCropOptions):
    past_actions: bool = _define_option(False, "add the previous action to each observation")
    past_rewards: bool = _define_option(
        False, "add the previous reward to each observation, except for a robot"
    )
    patches: tuple[int, ...] = _define_option(
        (), "color grid: [rows, columns] of yellow, blue and dark cells that replace the image"
    )
    estimator: str = _define_option(
        NO_ESTIMATOR,
        "frozen range estimator whose ranges replace the image: shipped, its file or directory, or "
        "none",
        min_length=1,
    )
    range_finder: tuple[int, ...] = _define_option(
        (), "four channel counts of a small range estimator, learned if `estimator` is none"
    )
    # Not a setting: the contents of `estimator`, for a resumed run and for actors on other hosts.
    estimator_model: bytes = field(default=b"", repr=False)

    @property
    def has_pretrained_estimator(self) -> bool:
        return self.estimator != NO_ESTIMATOR


@dataclass(frozen=True)
class SamplingOptions:
    """These determine which rows of a buffer can be sampled, and their initial weight."""

    recurrent: bool = _define_option(
        False, "R2D2: an LSTM that is trained on sequences, with value rescaling"
    )
    burn_in: int = _define_option(
        20, "steps before a sequence that only update the recurrent state", ge=0, le=1000
    )
    actor_priorities: bool = _define_option(False, "actors compute the initial priorities")


@dataclass(frozen=True)
class RangeTrainingOptions(SamplingOptions):
    range_steps_per_update: float = _define_option(
        20, "environment steps per update of the range estimator", gt=0
    )
    range_learning_rate: float = _define_option(
        0.02, "learning rate of the range estimator, for Muon", gt=0
    )
    range_frames: int = _define_option(
        80_000, "capacity of the range estimator's frame buffer", ge=1000
    )


@dataclass(frozen=True)
class EncoderOptions(ImageCropOptions):
    frame_stack: int = _define_option(
        1, "consecutive observations in the network's input", ge=1, le=64
    )
    vector_scale: float = _define_option(
        1.0, "factor for observations that are neither images nor discrete", gt=0
    )
    convolutions: tuple[tuple[int, int, int], ...] = _define_option(
        ((32, 4, 4), (32, 3, 2), (32, 3, 1)), "(channels, kernel size, stride) of each convolution"
    )
    padding: bool = _define_option(True, "pad the convolutions")
    any_image_layout: bool = _define_option(
        True, "treat grayscale and channels-first uint8 arrays as images too"
    )
    edges: bool = _define_option(False, "replace an image's colors with its gradient magnitudes")
    background: bool = _define_option(False, "subtract the median image (background subtraction)")


@dataclass(frozen=True)
class NetworkOptions(EncoderOptions):
    hidden: tuple[int, ...] = _define_option(
        (128, 128), "sizes of the hidden linear layers", min_length=1
    )
    layer_norm: bool = _define_option(True, "layer normalization after each hidden layer")
    dueling: bool = _define_option(True, "dueling head: separate value and advantage outputs")
    c51: bool = _define_option(False, "distributional head: learn the distribution of returns")
    atoms: int = _define_option(51, "number of atoms in C51's distribution", ge=2, le=1001)
    support: tuple[float, ...] = _define_option(
        (), "[minimum, maximum] of C51's atoms, or [] to fit them to the task"
    )
    noisy: bool = _define_option(False, "NoisyNet: explore with learned noise on linear layers")
    noise_sigma: float = _define_option(0.5, "initial scale of the NoisyNet noise", gt=0)


@dataclass(frozen=True)
class PolicyFamilyOptions:
    gamma: float = _define_option(0.99, "discount factor", ge=0, le=1)
    policies: int = _define_option(
        1, "size of the policy family; all but the first add an intrinsic reward", ge=1, le=64
    )
    novelty_weight: float = _define_option(0.3, "maximum weight of the intrinsic reward", ge=0)
    explorer_horizon: float = _define_option(
        0.3, "horizon of the most exploratory policy, as a fraction of gamma's", gt=0, le=1
    )


@dataclass(frozen=True)
class RecurrentNetworkOptions(PolicyFamilyOptions, NetworkOptions):
    """A recurrent network has outputs for each policy of a family."""


@dataclass(frozen=True)
class UpdateOptions:
    double: bool = _define_option(True, "Double DQN: the online network selects the next action")
    n_step: int = _define_option(3, "rewards summed before bootstrapping", ge=1, le=100)
    retrace: float = _define_option(0, "Retrace lambda; 0 selects n-step returns", ge=0, le=1)
    trace: int = _define_option(40, "sequence length: steps that enter the loss", ge=1, le=1000)
    optimiser: Literal["adam", "rmsprop"] = _define_option(
        "adam", "optimizer: adam (AdamW) or rmsprop (centered RMSprop)"
    )
    learning_rate: float = _define_option(1e-3, "learning rate", gt=0)
    optimiser_epsilon: float = _define_option(
        1e-8, "optimizer epsilon, added to the denominator", gt=0
    )
    weight_decay: float = _define_option(0.0, "decoupled weight decay, for adam", ge=0)
    target_every: int = _define_option(50, "target network update interval, in updates", gt=0)
    average_over: int = _define_option(
        500, "span, in updates, of the exponential moving average (EMA) that is exported", gt=0
    )
    act_on_average: bool = _define_option(False, "act with the EMA weights in training too")


@dataclass(frozen=True)
class ExplorationOptions:
    epsilon_start: float = _define_option(1, "initial probability of a random action", ge=0, le=1)
    epsilon_end: float = _define_option(0.05, "final probability of a random action", ge=0, le=1)
    epsilon_steps: int = _define_option(20_000, "steps from epsilon_start to epsilon_end", gt=0)
    epsilon_ladder: bool = _define_option(
        False, "per-environment epsilon: each environment has its own final value, as in Ape-X"
    )
    bandit_window: int = _define_option(
        90, "window, in episodes, of the bandit that selects each episode's policy", gt=0
    )
    bandit_epsilon: float = _define_option(
        0.5, "probability that the bandit selects a random policy", ge=0, le=1
    )


# Help texts and config.yaml list the fields of the last base class first.
@dataclass(frozen=True)
class LearnerOptions(
    ExplorationOptions,
    UpdateOptions,
    RecurrentNetworkOptions,
    RangeTrainingOptions,
    PreprocessorOptions,
):
    sequences: int = _define_option(16, "batch size of a recurrent agent", ge=1, le=4096)
    batch_size: int = _define_option(128, "transitions per update", ge=1, le=65536)
    steps_per_update: float = _define_option(16, "environment steps per update", gt=0)
    clip_rewards: bool = _define_option(False, "clip training rewards to [-1, 1]")
    augment: bool = _define_option(
        False, "data augmentation of a robot's frames: mirroring, color jitter and noise"
    )
    new_worlds_every: int = _define_option(
        0, "steps between resets with a new seed; 0 disables them", ge=0
    )

    replay_size: int = _define_option(100_000, "replay buffer capacity, in steps", gt=0)
    warmup_steps: int = _define_option(1000, "steps collected before the first update", gt=0)
    prioritized: bool = _define_option(False, "prioritized experience replay")
    priority_alpha: float = _define_option(0.6, "priority exponent", ge=0, le=1)
    priority_beta: float = _define_option(0.4, "initial importance-sampling exponent", ge=0, le=1)
    priority_steps: int = _define_option(100_000, "steps to anneal priority_beta to 1", gt=0)

    def get_model_settings(self) -> dict[str, Any]:
        """Return the options that must keep their values for trained weights to be valid."""
        return {name: getattr(self, name) for name in _MODEL_OPTION_NAMES}

    def __post_init__(self) -> None:
        self._validate_values()
        self._validate_combinations()

    def _validate_values(self) -> None:
        if not 0 <= self.image_rows[0] < self.image_rows[1] <= 1:
            raise SettingsError(
                f"learner.image_rows={list(self.image_rows)} must be two increasing fractions "
                "from 0 to 1, such as [0.2, 0.7]."
            )
        if self.warmup_steps > self.replay_size // 2:
            raise SettingsError(
                f"learner.replay_size={self.replay_size} is less than 2 * learner.warmup_steps="
                f"{2 * self.warmup_steps}. Increase replay_size or decrease warmup_steps."
            )
        if self.support and not (len(self.support) == 2 and self.support[0] < self.support[1]):
            raise SettingsError(
                f"learner.support={list(self.support)} must be two rising returns, "
                "such as [-10, 10]."
            )
        if self.patches and not (
            len(self.patches) == 2 and 0 < min(self.patches) <= max(self.patches) <= MAX_GRID_SIZE
        ):
            raise SettingsError(
                f"learner.patches={list(self.patches)} must be two counts from 1 to "
                f"{MAX_GRID_SIZE}, such as [7, 21]."
            )
        if self.range_finder and not (len(self.range_finder) == 4 and min(self.range_finder) > 0):
            raise SettingsError(
                f"learner.range_finder={list(self.range_finder)} must be [] or four positive "
                "channel counts, such as [16, 32, 32, 64]."
            )
        if min(sum(self.convolutions, self.hidden)) < 1:
            raise SettingsError(
                f"Every size in learner.hidden={list(self.hidden)} and learner.convolutions="
                f"{[list(layer) for layer in self.convolutions]} must be over 0."
            )

    def _validate_combinations(self) -> None:
        for name in ("patches", "edges", "background"):
            if self.has_pretrained_estimator and getattr(self, name):
                raise SettingsError(
                    f"learner.{name} conflicts with learner.estimator={self.estimator}. Disable "
                    f"{name}, or set learner.range_finder to [] and learner.estimator to none."
                )
            if self.range_finder and getattr(self, name):
                raise SettingsError(
                    f"learner.{name} conflicts with learner.range_finder={list(self.range_finder)}"
                    f". Disable {name}, or set learner.range_finder to []."
                )
        for name in ("patches", "past_actions", "recurrent"):
            if self.augment and getattr(self, name):
                raise SettingsError(
                    f"learner.{name} conflicts with learner.augment=true. "
                    f"Disable {name}, or set learner.augment to false."
                )
        if self.recurrent and self.c51:
            raise SettingsError(
                "learner.recurrent=true conflicts with learner.c51=true. Set one of them to false."
            )
        if (self.retrace or self.policies > 1) and not self.recurrent:
            raise SettingsError(
                f"learner.retrace={self.retrace} with learner.policies={self.policies} requires "
                "a recurrent network. Set learner.recurrent to true."
            )
        if self.actor_priorities and not self.prioritized:
            raise SettingsError(
                "learner.actor_priorities=true requires prioritized replay. "
                "Set learner.prioritized to true."
            )
