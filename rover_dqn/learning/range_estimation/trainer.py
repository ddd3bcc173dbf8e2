"""Supervised training of the range estimator on the simulator's ground-truth ranges."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.learning.options import RangeTrainingOptions
from rover_dqn.learning.range_estimation.model import BEAM_WIDTH_PIXELS, RangeEstimator
from rover_dqn.learning.replay.buffer import FrameStacks, ReplayBuffer
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.learning.torch_utils.cuda_graphs import CudaGraphCache
from rover_dqn.learning.torch_utils.devices import copy_to_device, is_bfloat16_faster
from rover_dqn.learning.torch_utils.weights import (
    EMA_UPDATE_INTERVAL,
    get_state_arrays,
    load_state_arrays,
    update_ema,
)

BATCH_SIZE = 64
MAX_EMA_SPAN_UPDATES = 3000


class RangeEstimatorTrainer:
    """Trains a copy of `ema_estimator`, and sets `ema_estimator` to the copy's moving average."""

    def __init__(
        self,
        ema_estimator: RangeEstimator,
        env_count: int,
        options: RangeTrainingOptions,
        device: torch.device,
    ) -> None:
        self.online = copy.deepcopy(ema_estimator).to(device).train().requires_grad_()
        self._ema_estimator, self._device = ema_estimator.to(device), device
        self.frame_buffer = _build_frame_buffer(ema_estimator, env_count, options, device)
        self._optimizers = _build_optimizers(self.online, options.range_learning_rate, device)
        self._graph_cache = CudaGraphCache(device)
        self.update_count, self.loss = 0, torch.zeros(())

    def update_weights(self, rng: np.random.Generator) -> None:
        """Take a gradient step on frames with randomly mixed colors, half of them mirrored."""
        indices = rng.permutation(self.frame_buffer.sample_indices(BATCH_SIZE, rng))
        samples = self.frame_buffer.get_frame_stacks(indices)
        permutations = np.eye(3)[rng.permuted(np.tile(np.arange(3), (BATCH_SIZE, 1)), axis=1)]
        noise = rng.normal(0, 0.3, (BATCH_SIZE, 3, 3)) * rng.random((BATCH_SIZE, 1, 1))
        color_matrices = abs(permutations + noise).astype(np.float32)
        self.loss = self._graph_cache.run_function(self._run_gradient_step, samples, color_matrices)
        self.update_count += 1
        if self.update_count % EMA_UPDATE_INTERVAL == 0:
            update_ema(self._ema_estimator, self.online, self.update_count, MAX_EMA_SPAN_UPDATES)

    def copy_ema_to_online(self) -> None:
        self.online.load_state_dict(self._ema_estimator.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return get_state_arrays(self._get_stateful_objects()) | {"updates": self.update_count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.update_count = state["updates"]
        load_state_arrays(self._get_stateful_objects(), state)
        self._graph_cache.clear_graphs()

    def _run_gradient_step(self, samples: FrameStacks, color_matrices: np.ndarray) -> Tensor:
        crops = copy_to_device(samples["band"][..., 0], self._device)
        ranges = copy_to_device(samples["ranges"][..., 0], self._device)
        crops[::2], ranges[::2] = crops[::2].flip(2), ranges[::2].flip(1)
        pixels = crops.flatten(1, 2).float() @ copy_to_device(color_matrices, self._device)
        with torch.autocast("cpu", enabled=is_bfloat16_faster(self._device)):
            loss = self.online.compute_loss(pixels.view(crops.shape), ranges)
        self.online.zero_grad()
        loss.backward()
        for optimizer in self._optimizers.values():
            optimizer.step()
        return loss.detach()

    def _get_stateful_objects(self) -> dict[str, Any]:
        """Return the modules and the optimizers, by their keys in a checkpoint."""
        return {"online": self.online, "average": self._ema_estimator, **self._optimizers}


def _build_frame_buffer(
    estimator: RangeEstimator, env_count: int, options: RangeTrainingOptions, device: torch.device
) -> ReplayBuffer:
    """Return a uniformly sampled buffer for the results of `extract_training_samples`."""
    crop_height = estimator.image_crop.stop - estimator.image_crop.start
    sample_specs = {
        "band": ArraySpec((crop_height, estimator.beam_count * BEAM_WIDTH_PIXELS, 3), "uint8"),
        "ranges": ArraySpec((estimator.beam_count,), "float32"),
    }
    replay_options = ReplayOptions(
        burn_in=options.burn_in if options.recurrent else 0,
        actor_priorities=options.actor_priorities,
    )
    return ReplayBuffer(sample_specs, env_count, options.range_frames, replay_options, device)


def _build_optimizers(
    estimator: RangeEstimator, learning_rate: float, device: torch.device
) -> dict[str, torch.optim.Optimizer]:
    """Return Muon for the convolutions' weights, and AdamW for all other parameters."""
    matrices, other_parameters = [], []
    for name, parameter in estimator.named_parameters():
        if name.endswith("flat_weight"):
            matrices.append(parameter)
        else:
            other_parameters.append(parameter)
    return {
        "muon": torch.optim.Muon(
            matrices, lr=learning_rate, weight_decay=0.01, momentum=0.9, ns_steps=4
        ),
        "adam": torch.optim.AdamW(
            other_parameters,
            lr=learning_rate / 7,
            betas=(0.9, 0.99),
            fused=True,
            capturable=device.type == "cuda",
        ),
    }
