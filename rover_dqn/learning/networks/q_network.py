"""The feedforward Q-network, with optional dueling, distributional and noisy layers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rover_dqn.core.spaces import ACTION_MASK, ArraySpec
from rover_dqn.learning.networks.encoders import ImageEncoder, build_encoder
from rover_dqn.learning.networks.noisy_linear import NoisyLinear
from rover_dqn.learning.options import NetworkOptions


def mask_q_values(q_values: Tensor, observation: Mapping[str, Tensor]) -> Tensor:
    """Set the Q-values of the actions that `observation` masks to -inf, for use with argmax.

    `q_values` is (row, action), or (time, sequence, policy, action) with a mask row for each time
    and sequence. An all-false mask row allows every action. No branch depends on a tensor's values.
    """
    if (allowed_mask := observation.get(ACTION_MASK)) is None:
        return q_values
    forbidden_mask = ~allowed_mask & allowed_mask.any(dim=1, keepdim=True)
    if q_values.dim() == 4:
        forbidden_mask = forbidden_mask.view(*q_values.shape[:2], 1, -1)
    return q_values.masked_fill(forbidden_mask, -torch.inf)


class QNetwork(nn.Module):
    """An encoder for each observation key, then hidden layers (`torso`), then `head`."""

    support: Tensor

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        action_count: int,
        options: NetworkOptions,
        policy_count: int = 1,
    ) -> None:
        super().__init__()
        self.options = options
        self._observation_keys = list(observation_specs)
        self._outputs_per_policy = action_count + options.dueling
        sigma = options.noisy * options.noise_sigma
        encoders = [build_encoder(spec, options) for spec in observation_specs.values()]
        self.encoders = nn.ModuleList(encoders)
        self.torso = nn.Sequential()
        feature_count = sum(encoder.output_size for encoder in encoders)
        for hidden_size in options.hidden:
            norm = nn.LayerNorm(hidden_size) if options.layer_norm else nn.Identity()
            self.torso.extend([NoisyLinear(feature_count, hidden_size, sigma), norm, nn.ReLU()])
            feature_count = hidden_size
        atom_count = options.atoms if options.c51 else 1
        output_count = policy_count * self._outputs_per_policy * atom_count
        self.head = NoisyLinear(feature_count, output_count, sigma)
        self.head.weight.data *= 0.1
        if options.c51:
            low, high = options.support or (-1, 1)
            self.register_buffer("support", torch.linspace(low, high, atom_count))

    def forward(self, stacks: Mapping[str, Tensor]) -> Tensor:
        """Return Q-values (batch, action), or C51's log-probabilities (batch, action, atom)."""
        return self.apply_head(self.extract_features(stacks))

    def extract_features(self, stacks: Mapping[str, Tensor]) -> Tensor:
        encodings = [
            encoder(stacks[key])
            for key, encoder in zip(self._observation_keys, self.encoders, strict=True)
        ]
        return self.torso(torch.cat(encodings, dim=1) if len(encodings) > 1 else encodings[0])

    def apply_head(self, features: Tensor) -> Tensor:
        """Return outputs as `forward` does, with `policy_count` rows per row of `features`."""
        if self.options.c51:
            output = self.head(features).float()
            output = output.view(-1, self._outputs_per_policy, self.options.atoms)
        else:
            # Unlike logits, Q-values differ between actions by less than bfloat16 resolves.
            with torch.autocast("cpu", enabled=False):
                output = self.head(features.float()).view(-1, self._outputs_per_policy)
        if self.options.dueling:
            value, advantage = output[:, :1], output[:, 1:]
            output = value + advantage - advantage.mean(dim=1, keepdim=True)
        return output.log_softmax(dim=2) if self.options.c51 else output

    def fit_background(self, stacks: Mapping[str, Tensor]) -> None:
        for key, encoder in zip(self._observation_keys, self.encoders, strict=True):
            if isinstance(encoder, ImageEncoder):
                encoder.fit_background(stacks[key])

    def compute_q_values(self, output: Tensor) -> Tensor:
        """Return the Q-values (batch, action) of an `output` of `forward`."""
        return (output.exp() * self.support).sum(dim=2) if self.options.c51 else output
