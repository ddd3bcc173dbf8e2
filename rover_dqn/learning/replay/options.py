"""The options that determine how a replay buffer is read and sampled."""

from dataclasses import dataclass
from typing import Self

from rover_dqn.learning.options import LearnerOptions


@dataclass(frozen=True)
class ReplayOptions:
    """A transition is a sequence of length 1 with no burn-in."""

    frame_stack: int = 1
    n_step: int = 1
    gamma: float = 0.99
    burn_in: int = 0
    sequence_length: int = 1
    priority_alpha: float = 0.6
    actor_priorities: bool = False

    @classmethod
    def from_learner_options(cls, options: LearnerOptions) -> Self:
        return cls(
            frame_stack=options.frame_stack,
            n_step=options.n_step,
            gamma=options.gamma,
            burn_in=options.burn_in if options.recurrent else 0,
            sequence_length=options.trace if options.recurrent else 1,
            priority_alpha=options.priority_alpha,
            actor_priorities=options.actor_priorities,
        )

    @property
    def history_length(self) -> int:
        """The number of rows that a sample reads before its first row."""
        return self.frame_stack - 1 + self.burn_in

    @property
    def lookahead_length(self) -> int:
        """The number of rows that a sample reads after its first row."""
        return self.n_step + self.sequence_length - 1
