"""Untrained rover policies, exported as a run exports them."""

import gymnasium
import torch

from rover_dqn.config.resolution import resolve_config
from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.robot_spec import DriveSpec
from rover_dqn.learning.export import export_policy
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.learning.networks.recurrent import RecurrentQNetwork
from rover_dqn.learning.processors.pipeline import ObservationPreprocessor
from rover_dqn.policy.spec import PolicySpec


def build_rover_policy(fixed_action=None, **learner_settings):
    """Return a network and its policy file's bytes. It selects `fixed_action`, if given."""
    adapter = AutoresetAdapter(gymnasium.make_vec("rover_dqn/Rover-v0", 1))
    action_count = adapter.action_count
    torch.manual_seed(0)
    options = resolve_config(
        {"env": "rover", "learner": {"estimator": "none"} | learner_settings}
    ).learner_options
    preprocessor = ObservationPreprocessor(
        adapter.observation_specs, action_count, options, adapter.env.metadata
    )
    network_type = RecurrentQNetwork if options.recurrent else QNetwork
    network = network_type(preprocessor.output_specs, action_count, options)
    if fixed_action is not None:
        # Raise the action's Q-value or, with C51, the logit of its highest atom.
        biases = network.head.bias.data.view(options.policies, action_count + options.dueling, -1)
        biases[0, fixed_action - action_count, -1] = 100
    spec = PolicySpec(
        env="rover",
        env_args={},
        observations=adapter.observation_specs,
        action_count=action_count,
        drive=DriveSpec.from_metadata(adapter.env),
        geometry=adapter.env.metadata["geometry"] if preprocessor.estimator_model else None,
    )
    return network, export_policy(network, preprocessor, spec)
