"""Trains Stable-Baselines3's DQN until the built-in banana world is solved.

Usage: sb3_banana.py PRESET SEED
"""

import sys

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from rover_dqn import BANANA_ID
from rover_dqn.utils.allocator import tune_allocator

MAX_STEP_COUNT = 300_000
_LIKE_OURS = {
    **{"env_count": 16, "stack_size": 3, "n_steps": 4, "gamma": 0.98, "learning_rate": 1e-3},
    **{"batch_size": 256, "train_freq": 2, "target_update_interval": 640, "net_arch": [128, 128]},
    **{"epsilon_steps": 3000, "exploration_final_eps": 0.01, "learning_starts": 1000},
}
PRESETS = {
    # The Udacity course's starter code. A linear schedule approximates its ε = 0.995^episodes.
    "course": {
        **{"learning_rate": 5e-4, "batch_size": 64, "tau": 1e-3, "target_update_interval": 4},
        **{"net_arch": [64, 64], "epsilon_steps": 120_000, "exploration_final_eps": 0.01},
    },
    # RL Baselines3 Zoo's hyperparameters for LunarLander, the most similar of its tasks.
    "zoo": {
        **{"learning_rate": 6.3e-4, "batch_size": 128, "target_update_interval": 250},
        **{"gradient_steps": -1, "net_arch": [256, 256], "learning_starts": 0},
        **{"epsilon_steps": 12_000, "exploration_final_eps": 0.1},
    },
    "like-ours": _LIKE_OURS,
    "like-ours-unstacked": _LIKE_OURS | {"stack_size": 1},
    "like-ours-fewer-updates": _LIKE_OURS | {"train_freq": 4, "learning_rate": 2e-3},
}


def train(seed, net_arch, epsilon_steps, env_count=1, stack_size=1, **hyperparameters):
    env = make_vec_env(lambda: gymnasium.make(BANANA_ID), env_count, seed)
    model = DQN(
        "MlpPolicy",
        VecFrameStack(env, stack_size) if stack_size > 1 else env,
        buffer_size=100_000,
        exploration_fraction=epsilon_steps / MAX_STEP_COUNT,
        policy_kwargs={"net_arch": net_arch},
        seed=seed,
        **hyperparameters,
    )
    returns = []

    def is_unsolved(learn_locals, _):
        for info in learn_locals["infos"]:
            if "episode" in info:
                returns.append(info["episode"]["r"])
                if len(returns) >= 100 and np.mean(returns[-100:]) >= 13:
                    print(f"Solved in {len(returns)} episodes", file=sys.stderr, flush=True)
                    return False
        return True

    model.learn(MAX_STEP_COUNT, is_unsolved)


if __name__ == "__main__":
    tune_allocator()
    torch.set_num_threads(1)
    train(int(sys.argv[2]), **PRESETS[sys.argv[1]])
