"""Stable-Baselines3, SBX and Tianshou, with their published hyperparameters.

Those are in RL Baselines3 Zoo's `hyperparams/dqn.yml` and Tianshou's `examples/`. The baselines'
periodic evaluations are omitted, since they would only add time. SBX, which is Stable-Baselines3 on
JAX, takes part after `pip install sbx-rl`.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import ale_py  # noqa: F401
import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecFrameStack
from tianshou import algorithm
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, PrioritizedVectorReplayBuffer, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.env.atari import atari_network, atari_wrapper
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

LANDER_ID = "LunarLander-v3"
SB3_LIBRARIES = {"Stable-Baselines3": stable_baselines3}
if find_spec("sbx"):
    import sbx

    SB3_LIBRARIES["SBX"] = sbx
# The published schedules take a million steps, which is more than a benchmark has.
ATARI_EPSILON_STEPS = 25_000


class Trainer(NamedTuple):
    run_steps: Callable[[], int]  # Trains for a few environment steps, and returns their count.
    run_update: Callable[[], object]
    select_actions: Callable[[np.ndarray], np.ndarray]  # Greedy. Frame stacks are channels-first.


def make_sb3_lander_trainer(library, seed):
    model = library.DQN(
        "MlpPolicy",
        LANDER_ID,
        learning_rate=6.3e-4,
        batch_size=128,
        buffer_size=50_000,
        learning_starts=0,
        target_update_interval=250,
        train_freq=4,
        gradient_steps=-1,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
    )
    return _wrap_sb3_model(
        model, 200, lambda step_count: np.interp(step_count, [0, 12_000], [1, 0.1])
    )


def make_sb3_atari_env(game, seed, env_count=1):
    return VecFrameStack(make_atari_env(f"{game}NoFrameskip-v4", env_count, seed), 4)


def make_sb3_atari_trainer(library, game, seed, device):
    model = library.DQN(
        "CnnPolicy",
        make_sb3_atari_env(game, seed),
        learning_rate=1e-4,
        batch_size=32,
        buffer_size=100_000,
        learning_starts=10,
        target_update_interval=1000,
        train_freq=4,
        seed=seed,
        device=device,
    )
    return _wrap_sb3_model(model, 20, partial(_compute_atari_epsilon, 0.01))


def _wrap_sb3_model(model, steps_per_call, compute_epsilon):
    # The built-in schedule is relative to one call of `learn`, and `run_steps` makes many.
    model.exploration_schedule = lambda _: compute_epsilon(model.num_timesteps)
    model.set_logger(Logger(None, []))  # Otherwise each call creates a temporary directory.

    def run_steps():
        model.learn(steps_per_call, reset_num_timesteps=False)
        return steps_per_call

    return Trainer(
        run_steps,
        partial(model.train, gradient_steps=1, batch_size=model.batch_size),
        lambda observations: model.predict(observations, deterministic=True)[0],
    )


def make_tianshou_lander_trainer(seed):
    _set_global_seeds(seed)
    env = DummyVectorEnv([lambda: gymnasium.make(LANDER_ID)] * 16)
    env.seed(seed)
    head_options = {"hidden_sizes": [128, 128]}
    network = Net(
        state_shape=8, action_shape=4, **head_options, dueling_param=(head_options, head_options)
    )
    learner = algorithm.DQN(
        policy=DiscreteQLearningPolicy(model=network, action_space=env.action_space[0]),
        optim=AdamOptimizerFactory(lr=0.013),
        n_step_return_horizon=4,
        target_update_freq=500,
    )
    replay_buffer = VectorReplayBuffer(100_000, 16)
    return _wrap_tianshou_learner(
        learner,
        env,
        replay_buffer,
        128,
        lambda step_count: max(0.73 * (1 - 5e-6) ** step_count, 0.01),
    )


def make_tianshou_atari_trainer(game, seed, device, use_rainbow=False):
    _set_global_seeds(seed)
    _, env, _ = atari_wrapper.make_atari_env(f"{game}NoFrameskip-v4", seed, 10, 1)
    action_space = env.action_space[0]
    shape = {"c": 4, "h": 84, "w": 84, "action_shape": int(action_space.n)}
    target_options = {"n_step_return_horizon": 3, "target_update_freq": 500}
    stack_options = {"ignore_obs_next": True, "save_only_last_obs": True, "stack_num": 4}
    if use_rainbow:
        network = atari_network.RainbowNet(**shape, noisy_std=0.1)
        policy = C51Policy(model=network, action_space=action_space).to(device)
        learner = algorithm.RainbowDQN(
            policy=policy, optim=AdamOptimizerFactory(6.25e-5), **target_options
        )
        replay_buffer = PrioritizedVectorReplayBuffer(
            100_000, 10, alpha=0.5, beta=0.4, **stack_options
        )
    else:
        network = atari_network.DQNet(**shape).to(device)
        policy = DiscreteQLearningPolicy(model=network, action_space=action_space)
        learner = algorithm.DQN(policy=policy, optim=AdamOptimizerFactory(1e-4), **target_options)
        replay_buffer = VectorReplayBuffer(100_000, 10, **stack_options)
    compute_epsilon = partial(_compute_atari_epsilon, 0.05)
    return _wrap_tianshou_learner(learner.to(device), env, replay_buffer, 32, compute_epsilon)


def _wrap_tianshou_learner(learner, env, replay_buffer, batch_size, compute_epsilon):
    """Return a `Trainer` that, like Tianshou's, updates after each step of the vector env."""
    policy, collector = (
        learner.policy,
        Collector(learner, env, replay_buffer, exploration_noise=True),
    )
    collector.reset()
    collector.collect(n_step=batch_size * len(env))

    def run_update():
        with policy_within_training_step(policy):
            learner.update(replay_buffer, batch_size)

    def run_steps():
        policy.set_eps_training(compute_epsilon(collector.collect_step))
        with policy_within_training_step(policy):
            collector.collect(n_step=len(env))
        run_update()
        return len(env)

    @torch.no_grad()
    def select_actions(observations):
        return policy(Batch(obs=observations, info={})).act

    return Trainer(run_steps, run_update, select_actions)


def _compute_atari_epsilon(final_epsilon, step_count):
    return np.interp(step_count, [0, ATARI_EPSILON_STEPS], [1, final_epsilon])


def _set_global_seeds(seed):
    np.random.seed(seed)
    torch.manual_seed(seed)
