"""The recurrent Q-networks of R2D2 and Agent57."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.learning.networks.policy_family import compute_betas_and_gammas
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.learning.networks.value_rescaling import invert_rescaling
from rover_dqn.learning.options import RecurrentNetworkOptions

# For chrono initialization. With PyTorch's default, every LSTM cell decays within a few steps.
MAX_INITIAL_TIME_CONSTANT_STEPS = 100


class RecurrentQNetwork(QNetwork):
    """A Q-network with a residual LSTM before its head, which has outputs for each policy."""

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        action_count: int,
        options: RecurrentNetworkOptions,
    ) -> None:
        super().__init__(observation_specs, action_count, options, options.policies)
        self._policy_count, hidden_size = options.policies, options.hidden[-1]
        self.lstm, self.state_size = nn.LSTM(hidden_size, hidden_size), 2 * hidden_size
        input_bias, forget_bias, *_ = self.lstm.get_parameter("bias_hh_l0").data.chunk(4)
        input_bias.copy_(-forget_bias.uniform_(1, MAX_INITIAL_TIME_CONSTANT_STEPS).log_())

    def unroll_sequences(
        self, stacks: Mapping[str, Tensor], state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return rescaled values (time, sequence, policy, action) and the final state.

        The first axis of `stacks` is (time, sequence), flattened. `state` is (sequence,
        state_size): the LSTM's hidden state, then its cell state.
        """
        features = self.extract_features(stacks).float()
        with torch.autocast("cpu", enabled=False):
            inputs = features.view(-1, state.shape[0], features.shape[1])
            initial_state = [half.contiguous() for half in state[None].chunk(2, 2)]
            outputs, final_state = self.lstm(inputs, initial_state)
        values = self.apply_head(features + outputs.flatten(0, 1))
        values = values.view(inputs.shape[0], -1, self._policy_count, values.shape[1])
        return values, torch.cat(final_state, dim=2)[0]


class DecomposedQNetwork(nn.Module):
    """A network for the extrinsic reward and, if `options.policies` > 1, one for the intrinsic."""

    betas: Tensor

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        action_count: int,
        options: RecurrentNetworkOptions,
    ) -> None:
        super().__init__()
        self.options = options
        # The list keeps the element type, which `nn.ModuleList` does not.
        self._networks = [
            RecurrentQNetwork(observation_specs, action_count, options)
            for _ in range(min(options.policies, 2))
        ]
        self.q_networks = nn.ModuleList(self._networks)
        self.state_size = sum(network.state_size for network in self._networks)
        betas, _ = compute_betas_and_gammas(options)
        self.register_buffer("betas", torch.tensor(betas).float(), persistent=False)

    def forward(self, stacks: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        """Return rescaled values (time, sequence, network, policy, action) and the final state."""
        states = state.chunk(len(self._networks), dim=1)
        outputs = [
            network.unroll_sequences(stacks, network_state)
            for network, network_state in zip(self._networks, states, strict=True)
        ]
        values, final_states = zip(*outputs, strict=True)
        return torch.stack(values, dim=2), torch.cat(final_states, dim=1)

    def compute_q_values(self, values: Tensor) -> Tensor:
        """Return what each policy maximizes, (time, sequence, policy, action).

        With one network these remain rescaled, which does not change their order.
        """
        if len(self._networks) == 1:
            return values[:, :, 0]
        extrinsic, intrinsic = invert_rescaling(values).unbind(2)
        return extrinsic + self.betas[:, None] * intrinsic

    def combine_td_errors(self, td_errors: Tensor) -> Tensor:
        """Reduce `td_errors` (time, sequence, network, policy) to magnitudes (time, sequence)."""
        weights = torch.stack([torch.ones_like(self.betas), self.betas])[: len(self._networks)]
        return (td_errors * weights).sum(dim=2).abs().mean(dim=2)
