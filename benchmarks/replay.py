"""A replay buffer of a million Atari frames: its memory, and the time to sample and to update."""

import itertools
import multiprocessing
import timeit

import psutil
import torch
from common import set_up_benchmark

from rover_dqn.config.resolution import resolve_config
from rover_dqn.learning.agent import Agent
from rover_dqn.utils.allocator import tune_allocator

FRAME_COUNT = 1_000_000


def measure_milliseconds(function, call_count):
    """Return the mean duration of a call of `function`."""
    return 1000 * timeit.timeit(function, number=call_count) / call_count


def measure_replay_buffer(agent_name):
    settings = {"env": "ALE/Pong-v5", "agent": agent_name, "learner.replay_size": FRAME_COUNT}
    config, process = resolve_config(settings), psutil.Process()
    agent = Agent(config.make_training_env(), config.learner_options, 1, "cpu")
    agent.ensure_reset()
    sample_actions = agent.env_adapter.env.action_space.sample
    # Real frames are repeated, since their content affects neither memory nor time.
    steps = itertools.cycle([agent.env_adapter.step(sample_actions())[0] for _ in range(100)])
    initial_bytes = process.memory_info().rss  # The buffer's pages become resident when written.
    while len(agent.replay) < FRAME_COUNT:
        agent.replay.add(next(steps))
    buffer_bytes = process.memory_info().rss - initial_bytes
    agent.run_updates(20)

    batch_size = config.learner.batch_size
    batch = agent.sample_batch(batch_size)[1]
    sample_ms = measure_milliseconds(lambda: agent.sample_batch(batch_size), 1000)
    update_ms = measure_milliseconds(lambda: agent.learner.update_weights(batch), 100)
    print(
        f"{agent_name or 'default'}: replay {buffer_bytes / 1e9:.2f} GB, "
        f"process {process.memory_info().rss / 1e9:.2f} GB, "
        f"sample {sample_ms:.2f} ms, update {update_ms:.1f} ms, {sample_ms / update_ms:.1%}",
        flush=True,
    )


def main():
    set_up_benchmark()
    tune_allocator()
    torch.set_num_threads(1)
    for agent_name in ("nature", None, "rainbow"):
        # One process each, since memory that one agent freed would hide the next one's growth.
        process = multiprocessing.Process(target=measure_replay_buffer, args=(agent_name,))
        process.start()
        process.join()


if __name__ == "__main__":
    main()
