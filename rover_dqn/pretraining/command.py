"""`rover-dqn train-estimator`: render frames, train the head on them, and write the estimator."""

from pathlib import Path

import numpy as np
import onnx
import torch

from rover_dqn.errors import SettingsError
from rover_dqn.learning.torch_utils.devices import select_device
from rover_dqn.perception.range_estimator import (
    SHIPPED_ESTIMATOR,
    RangeEstimator,
    resolve_estimator_path,
)
from rover_dqn.pretraining.dataset import Dataset
from rover_dqn.pretraining.export import join_models, split_model
from rover_dqn.pretraining.head import Head
from rover_dqn.pretraining.options import EstimatorTrainingOptions
from rover_dqn.pretraining.shards import render_shards
from rover_dqn.pretraining.trainer import train_head
from rover_dqn.utils.atomic_write import write_atomically

LEARNING_RATE, FINE_TUNING_LEARNING_RATE = 0.02, 0.01


def train_estimator(options: EstimatorTrainingOptions) -> Path:
    """Return the path of the new estimator. An interrupted command reuses its finished shards."""
    output_path, device = options.out / SHIPPED_ESTIMATOR.name, select_device(options.device)
    if output_path.exists():
        raise SettingsError(f"{output_path} exists. Give another directory with --out.")
    torch.manual_seed(options.seed)
    if options.init:
        RangeEstimator(init_path := resolve_estimator_path(options.init))  # Validates the file.
        backbone, head = split_model(onnx.load(init_path))
    else:
        from rover_dqn.pretraining.backbone import export_backbone  # Imports timm.

        backbone, head = export_backbone(), Head()
    shard_paths = render_shards(options, backbone.SerializeToString())
    learning_rate = FINE_TUNING_LEARNING_RATE if options.init else LEARNING_RATE
    rng = np.random.default_rng(options.seed)
    train_head(head, Dataset(shard_paths), options.updates, learning_rate, device, rng)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(join_models(backbone, head))
    return output_path
