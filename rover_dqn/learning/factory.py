"""Construction of the preprocessor, learner and replay buffer for a task."""

from typing import Any, NamedTuple

import torch

from rover_dqn.core.steps import TaskSpec
from rover_dqn.learning.algorithms.dqn import DQNLearner
from rover_dqn.learning.algorithms.r2d2 import R2D2Learner
from rover_dqn.learning.exploration.intrinsic_reward import IntrinsicRewardModel
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.learning.networks.recurrent import DecomposedQNetwork
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.processors.pipeline import ObservationPreprocessor
from rover_dqn.learning.replay.buffer import ReplayBuffer
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.learning.replay.sequence_buffer import SequenceReplayBuffer
from rover_dqn.learning.torch_utils.devices import CPU


class AgentComponents(NamedTuple):
    """The agent has one set of these, and each of its actors has another."""

    options: LearnerOptions
    preprocessor: ObservationPreprocessor
    learner: DQNLearner | R2D2Learner
    replay: ReplayBuffer

    def get_inference_modules(self) -> dict[str, Any]:
        """Return the modules whose weights an actor needs."""
        return {
            "network": self.learner.acting_network,
            "preprocessor": self.preprocessor,
            **self.learner.auxiliary_modules,
        }


def build_components(
    task_spec: TaskSpec,
    options: LearnerOptions,
    replay_capacity: int,
    seed: int,
    device: torch.device,
) -> AgentComponents:
    """Initialize the weights from `seed`, leaving PyTorch's global random state unchanged."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        preprocessor = ObservationPreprocessor(
            task_spec.observation_specs,
            task_spec.action_count,
            options,
            task_spec.metadata,
        )
        network_arguments = preprocessor.output_specs, task_spec.action_count, options
        replay_arguments = (
            preprocessor.output_specs,
            task_spec.env_count,
            replay_capacity,
            ReplayOptions.from_learner_options(options),
            CPU if options.augment else device,  # Augmentation runs on the host.
        )
        learner: DQNLearner | R2D2Learner
        replay: ReplayBuffer
        if options.recurrent:
            network = DecomposedQNetwork(*network_arguments)
            intrinsic_reward_model = (
                IntrinsicRewardModel(*network_arguments) if options.policies > 1 else None
            )
            learner = R2D2Learner(network, intrinsic_reward_model, device, options)
            replay = SequenceReplayBuffer(*replay_arguments, network.state_size)
        else:
            replay = ReplayBuffer(*replay_arguments)
            learner = DQNLearner(QNetwork(*network_arguments), device, options)
    return AgentComponents(options, preprocessor, learner, replay)
