"""Data augmentation for a camera robot: mirroring, color jitter and pixel noise."""

from collections.abc import Mapping
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from rover_dqn.core.robot_spec import DriveSpec
from rover_dqn.core.spaces import ArraySpec
from rover_dqn.core.steps import TaskSpec
from rover_dqn.errors import SettingsError
from rover_dqn.learning.replay.buffer import TransitionBatch

# Step counts, and the probability of noise at each. Noise slows early learning, so it starts late.
NOISE_SCHEDULE = ([20_000, 50_000], [0, 0.3])
NOISE_STDS = np.linspace(0.2, 3, 32)  # In gray levels.


class Augmenter:
    """Augments `observation` and `action`. The value of `next_observation` is invariant.

    If `image_spec` is a range scan and not an image, it is only mirrored.
    """

    def __init__(self, drive: DriveSpec, image_spec: ArraySpec, frame_stack: int) -> None:
        mirrored_velocities = [(linear, -angular) for linear, angular in drive.actions]
        self._has_symmetric_actions = set(mirrored_velocities) == set(drive.actions)
        self._mirrored_actions = np.array(
            [
                drive.actions.index(velocity) if self._has_symmetric_actions else 0
                for velocity in mirrored_velocities
            ]
        )
        # Sampling noise is slow, so each image takes a random window of a precomputed array.
        height, *row_shape = image_spec.shape
        rng = np.random.default_rng(0)
        self._noise_arrays = [
            rng.normal(0, std, (4 * frame_stack * height, *row_shape)).round().astype(np.int8)
            for std in (NOISE_STDS if image_spec.is_image else [])
        ]

    @classmethod
    def from_task_spec(
        cls, task_spec: TaskSpec, observation_specs: Mapping[str, ArraySpec], frame_stack: int
    ) -> Self:
        """`observation_specs` describe the observations after preprocessing."""
        if not (drive := DriveSpec.from_metadata(task_spec)):
            raise SettingsError(
                "learner.augment=true is for camera robots, and this environment has no robot. "
                "Set it to false."
            )
        return cls(drive, observation_specs["image"], frame_stack)

    def __call__(
        self, batch: TransitionBatch, step_count: int, rng: np.random.Generator
    ) -> TransitionBatch:
        mirror_mask = (rng.random(len(batch.action)) < 0.5) & self._has_symmetric_actions
        observation = dict(batch.observation)
        for key in observation.keys() & {"commands", "goal"}:
            # Element 1 is the angular velocity, or the sine of the bearing.
            observation[key] = observation[key].clone()
            observation[key].numpy()[mirror_mask, ..., 1, :] *= -1
        if self._noise_arrays:
            stacks = self._augment_images(observation["image"], mirror_mask, step_count, rng)
        else:
            scans = observation["image"].numpy()
            stacks = torch.from_numpy(np.where(mirror_mask[:, None, None], scans[:, ::-1], scans))
        return batch._replace(
            observation=observation | {"image": stacks},
            action=np.where(mirror_mask, self._mirrored_actions[batch.action], batch.action),
        )

    def _augment_images(
        self, stacks: Tensor, mirror_mask: np.ndarray, step_count: int, rng: np.random.Generator
    ) -> Tensor:
        # The frames of a stack are concatenated vertically, so that they get the same transform.
        images = stacks.movedim(-1, 1).flatten(1, 2).contiguous().numpy()
        image_count, height = images.shape[:2]
        noise_mask = np.less(rng.random(image_count), np.interp(step_count, *NOISE_SCHEDULE))
        noise_indices, top_rows = rng.integers(
            (len(self._noise_arrays), 3 * height), size=(image_count, 2)
        ).T
        color_transforms = _sample_color_transforms(image_count, rng)

        outputs = np.empty_like(images)
        for index, (image, output) in enumerate(zip(images, outputs, strict=True)):
            source = cv2.flip(image, 1) if mirror_mask[index] else image
            cv2.transform(source, color_transforms[index], output)
            if noise_mask[index]:
                top_row = top_rows[index]
                noise = self._noise_arrays[noise_indices[index]][top_row : top_row + height]
                cv2.add(output, noise, output, dtype=cv2.CV_8U)
        return torch.from_numpy(outputs).unflatten(1, (stacks.shape[-1], -1)).movedim(1, -1)


def _sample_color_transforms(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return affine maps (count, 3, 4) that permute, scale and sometimes invert the channels."""
    permutations = np.eye(3)[rng.permuted(np.tile(np.arange(3), (count, 1)), axis=1)]
    gains = rng.uniform(0.6, 1.2, (count, 3, 1)) * np.where(rng.random((count, 3, 1)) < 0.2, -1, 1)
    offsets = 128 * (1 - gains) + rng.uniform(-30, 30, (count, 3, 1))
    return np.concatenate([permutations * gains, offsets], axis=2).astype(np.float32)
