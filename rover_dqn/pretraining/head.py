"""The trained part of the range estimator: from a view and its tokens to each beam's range.

Every cell of a beam's column proposes an inverse range with a weight. A cell near an obstacle's
base refines the floor's range in its row, and a cell on a raised obstacle regresses the range.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from rover_dqn.learning.range_estimation.model import ConvolutionBlock
from rover_dqn.perception.canonical_view import GEOMETRY_CHANNEL_COUNT, MAX_RANGE_METERS

FEATURE_COUNT = 768
FREE_INVERSE_RANGE = 0.8 / MAX_RANGE_METERS
MAX_INVERSE_RANGE = 8.0
_SAME_3X3 = {"kernel_size": (3, 3), "padding": (1, 1)}


class Head(nn.Module):
    """A U-Net whose coarsest level is the backbone's tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.token_projection = ConvolutionBlock(FEATURE_COUNT, 128, (1, 1))
        self.token_geometry = nn.Conv2d(GEOMETRY_CHANNEL_COUNT, 128, 1)
        self.token_context = nn.Conv2d(128, 128, 1)
        self.token_blocks = nn.ModuleList(ConvolutionBlock(128, 128, **_SAME_3X3) for _ in range(2))
        self.token_upsampling = nn.Sequential(
            ConvolutionBlock(128, 256, (1, 1)), nn.PixelShuffle(2)
        )
        self.fine_encoder = nn.Sequential(
            ConvolutionBlock(3, 16, (4, 4), (2, 2), (1, 1)),
            ConvolutionBlock(16, 32, (4, 4), (2, 2), (1, 1)),
        )
        self.fine_geometry = nn.Conv2d(GEOMETRY_CHANNEL_COUNT, 32, 1)
        self.coarse_encoder = ConvolutionBlock(32, 64, (4, 4), (2, 2), (1, 1))
        self.coarse_blocks = nn.ModuleList(
            [
                ConvolutionBlock(64, 64, **_SAME_3X3),
                ConvolutionBlock(64, 64, (5, 1), padding=(4, 0), dilation=(2, 1)),
                ConvolutionBlock(64, 64, **_SAME_3X3),
            ]
        )
        self.coarse_projection = nn.Conv2d(64, 32, 1)
        self.fine_blocks = nn.ModuleList(ConvolutionBlock(32, 32, **_SAME_3X3) for _ in range(2))
        self.cell_output = nn.Conv2d(32, 8, 1)
        self.cell_output.weight.data *= 0.1

    def forward(self, image: Tensor, geometry: Tensor, features: Tensor) -> Tensor:
        """Return the mixture (batch, 3, rows + 1, beams) that `decode_mixture` reads."""
        return _build_mixture(self._compute_cells(image, geometry, features), geometry)

    def compute_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the loss on `batch`, which has the fields of Sample and `features`."""
        geometry, obstacles = batch["geometry"], batch["obstacle_inverse_ranges"]
        cells = self._compute_cells(batch["image"], geometry, batch["features"]).float()
        log_weights, means, scales = _build_mixture(cells, geometry).unbind(1)
        targets = obstacles.amax(1, keepdim=True).clamp(max=MAX_INVERSE_RANGE)
        targets = torch.where(targets > 1 / MAX_RANGE_METERS, targets, FREE_INVERSE_RANGE)
        log_densities = -(means - targets).abs() / scales - (scales / targets).log()
        # The floor on the likelihood limits the gradient of a beam that no frame could decide.
        beam_losses = -torch.logaddexp(
            (log_weights + log_densities).logsumexp(1), cells.new_tensor(-7)
        )
        visible_mask = geometry[:, 2]

        cell_targets = torch.where(obstacles > 0, obstacles, batch["surface_inverse_ranges"])
        errors = (means[:, :-1] - cell_targets).abs() / (cell_targets + 0.3)
        classes = torch.stack([batch["raised_fractions"], (obstacles > 0).float()], dim=1)
        entropies = functional.binary_cross_entropy_with_logits(
            cells[:, 6:], classes, reduction="none"
        )
        cell_losses = 4 * errors.log1p() + 2 * entropies.sum(1)
        return (beam_losses * visible_mask.amax(1)).mean() + (cell_losses * visible_mask).mean()

    def _compute_cells(self, image: Tensor, geometry: Tensor, features: Tensor) -> Tensor:
        geometry = (geometry + (geometry**2 + 1).sqrt()).log()  # The exporter lacks asinh.
        tokens = self.token_projection(features.permute(0, 3, 1, 2))
        tokens = tokens + self.token_geometry(_resize_like(geometry, tokens))
        for block in self.token_blocks:
            tokens = tokens + block(tokens + self.token_context(tokens.mean((2, 3), keepdim=True)))
        pixels = image.permute(0, 3, 1, 2).float()
        pixels = pixels - pixels.mean((2, 3), keepdim=True)
        pixels = pixels / (pixels.abs().mean((1, 2, 3), keepdim=True) + 8)
        fine = self.fine_encoder(pixels) + self.fine_geometry(geometry)
        coarse = self.coarse_encoder(fine)
        coarse = coarse + _resize_like(self.token_upsampling(tokens), coarse)
        for block in self.coarse_blocks:
            coarse = coarse + block(coarse)
        fine = fine + _resize_like(self.coarse_projection(coarse), fine)
        for block in self.fine_blocks:
            fine = fine + block(fine)
        return self.cell_output(fine)


def _build_mixture(cells: Tensor, geometry: Tensor) -> Tensor:
    logits, free_logits, row_offsets, gates, log_means, log_scales = cells[:, :6].unbind(1)
    floor_means = geometry[:, 0] + 2 * row_offsets * geometry[:, 1]
    gates = gates.sigmoid()
    means = gates * floor_means + (1 - gates) * log_means.clamp(max=3).exp()
    scales = (0.015 + 0.1 * log_scales.clamp(max=3).exp()) * (means.detach().abs() + 0.2)
    free_logits = 4 * free_logits.mean(1, keepdim=True)
    free_means = torch.full_like(free_logits, FREE_INVERSE_RANGE)
    logits = 2 * logits - 30 * (1 - geometry[:, 2])
    return torch.stack(
        [
            torch.cat([logits, free_logits], dim=1).log_softmax(1),
            torch.cat([means, free_means], dim=1),
            torch.cat([scales, 0.1 * free_means], dim=1),
        ],
        dim=1,
    )


def _resize_like(source: Tensor, target: Tensor) -> Tensor:
    return functional.interpolate(source, target.shape[2:], mode="bilinear")
