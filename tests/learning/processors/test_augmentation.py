"""Augmentation of sampled rover transitions."""

import numpy as np
import pytest
import torch

from rover_dqn.core.robot_spec import DriveSpec
from rover_dqn.core.spaces import ArraySpec
from rover_dqn.learning.processors.augmentation import Augmenter
from rover_dqn.learning.replay.buffer import TransitionBatch


@pytest.mark.parametrize("frame_stack", [1, 3])
def test_augmenter_mirrors_image_commands_and_action_together(frame_stack):
    camera = {"horizontal_fov": 1, "height": 1, "pitch": 0}
    actions = [(0, 1), (1, 0), (0, -1)]
    drive_spec = DriveSpec.parse_values({"actions": actions, "period": 1, "camera": camera})
    image = torch.zeros(200, 4, 6, 3, frame_stack, dtype=torch.uint8)
    image[:, :, 0] = 255
    stacks = {"image": image, "commands": torch.ones(200, 4, 2, frame_stack)}
    zeros = np.zeros(200, int)
    augmenter = Augmenter(drive_spec, ArraySpec((4, 6, 3), "uint8"), frame_stack)
    batch = augmenter(
        TransitionBatch(stacks, zeros, zeros, zeros, stacks), 10**6, np.random.default_rng(0)
    )

    augmented_image = batch.observation["image"].numpy()
    mirrored_mask = np.ptp(augmented_image[:, :, :2], axis=2).max(axis=(1, 2, 3)) < 50
    assert 60 < mirrored_mask.sum() < 140
    assert (batch.action == np.where(mirrored_mask, 2, 0)).all()
    angular_commands = batch.observation["commands"].numpy()[:, :, 1].T
    assert (np.where(mirrored_mask, -1, 1) == angular_commands).all()
    assert (stacks["commands"] == 1).all() and (image[:, :, 0] == 255).all()
