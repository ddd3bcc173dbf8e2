"""The deploy node's latency and memory on one core: deploy.py POLICY [FRAMES] [NAME:=VALUE ...].

The node drives the reference rover through a furnished apartment, from 640x480 frames, odometry and
the robot's description. The simulator waits while it does. A latency runs from before the frame is
converted to a message until the DDS source timestamp of the command.
"""

import os
import sys
import time
from contextlib import closing
from itertools import islice

import numpy as np
from common import SEEDS, get_resident_bytes, set_up_benchmark
from deploy_harness import DeployNodeHarness, initialize_ros, iterate_episode
from geometry_msgs.msg import TwistStamped

from rover_dqn.envs.gazebo.rover_env import RoverVectorEnv
from rover_dqn.policy.frozen import Policy
from rover_dqn.utils.seeding import derive_env_seed

IMAGE_SIZE = (640, 480)


class LatencyProbe(DeployNodeHarness):
    """`latency_ms` is that of the last command of the latest step, or infinity if it had none."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.node.create_subscription(TwistStamped, "cmd_vel", self._on_command, 1)
        self.latency_ms, self._start_time_ns = np.inf, 0

    def step(self, *sensors):
        self.latency_ms, self._start_time_ns = np.inf, time.time_ns()
        return super().step(*sensors)

    def _on_command(self, _, info):
        if info["source_timestamp"] > self._start_time_ns:
            self.latency_ms = (info["source_timestamp"] - self._start_time_ns) / 1e6


def iterate_measurements(probe, env, seed):
    """Yield each frame's latency in milliseconds, and the resident bytes of the node."""
    while True:
        for _ in iterate_episode(probe, env, *env.reset(seed=seed)):
            yield probe.latency_ms, get_resident_bytes(probe.process)
        seed = None


def main(policy_name, frame_count=500, *assignments):
    set_up_benchmark()
    initialize_ros()
    parameters = {"policy": policy_name} | dict(text.split(":=", 1) for text in assignments)
    has_goals = Policy.load(policy_name).spec.is_goal_conditioned
    env = RoverVectorEnv(
        1, goals=has_goals, continuous=True, world="apartment", image_size=IMAGE_SIZE
    )
    with closing(env), LatencyProbe(env.robot, IMAGE_SIZE, parameters) as probe:
        probe.process.cpu_affinity([max(os.sched_getaffinity(0))])  # Its later threads inherit it.
        for seed in SEEDS:
            measurements = iterate_measurements(probe, env, derive_env_seed("evaluation", seed))
            latencies, sizes = np.transpose(list(islice(measurements, int(frame_count))))
            median, p99, maximum = np.percentile(latencies, [50, 99, 100], method="higher")
            print(
                f"seed {seed}: median {median:.1f} ms, p99 {p99:.1f}, maximum {maximum:.1f}; "
                f"{np.isinf(latencies).sum()} frames unanswered; {sizes.max() / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
