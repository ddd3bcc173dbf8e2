"""A minimal Q-network whose output a test can set."""

import torch

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.learning.networks.q_network import QNetwork

OBSERVATION = {"x": torch.zeros(1, 1)}


def build_two_action_network(options):
    return QNetwork({"x": ArraySpec((1,), "float32")}, 2, options)


def set_head_output(network, output):
    """Make the head of `network` return `output` for every input."""
    network.head.weight.data.zero_()
    network.head.bias.data = torch.tensor(output, dtype=torch.float32).flatten()
