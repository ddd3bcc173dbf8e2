"""Stable-Baselines3's DQN on our fleet, with our reward: sb3_rover.py PRESET SEED FILE.

It trains until it is terminated, and saves its latest weights to FILE.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import PLAIN_CONFIG
from gymnasium.spaces import Box, Discrete
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.dqn import CnnPolicy

from rover_dqn.config.resolution import resolve_config
from rover_dqn.learning.networks.encoders import ImageEncoder
from rover_dqn.utils.atomic_write import write_atomically
from rover_dqn.utils.seeding import derive_env_seed

SAVE_INTERVAL_SECONDS = 2
MAX_STEP_COUNT = 10**7
IMAGE_SPACE = Box(0, 255, (3, 48, 64), np.uint8)


def encode_as_images(observation):
    """Return images of shape (batch, 3, 48, 64), with the commands in pixels of the chassis.

    The n-step replay buffer of Stable-Baselines3 does not support dictionary observations.
    """
    images = observation["image"].copy()
    images[:, -1, :8, 0] = 128 + 80 * observation["commands"].reshape(-1, 8)
    return images.transpose(0, 3, 1, 2)


class SmallFeaturesExtractor(BaseFeaturesExtractor):
    """Our convolutions on our crop of the image rows, which is much faster than NatureCNN."""

    def __init__(self, space, edges):
        options = resolve_config({"config": PLAIN_CONFIG, "learner.edges": edges}).learner_options
        encoder = ImageEncoder((1, 48, 64, 3), options)
        super().__init__(space, encoder.output_size + 8)
        self.encoder = encoder

    def forward(self, images):
        commands = (images[:, 0, -1, :8] - 128) / 80
        return torch.cat([self.encoder(images.permute(0, 2, 3, 1).clone()), commands], dim=1)


def build_small_policy_kwargs(edges=False):
    return {
        "features_extractor_class": SmallFeaturesExtractor,
        "features_extractor_kwargs": {"edges": edges},
        "normalize_images": False,
        "net_arch": [256],
    }


BASE_OPTIONS = {
    "gamma": 0.9,
    "n_steps": 3,
    "learning_rate": 1e-3,
    "batch_size": 64,
    "train_freq": 1,
    "gradient_steps": 4,
    "target_update_interval": 400,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "exploration_fraction": 6000 / MAX_STEP_COUNT,
    "policy_kwargs": build_small_policy_kwargs(),
}
NATURE_OPTIONS = {"policy_kwargs": {}, "learning_rate": 3e-4, "gradient_steps": 1}
LONG_HORIZON_OPTIONS = {
    "gamma": 0.95,
    "n_steps": 5,
    "exploration_fraction": 20_000 / MAX_STEP_COUNT,
}
PRESETS = {
    "nature": BASE_OPTIONS | NATURE_OPTIONS,
    "small": BASE_OPTIONS,
    "small-slow-rate": BASE_OPTIONS | {"learning_rate": 3e-4},
    "small-more-frames": BASE_OPTIONS
    | {"batch_size": 128, "gradient_steps": 1, "target_update_interval": 1600},
    "small-far-sighted": BASE_OPTIONS | LONG_HORIZON_OPTIONS | {"gradient_steps": 2},
    "small-far-more-frames": BASE_OPTIONS
    | LONG_HORIZON_OPTIONS
    | {"gradient_steps": 1, "batch_size": 128},
    "nature-far-sighted": BASE_OPTIONS | NATURE_OPTIONS | LONG_HORIZON_OPTIONS,
    # An ablation, excluded from tuning: it measures the effect of our edge input.
    "our-edges": BASE_OPTIONS | {"policy_kwargs": build_small_policy_kwargs(edges=True)},
}


class VecEnvAdapter(VecEnv):
    """Adapts a next-step autoreset environment to the `VecEnv` interface.

    The reset step repeats the final transition, so that no transition spans two episodes.
    """

    def __init__(self, env, seed):
        self._env, self._seed, self.render_mode = env, seed, None
        super().__init__(env.num_envs, IMAGE_SPACE, env.single_action_space)

    def reset(self):
        self._final_steps = {}
        return encode_as_images(self._env.reset(seed=derive_env_seed("training", self._seed, 0))[0])

    def step_async(self, actions):
        self._actions = actions

    def step_wait(self):
        observation, rewards, terminated, truncated, _ = self._env.step(self._actions)
        images, done_mask, infos = (
            encode_as_images(observation),
            terminated | truncated,
            [{} for _ in rewards],
        )
        final_steps = {
            index: (
                rewards[index],
                {"terminal_observation": images[index], "TimeLimit.truncated": truncated[index]},
            )
            for index in np.flatnonzero(done_mask)
        }
        for index, (reward, info) in (self._final_steps | final_steps).items():
            rewards[index], infos[index], done_mask[index] = reward, info, True
        self._final_steps = final_steps
        return images, rewards, done_mask, infos

    def get_attr(self, name, indices=None):
        return [getattr(self, name)] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    close = set_attr = env_method = None


class SavedPolicy:
    """The greedy policy of the weights that `train` saved to `path`."""

    def __init__(self, preset, path):
        self._policy = CnnPolicy(
            IMAGE_SPACE, Discrete(7), lambda _: 0, **PRESETS[preset]["policy_kwargs"]
        )
        self._policy.load_state_dict(torch.load(path))

    def act(self, observations, first):
        return self._policy.predict(encode_as_images(observations), deterministic=True)[0]


def train(preset, seed, path):
    # Simulation and learning alternate, so each is fastest with both cores.
    env = resolve_config({"config": PLAIN_CONFIG, "rover.servers": 2}).make_training_env()
    model = DQN("CnnPolicy", VecEnvAdapter(env, seed), seed=seed, **PRESETS[preset])
    next_save_time = 0

    def save_if_due(*_):
        nonlocal next_save_time
        if time.monotonic() > next_save_time:
            next_save_time = time.monotonic() + SAVE_INTERVAL_SECONDS
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                torch.save(model.policy.state_dict(), file)
        return True

    model.learn(MAX_STEP_COUNT, save_if_due)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
