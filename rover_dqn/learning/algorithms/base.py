"""What all learners share: the online, target and EMA networks, and the optimizer."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rover_dqn.learning.networks.encoders import ImageEncoder
from rover_dqn.learning.networks.noisy_linear import set_noise_generator
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.learning.networks.recurrent import DecomposedQNetwork
from rover_dqn.learning.options import UpdateOptions
from rover_dqn.learning.replay.buffer import FrameStacks, TransitionBatch
from rover_dqn.learning.replay.sequence_buffer import SequenceBatch
from rover_dqn.learning.torch_utils.cuda_graphs import CudaGraphCache
from rover_dqn.learning.torch_utils.devices import copy_to_device, is_bfloat16_faster
from rover_dqn.learning.torch_utils.weights import (
    EMA_UPDATE_INTERVAL,
    get_state_arrays,
    load_state_arrays,
    update_ema,
)

NetworkT = TypeVar("NetworkT", QNetwork, DecomposedQNetwork)
BatchT = TypeVar("BatchT", TransitionBatch, SequenceBatch)
ModuleT = TypeVar("ModuleT", bound=nn.Module)


class BaseLearner(Generic[NetworkT, BatchT]):
    """Trains `network`, and `auxiliary_modules` by `_compute_auxiliary_loss`."""

    def __init__(
        self,
        network: NetworkT,
        device: torch.device,
        options: UpdateOptions,
        auxiliary_modules: Mapping[str, nn.Module] = {},
    ) -> None:
        self._options, self.device, self.auxiliary_modules = options, device, auxiliary_modules
        self.online: NetworkT = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.target: NetworkT = copy.deepcopy(self.online).requires_grad_(False)
        # The greedy policy of the latest weights is erratic; that of their moving average is not.
        self.ema_network: NetworkT = copy.deepcopy(self.target)
        for network_copy in (self.target, self.ema_network):
            for lstm in _find_submodules(network_copy, nn.LSTM):
                lstm.flatten_parameters()  # cuDNN needs contiguous weights, which deepcopy splits.
        self.noise_generator = torch.Generator(device)
        self._graph_cache = CudaGraphCache(device, self.noise_generator)
        set_noise_generator(self.online, self.noise_generator)
        set_noise_generator(self.target, self.noise_generator)
        self.update_count = 0
        self.loss = torch.zeros(())
        # Small linear layers gain less from bfloat16 than the casts cost.
        has_convolutions = bool(_find_submodules(network, ImageEncoder))
        self._uses_bfloat16 = has_convolutions and is_bfloat16_faster(device)
        if self._uses_bfloat16:
            # Otherwise autocast would cast these constant weights again for every update.
            for q_network in _find_submodules(self.target, QNetwork):
                for weight in q_network.torso.parameters():
                    weight.data = weight.bfloat16() if weight.dim() > 1 else weight

    @property
    def acting_network(self) -> NetworkT:
        # A noisy network explores by its noise, which the EMA network does not sample.
        uses_ema = self._options.act_on_average and not self.online.options.noisy
        return self.ema_network if uses_ema else self.online

    @property
    def export_network(self) -> QNetwork:
        """The EMA network for the extrinsic reward."""
        return _find_submodules(self.ema_network, QNetwork)[0]

    def share_online_network(self) -> None:
        """Use the online network as target and EMA network, since an actor receives only one."""
        self.target = self.ema_network = self.online

    @torch.no_grad()
    def compute_priorities(self, batch: BatchT) -> np.ndarray:
        return self._compute_losses(batch)[1].cpu().numpy()

    def update_weights(self, batch: BatchT) -> Tensor:
        """Take a gradient step, and return the priorities on the device without synchronizing."""
        self.loss, priorities = self._graph_cache.run_function(self._run_gradient_step, batch)
        self.update_count += 1
        if self.update_count % self._options.target_every == 0:
            self.target.load_state_dict(self.online.state_dict())
        if self.update_count % EMA_UPDATE_INTERVAL == 0:
            update_ema(self.ema_network, self.online, self.update_count, self._options.average_over)
        return priorities

    def fit_background(self, stacks: FrameStacks) -> None:
        """Make every network subtract the median image of `stacks`."""
        for network in (self.online, self.target, self.ema_network):
            for q_network in _find_submodules(network, QNetwork):
                q_network.fit_background(self._copy_stacks_to_device(stacks))

    def state_dict(self) -> dict[str, Any]:
        return get_state_arrays(self._get_stateful_objects()) | {"updates": self.update_count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.update_count = state["updates"]
        load_state_arrays(self._get_stateful_objects(), state)
        self._graph_cache.clear_graphs()

    def _compute_losses(self, batch: BatchT) -> tuple[Tensor, Tensor]:
        """Return the loss and the priority of each sample of `batch`."""
        raise NotImplementedError

    def _compute_auxiliary_loss(self, batch: BatchT) -> Tensor | None:
        return None

    def _run_gradient_step(self, batch: BatchT) -> tuple[Tensor, Tensor]:
        losses, priorities = self._compute_losses(batch)
        if batch.weight is not None:
            losses = losses * copy_to_device(batch.weight, self.device)
        loss = losses.mean()
        auxiliary_loss = self._compute_auxiliary_loss(batch)
        self._optimizer.zero_grad()
        (loss if auxiliary_loss is None else loss + auxiliary_loss).backward()
        self._optimizer.step()
        return loss.detach(), priorities

    def _enable_autocast(self) -> torch.autocast:
        return torch.autocast("cpu", enabled=self._uses_bfloat16)

    def _copy_stacks_to_device(self, stacks: FrameStacks) -> FrameStacks:
        return {key: copy_to_device(stack, self.device) for key, stack in stacks.items()}

    def _get_stateful_objects(self) -> dict[str, Any]:
        """Return the modules and the optimizer, by their keys in a checkpoint."""
        return {
            "online": self.online,
            "target": self.target,
            "average": self.ema_network,
            "optimiser": self._optimizer,
            **self.auxiliary_modules,
        }

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """Created on first use: its imports take a second, and actors need no optimizer."""
        options = self._options
        parameters = [
            parameter
            for module in (self.online, *self.auxiliary_modules.values())
            for parameter in module.parameters()
            if parameter.requires_grad
        ]
        arguments: dict[str, Any] = {
            "lr": options.learning_rate,
            "eps": options.optimiser_epsilon,
            "capturable": self.device.type == "cuda",
        }
        if options.optimiser == "rmsprop":
            return torch.optim.RMSprop(parameters, alpha=0.95, centered=True, **arguments)
        return torch.optim.AdamW(
            parameters, weight_decay=options.weight_decay, fused=True, **arguments
        )


def _find_submodules(network: nn.Module, module_type: type[ModuleT]) -> list[ModuleT]:
    return [module for module in network.modules() if isinstance(module, module_type)]
