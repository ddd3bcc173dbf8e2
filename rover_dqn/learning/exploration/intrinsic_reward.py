"""The networks of Agent57's intrinsic reward: embeddings and random network distillation (RND)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from rover_dqn.core.spaces import LAST_ACTION, LAST_REWARD, ArraySpec
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.learning.options import NetworkOptions
from rover_dqn.learning.replay.buffer import FrameStacks

EMBEDDING_SIZE = 32
INVERSE_DYNAMICS_HIDDEN_SIZE = 128
MAX_LIFELONG_MULTIPLIER = 5
ERROR_STATISTICS_SPAN_UPDATES = 100
# These keys reveal the action, so the inverse dynamics loss would teach the embedding nothing.
_ACTION_LEAKING_KEYS = (LAST_ACTION, LAST_REWARD, "commands")


def compute_lifelong_multiplier(errors: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return (1 + (errors - mean) / std).clamp(1, MAX_LIFELONG_MULTIPLIER)


class IntrinsicRewardModel(nn.Module):
    """Its networks read only the newest frame of a stack. `options` are the Q-network's."""

    error_moments: Tensor  # Moving averages of 1, of the RND error and of its square.

    def __init__(
        self, observation_specs: Mapping[str, ArraySpec], action_count: int, options: NetworkOptions
    ) -> None:
        super().__init__()
        input_specs = {
            key: spec for key, spec in observation_specs.items() if key not in _ACTION_LEAKING_KEYS
        } or observation_specs
        self._input_keys = list(input_specs)
        self.embedding_network = _build_feature_network(input_specs, options)
        self.rnd_predictor = _build_feature_network(input_specs, options)
        self.rnd_target = _build_feature_network(input_specs, options).requires_grad_(False)
        self.inverse_dynamics = nn.Sequential(
            nn.Linear(2 * EMBEDDING_SIZE, INVERSE_DYNAMICS_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(INVERSE_DYNAMICS_HIDDEN_SIZE, action_count),
        )
        self.register_buffer("error_moments", torch.zeros(3))

    def compute_embeddings(self, stacks: FrameStacks) -> Tensor:
        return self.embedding_network(self._select_newest_frames(stacks))

    @torch.no_grad()
    def compute_multipliers(self, stacks: FrameStacks) -> Tensor:
        """Return each observation's lifelong novelty, from 1 to `MAX_LIFELONG_MULTIPLIER`."""
        mean, mean_square = self.error_moments[1:] / self.error_moments[0].clamp(min=1e-12)
        std = (mean_square - mean**2).clamp(min=1e-24).sqrt()
        return compute_lifelong_multiplier(self._compute_rnd_errors(stacks), mean, std)

    def compute_loss(
        self, stacks: FrameStacks, actions: Tensor, next_stacks: FrameStacks
    ) -> Tensor:
        """Return the inverse dynamics loss plus the RND loss, and update `error_moments`."""
        embeddings = [self.compute_embeddings(stacks), self.compute_embeddings(next_stacks)]
        action_logits = self.inverse_dynamics(torch.cat(embeddings, dim=1))
        errors = self._compute_rnd_errors(next_stacks)
        with torch.no_grad():
            moments = torch.stack([torch.ones_like(errors), errors, errors**2]).mean(dim=1)
            self.error_moments.lerp_(moments, 1 / ERROR_STATISTICS_SPAN_UPDATES)
        return functional.cross_entropy(action_logits, actions) + errors.mean()

    def _compute_rnd_errors(self, stacks: FrameStacks) -> Tensor:
        frames = self._select_newest_frames(stacks)
        return (self.rnd_predictor(frames) - self.rnd_target(frames)).square().sum(dim=1)

    def _select_newest_frames(self, stacks: FrameStacks) -> FrameStacks:
        return {key: stacks[key][..., -1:] for key in self._input_keys}


def _build_feature_network(
    input_specs: Mapping[str, ArraySpec], options: NetworkOptions
) -> QNetwork:
    """Return the Q-network's convolutions and first hidden layer, with `EMBEDDING_SIZE` outputs."""
    feature_options = NetworkOptions(
        image_rows=options.image_rows,
        convolutions=options.convolutions,
        padding=options.padding,
        any_image_layout=options.any_image_layout,
        edges=options.edges,
        hidden=options.hidden[:1],
        layer_norm=options.layer_norm,
        dueling=False,
    )
    return QNetwork(input_specs, EMBEDDING_SIZE, feature_options)
