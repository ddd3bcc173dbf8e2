"""Steps per second on CartPole, with two actors on Ray: our Ape-X, and RLlib's DQN.

Requires `pip install 'ray[rllib]'`, in a separate environment, since RLlib pins Gymnasium. Both
have two layers of 128, double and dueling Q, 3-step returns, prioritized replay, 32 environments
per actor, and a batch of 256 per 32 steps. RLlib uses the faster of two rollout fragment lengths.
"""

import time
from contextlib import closing
from functools import partial
from threading import Event
from typing import NamedTuple

import torch
from common import SEEDS, set_up_benchmark

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.distributed.cluster import connect_to_cluster
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.tasks.registry import get_task

ENV_ID, ACTOR_COUNT, ENVS_PER_ACTOR = "CartPole-v1", 2, 32
BATCH_SIZE, STEPS_PER_UPDATE = 256, 32
DURATION_SECONDS, TUNING_SEED = 8, 100


class Throughput(NamedTuple):
    steps_per_second: float
    steps_per_update: float

    def __str__(self):
        return f"{self.steps_per_second:.0f} steps/s at {self.steps_per_update:.1f} steps/update"


def measure_throughput(run_iteration):
    """Time `run_iteration`, which returns (total steps, total updates), after its first update."""
    initial_update_count = 0
    while not initial_update_count:
        initial_step_count, initial_update_count = run_iteration()
    start_time = time.perf_counter()
    while (elapsed_seconds := time.perf_counter() - start_time) < DURATION_SECONDS:
        total_step_count, total_update_count = run_iteration()
    step_count = total_step_count - initial_step_count
    update_count = total_update_count - initial_update_count
    return Throughput(step_count / elapsed_seconds, step_count / update_count)


def measure_apex(seed):
    # Ray must be imported after it is configured.
    from rover_dqn.distributed.actor_pool import ActorPool

    overrides = {"batch_size": BATCH_SIZE, "steps_per_update": STEPS_PER_UPDATE}
    options = LearnerOptions(**AGENT_PRESETS["apex"] | overrides | {"layer_norm": False})
    make_env = partial(get_task(ENV_ID).make_env, ENVS_PER_ACTOR, {})
    with closing(ActorPool(make_env, ACTOR_COUNT, options, seed, Event())) as pool:
        agent = Agent(pool, options, seed, "cpu")

        def run_iteration():
            agent.step()
            return agent.step_count, agent.learner.update_count

        return measure_throughput(run_iteration)


def measure_rllib(seed, fragment_length):
    from ray.rllib.algorithms.dqn import DQNConfig

    config = (
        DQNConfig()
        .environment(ENV_ID)
        .env_runners(
            num_env_runners=ACTOR_COUNT,
            num_envs_per_env_runner=ENVS_PER_ACTOR,
            rollout_fragment_length=fragment_length,
        )
        .rl_module(model_config={"fcnet_hiddens": [128, 128], "head_fcnet_hiddens": []})
        .training(
            n_step=3,
            train_batch_size_per_learner=BATCH_SIZE,
            # RLlib counts the learner's process as one more env runner.
            training_intensity=BATCH_SIZE / STEPS_PER_UPDATE * ACTOR_COUNT / (ACTOR_COUNT + 1),
            target_network_update_freq=50 * STEPS_PER_UPDATE,
        )
        .reporting(min_sample_timesteps_per_iteration=0, min_time_s_per_iteration=1)
        .debugging(seed=seed, log_level="ERROR")
    )
    algorithm = config.build_algo()

    def run_iteration():
        result = algorithm.train()
        learner_metrics = result.get("learners", {}).get("__all_modules__", {})
        sample_count = learner_metrics.get("num_module_steps_trained_lifetime", 0)
        return result["num_env_steps_sampled_lifetime"], sample_count / BATCH_SIZE

    try:
        return measure_throughput(run_iteration)
    finally:
        algorithm.stop()


def main():
    set_up_benchmark()
    torch.set_num_threads(1)
    with connect_to_cluster(None, ACTOR_COUNT + 1):
        tuning_results = {length: measure_rllib(TUNING_SEED, length) for length in (3, 16)}
        for length, throughput in tuning_results.items():
            print(f"RLlib, fragment length {length}: {throughput}", flush=True)
        best_length = max(tuning_results, key=tuning_results.get)
        for seed in SEEDS:
            apex, rllib = measure_apex(seed), measure_rllib(seed, best_length)
            speedup = apex.steps_per_second / rllib.steps_per_second
            print(f"seed {seed}: ours {apex}, RLlib {rllib}: {speedup:.1f}x", flush=True)


if __name__ == "__main__":
    main()
