"""Moving averages of weights, and the state of modules and optimizers as NumPy arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

EMA_UPDATE_INTERVAL = 10


@torch.no_grad()
def update_ema(
    ema_network: nn.Module, online_network: nn.Module, update_count: int, max_span: int
) -> None:
    """Update the exponential moving average. Call this every `EMA_UPDATE_INTERVAL` updates.

    Weights improve quickly at first, so the span is a tenth of `update_count`, up to `max_span`.
    """
    rate = min(EMA_UPDATE_INTERVAL / min(max_span, update_count / 10), 1)
    for ema_tensor, online_tensor in zip(
        ema_network.state_dict().values(), online_network.state_dict().values(), strict=True
    ):
        if ema_tensor.is_floating_point():
            ema_tensor.lerp_(online_tensor, rate)


def get_state_arrays(stateful_objects: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `state_dict` of each module or optimizer, with float32 arrays for tensors."""
    states = {name: stateful.state_dict() for name, stateful in stateful_objects.items()}
    return _convert_leaves(states, Tensor, lambda tensor: tensor.cpu().float().numpy())


def load_state_arrays(stateful_objects: Mapping[str, Any], states: Mapping[str, Any]) -> None:
    """Load a result of `get_state_arrays`, which may come from another device."""
    for name, stateful in stateful_objects.items():
        state = _convert_leaves(states[name], np.ndarray, torch.tensor)
        if isinstance(stateful, torch.optim.Optimizer):
            _load_optimizer_state(stateful, state)
        else:
            stateful.load_state_dict(state)


def _load_optimizer_state(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    # The stored parameter groups hold device-specific settings, such as `capturable`.
    optimizer.load_state_dict(state | {"param_groups": optimizer.state_dict()["param_groups"]})
    # Fused Adam pairs moments with weights by memory offset, so their strides must be equal.
    for parameter, moments in optimizer.state.items():
        for key in moments.keys() - {"step"}:
            moments[key] = torch.empty_like(parameter).copy_(moments[key])


def _convert_leaves(node: Any, leaf_type: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(node, Mapping):
        return {key: _convert_leaves(value, leaf_type, convert) for key, value in node.items()}
    return convert(node) if isinstance(node, leaf_type) else node
