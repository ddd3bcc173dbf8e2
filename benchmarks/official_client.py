"""Prints the steps per second of the official mlagents-envs 1.1.0: official_client.py BUILD STEPS.

It runs under the separate Python environment that `make official` installs.
"""

import socket
import sys
import time

import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

ACTIONS = [0, 0, 0, 2]


def main(build_path, step_count):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    engine_channel = EngineConfigurationChannel()
    engine_channel.set_configuration_parameters(time_scale=20)
    env = UnityEnvironment(build_path, base_port=free_port, seed=3, side_channels=[engine_channel])
    env.reset()
    [behavior_name], start_time = env.behavior_specs, time.perf_counter()
    for step_index in range(step_count):
        action = ACTIONS[step_index % len(ACTIONS)]
        env.set_actions(behavior_name, ActionTuple(discrete=np.array([[action]])))
        env.step()
        env.get_steps(behavior_name)
    print(step_count / (time.perf_counter() - start_time))
    env.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
