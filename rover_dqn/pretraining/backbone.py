"""The frozen part of the range estimator: the first layers of DINOv2, quantized to 8 bits."""

import tempfile
from pathlib import Path
from typing import Any

import onnx
import timm
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional

from rover_dqn.perception.canonical_view import FILL_COLOR, FULL_SIZE
from rover_dqn.pretraining.export import trace_module

PRETRAINED_MODEL = "vit_small_patch14_dinov2.lvd142m"
GRID_SIZE, LAYER_COUNT = (12, 8), 7
PATCH_WIDTH_PIXELS = 14
PIXEL_STD = (58.4, 57.1, 57.4)


class Backbone(nn.Module):
    """Maps views (batch, rows, columns, 3) to the tokens of its middle and last layer.

    A view of FULL_SIZE has GRID_SIZE tokens across and down.
    """

    def __init__(self) -> None:
        super().__init__()
        height, width = (PATCH_WIDTH_PIXELS * count for count in GRID_SIZE[::-1])
        self.model: Any = timm.create_model(
            PRETRAINED_MODEL, pretrained=True, img_size=(height, width)
        )
        self._scales = height / FULL_SIZE[1] + 1e-6, width / FULL_SIZE[0] + 1e-6

    def forward(self, image: Tensor) -> Tensor:
        pixels = image.permute(0, 3, 1, 2).float()
        pixels = functional.interpolate(pixels, None, self._scales, "bilinear")
        # ONNX Runtime broadcasts 20x more slowly along a last axis of 3 channels.
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (FILL_COLOR, PIXEL_STD))
        patches = self.model.patch_embed.proj((pixels - mean.float()) / std)
        embedding = self.model.pos_embed
        positions = embedding[0, 1:].T.reshape(1, -1, *GRID_SIZE[::-1])
        patches = patches + functional.interpolate(positions, patches.shape[2:], mode="bilinear")
        class_token = (self.model.cls_token + embedding[:, :1]).expand(patches.shape[0], -1, -1)
        tokens, outputs = torch.cat([class_token, patches.flatten(2).transpose(1, 2)], dim=1), []
        for block in self.model.blocks[:LAYER_COUNT]:
            outputs.append(tokens := block(tokens))
        features = [
            functional.layer_norm(output[:, 1:], (self.model.embed_dim,))
            for output in (outputs[LAYER_COUNT // 2], outputs[-1])
        ]
        shape = -1, patches.shape[2], patches.shape[3], 2 * self.model.embed_dim
        return torch.cat(features, dim=2).reshape(shape)


def export_backbone() -> onnx.ModelProto:
    """Download the pretrained weights, and return a model from `image` to `features`."""
    model = trace_module(Backbone(), ["image"], "features")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "backbone.onnx")
        # Without VNNI instructions, products of full-range weights saturate.
        quantize_dynamic(model, path, ["MatMul"], per_channel=True, reduce_range=True)
        return onnx.load(path)
