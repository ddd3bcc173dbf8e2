"""Memory and exploration: bsuite's memory_len of length 30, and its deep_sea of size 20.

    bsuite_tasks.py memory_len|deep_sea [AGENT ...]

Requires `pip install bsuite`. An agent trains for 10,000 episodes, summed over 16 environments.
"""

import sys
from functools import partial
from itertools import product
from multiprocessing import Pool

import gymnasium
import numpy as np
import torch
from bsuite.environments.deep_sea import DeepSea
from bsuite.environments.memory_chain import MemoryChain
from common import set_up_benchmark

from rover_dqn.config.resolution import resolve_config
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.export import export_policy
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.spec import PolicySpec
from rover_dqn.utils.allocator import tune_allocator

TRAINING_EPISODE_COUNT, EVALUATION_EPISODE_COUNT, ENV_COUNT = 10_000, 1000, 16
SEEDS = [1, 2, 3, 4, 5]
SUCCESS_RETURN = 0.5  # An episode with a higher return is a success.
DEFAULT_AGENTS = {"memory_len": ["r2d2", "dqn"], "deep_sea": ["agent57", "dqn"]}
# The same for every agent, and tuned on seeds of 100 and above.
OPTIONS = {"hidden": [64], "steps_per_update": 64, "target_every": 10, "learning_rate": 3e-3}


class BsuiteEnv(gymnasium.Env):
    """A bsuite task. In deep_sea, `seed` alone determines which action moves right in each cell."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, task_name, seed, env_index):
        env_seed = seed * 1000 + env_index
        self._env = (
            DeepSea(20, seed=env_seed, mapping_seed=seed)
            if task_name == "deep_sea"
            else MemoryChain(30, seed=env_seed)
        )
        self.observation_space = gymnasium.spaces.Box(-1, 1, self._env.observation_spec().shape)

    def reset(self, *, seed=None, options=None):
        return self._env.reset().observation, {}

    def step(self, action):
        time_step = self._env.step(action)
        return time_step.observation, time_step.reward, time_step.last(), False, {}


def make_vector_env(task_name, seed, first_index):
    indices = range(first_index, first_index + ENV_COUNT)
    return gymnasium.vector.SyncVectorEnv(
        [partial(BsuiteEnv, task_name, seed, index) for index in indices]
    )


def measure_exported_success_rate(agent, task_name, seed):
    """Return the exported greedy policy's success rate, in environments unused by training."""
    observations = agent.task_spec.observation_specs
    spec = PolicySpec(
        env=task_name, env_args={}, drive=None, observations=observations, action_count=2
    )
    policy = Policy(export_policy(agent.learner.export_network, agent.preprocessor, spec))
    env = make_vector_env(task_name, seed, ENV_COUNT)
    episodes = evaluate_policy(policy, env, EVALUATION_EPISODE_COUNT, seed)
    return np.mean([episode.total_reward > SUCCESS_RETURN for episode in episodes])


def train_and_evaluate(task_name, agent_name, seed):
    tune_allocator()
    torch.set_num_threads(1)
    config = resolve_config({"env": "bsuite", "agent": agent_name, "learner": OPTIONS})
    agent = Agent(make_vector_env(task_name, seed, 0), config.learner_options, seed, "cpu")
    while agent.collector.episode_count < TRAINING_EPISODE_COUNT:
        agent.step()
    returns = np.array(agent.collector.episode_returns[:TRAINING_EPISODE_COUNT])
    success_mask = returns > SUCCESS_RETURN
    text = f"{task_name}, {agent_name}, seed {seed}: {success_mask.mean():.1%} success in training"
    if task_name == "deep_sea":  # bsuite's criterion: under 90% of all episodes so far failed.
        episode_counts = np.arange(1, TRAINING_EPISODE_COUNT + 1)
        solved_counts = episode_counts[success_mask.cumsum() > 0.1 * episode_counts]
        text += f", solved at episode {solved_counts[0]}" if len(solved_counts) else ", not solved"
    success_rate = measure_exported_success_rate(agent, task_name, seed)
    print(f"{text}; exported policy {success_rate:.1%}", flush=True)


def main(task_name, *agent_names):
    set_up_benchmark()
    runs = product([task_name], agent_names or DEFAULT_AGENTS[task_name], SEEDS)
    with Pool(2) as pool:
        pool.starmap(train_and_evaluate, runs, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
