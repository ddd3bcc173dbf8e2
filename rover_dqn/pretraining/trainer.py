"""The training loop of the range estimator's head."""

import numpy as np
import torch
from tqdm import trange

from rover_dqn.learning.torch_utils.devices import copy_to_device, is_bfloat16_faster
from rover_dqn.pretraining.dataset import Dataset
from rover_dqn.pretraining.head import Head
from rover_dqn.pretraining.optimizer import Muon

BATCH_SIZE = 16
HALF_SIZE_INTERVAL = 4  # One in so many updates is on views of HALF_SIZE, with twice the batch.
WARMUP_UPDATES = 20
MAX_GRADIENT_NORM = 5.0


def train_head(
    head: Head,
    dataset: Dataset,
    update_count: int,
    learning_rate: float,
    device: torch.device,
    rng: np.random.Generator,
) -> None:
    """Train `head` in place, with a learning rate that decays linearly to zero."""
    head.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    parameters = dict(head.named_parameters())
    matrices = [parameters.pop(name) for name in list(parameters) if name.endswith("flat_weight")]
    optimizers = [
        Muon(matrices, learning_rate),
        torch.optim.AdamW(parameters.values(), learning_rate / 5, (0.9, 0.99), fused=True),
    ]
    schedulers = [
        torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda index: min((index + 1) / WARMUP_UPDATES, 1 - index / update_count)
        )
        for optimizer in optimizers
    ]
    for index in (progress := trange(update_count, desc="Training", mininterval=2)):
        is_half_size = index % HALF_SIZE_INTERVAL == 0
        batch = dataset.sample_batch(BATCH_SIZE * (1 + is_half_size), is_half_size, rng)
        with torch.autocast("cpu", enabled=is_bfloat16_faster(device)):
            loss = head.compute_loss(
                {name: copy_to_device(rows, device) for name, rows in batch.items()}
            )
        head.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), MAX_GRADIENT_NORM)
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()
        progress.set_postfix(loss=f"{loss.item():.2f}", refresh=False)
    head.cpu().eval()
