"""Training steps per second of each task on the CPU, on eager CUDA, and with CUDA graphs.

Requires neither ROS nor Gazebo: the rover's learner trains on cheap synthetic frames.
"""

import statistics
import sys

import gymnasium
import numpy as np
import torch
from common import PONG_SETTINGS, SEEDS, measure_rate, set_up_benchmark, step_agent
from gymnasium import spaces

from rover_dqn.config.resolution import resolve_config
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.torch_utils import cuda_graphs
from rover_dqn.utils.allocator import tune_allocator
from rover_dqn.utils.cpu_cores import LEARNER_CORE_COUNT

INTERVAL_COUNT, INTERVAL_SECONDS = 3, 1
WARMUP_UPDATE_COUNTS = {"cpu": 2, "cuda": 30}
# (device, maximum number of CUDA graphs)
BACKENDS = [("cpu", 0), ("cuda", 0), ("cuda", cuda_graphs.MAX_GRAPH_COUNT)]
TRAINING_SETTINGS = [
    {"env": "rover", "learner.estimator": "none"},  # The pretrained estimator runs on the CPU.
    *({"env": name} for name in ("CartPole-v1", "banana", "visual-banana")),
    *(PONG_SETTINGS | {"agent": name} for name in (None, "rainbow", "r2d2", "agent57")),
]


class SyntheticRoverEnv(gymnasium.Env):
    """A robot's spaces and `ranges`, with frames that show a wall at random distances."""

    metadata = {  # noqa: RUF012
        "render_modes": [],
        "drive": {
            "actions": [(0.5, 1), (0.5, 0), (0.5, -1)],
            "period": 0.2,
            "camera": {"horizontal_fov": 1.7, "height": 0.22, "pitch": 0.26},
        },
    }
    observation_space = spaces.Dict(
        commands=spaces.Box(-1, 1, (4, 2)), image=spaces.Box(0, 255, (40, 96, 3), np.uint8)
    )
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        observation, *_, info = self.step(0)
        return observation, info

    def step(self, action):
        inverse_ranges = self.np_random.uniform(0.1, 1, 24).repeat(4)
        wall_mask = np.arange(40)[:, None, None] < 32 * inverse_ranges[:, None]
        image = wall_mask * np.uint8([200, 90, 40])
        observation = {"commands": np.zeros((4, 2), np.float32), "image": image}
        info = {"ranges": np.float32(0.3 / inverse_ranges)}
        return observation, float(action == 1), False, False, info


def make_env(config):
    if config.env != "rover":
        return config.make_training_env()
    return gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.wrappers.TimeLimit(SyntheticRoverEnv(), 100)] * 32
    )


def make_training_workload(config, device, max_graph_count):
    """Warm up an agent. Return a function that steps it and returns the steps collected."""
    agent = Agent(make_env(config), config.learner_options, SEEDS[0], device)

    def run_steps():
        cuda_graphs.MAX_GRAPH_COUNT = max_graph_count
        return step_agent(agent)

    while agent.learner.update_count < WARMUP_UPDATE_COUNTS[device]:
        run_steps()
    return run_steps


def main():
    if not torch.cuda.is_available():
        sys.exit("This benchmark requires a CUDA device, and PyTorch finds none.")
    set_up_benchmark()
    tune_allocator()
    torch.set_num_threads(LEARNER_CORE_COUNT)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: CPU, eager, graphs")
    for settings in TRAINING_SETTINGS:
        config = resolve_config(settings)
        workloads = [make_training_workload(config, *backend) for backend in BACKENDS]
        rates = [
            [measure_rate(workload, INTERVAL_SECONDS) for workload in workloads]
            for _ in range(INTERVAL_COUNT)
        ]
        medians = (f"{statistics.median(samples):,.0f}" for samples in zip(*rates, strict=True))
        print(config.env, config.agent or "", *medians, flush=True)


if __name__ == "__main__":
    main()
