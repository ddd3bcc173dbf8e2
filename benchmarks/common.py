"""Setup, commands, timers and policies that the benchmarks share."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from rover_dqn.config.resolution import resolve_config
from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.training.checkpoint import load_state
from rover_dqn.utils.dds_isolation import build_loopback_environment

# The reported seeds. Our settings and the baselines' were tuned on seeds of 100 and above.
SEEDS = [1, 2, 3]
LARGE_FRAMES_PROFILE = Path(__file__).parents[1] / "config/large_frames.xml"
PLAIN_CONFIG = Path(__file__).parents[1] / "config/plain.yaml"
# Without sticky actions, like the baselines' PongNoFrameskip-v4.
PONG_SETTINGS = {"env": "ALE/Pong-v5", "env_args": {"repeat_action_probability": 0.0}}


def set_up_benchmark():
    """Restrict ROS to loopback, and print the CPU model and the core count."""
    environment = build_loopback_environment()
    os.environ.clear()
    # The discovery range keeps on loopback those benchmarks that replace the DDS profile.
    os.environ.update(environment, ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    cpu_name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    print(f"{cpu_name}, {len(os.sched_getaffinity(0))} cores", flush=True)


def build_python_command(*arguments):
    return [sys.executable, *map(str, arguments)]


def build_cli_command(*arguments):
    """Return the command line for `rover-dqn` with `arguments`."""
    return build_python_command("-m", "rover_dqn.cli", *arguments)


def build_ros_arguments(namespace, parameters, remappings=()):
    """Return a node's `--ros-args`. Each of `remappings` has the form "from:=to"."""
    arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for name, value in parameters.items():
        arguments += ["-p", f"{name}:={value}"]
    for remapping in remappings:
        arguments += ["-r", remapping]
    return arguments


def run_train_command(run_directory, seed, *flags):
    """Run `rover-dqn train`, and return its seconds."""
    command = build_cli_command("train", "--seed", seed, "--out", run_directory, *flags)
    return measure_seconds(subprocess.run, command, check=True)


def run_evaluate_command(policy, seed, episode_count=200, *flags):
    """Run `rover-dqn evaluate`, and return its JSON summary."""
    flags = ["--episodes", episode_count, "--seed", seed, "--json", *flags]
    command = build_cli_command("evaluate", policy, *flags)
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def get_resident_bytes(process, include_shared=True):
    """Return the resident memory of `process` and its descendants.

    With `include_shared`, shared pages such as those of libraries count once per process.
    """
    total_bytes = 0
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            memory = member.memory_info()
            total_bytes += memory.rss - (0 if include_shared else memory.shared)
    return total_bytes


def measure_seconds(function, *arguments, **keywords):
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def measure_command(*arguments):
    """Return the seconds that `rover-dqn` takes with `arguments`."""
    command = build_cli_command(*arguments)
    return measure_seconds(subprocess.run, command, check=True, capture_output=True)


def format_durations(durations):
    return ", ".join(f"{label} {seconds:.2f} s" for label, seconds in durations.items())


def measure_rate(workload, duration_seconds):
    """Call `workload` for `duration_seconds`, and return the sum of its results per second."""
    start_time, total_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < duration_seconds:
        total_count += workload()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return total_count / (time.perf_counter() - start_time)


def step_agent(agent):
    """Call `agent.step`, and return the number of environment steps that it collected."""
    previous_step_count = agent.step_count
    agent.step()
    return agent.step_count - previous_step_count


def make_random_workload(env, seed):
    """Reset `env`. Return a function that steps it at random and returns the frame count."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    return lambda: len(env.step(env.action_space.sample())[1])


class GreedyPolicy:
    """Selects the greedy actions of a `QNetwork`, in a task without frame stacking."""

    def __init__(self, network):
        self._network = network

    @torch.no_grad()
    def act(self, observations, first):
        tensors = {key: torch.from_numpy(array) for key, array in observations.items()}
        return self._network.compute_q_values(self._network(tensors)).argmax(dim=1).numpy()


def load_checkpoint_policy(path, env, settings):
    """Return the policy of a checkpoint's EMA weights, which are those that training exports.

    `settings` are the training settings that determine the network.
    """
    env_adapter, options = AutoresetAdapter(env), resolve_config(settings).learner_options
    network = QNetwork(env_adapter.observation_specs, env_adapter.action_count, options)
    weights = load_state(path)["agent"]["learner"]["average"]
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return GreedyPolicy(network)


def collect_snapshots(command, weights_path, snapshot_seconds):
    """Run `command`, and copy `weights_path` at each of `snapshot_seconds` after its start.

    Return the copies' paths by time. A time at which the file does not exist yet is omitted.
    """
    start_time, snapshot_paths = time.monotonic(), {}
    trainer = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    for seconds in snapshot_seconds:
        time.sleep(max(start_time + seconds - time.monotonic(), 0))
        assert trainer.poll() is None, f"The trainer exited with status {trainer.returncode}."
        if weights_path.exists():
            snapshot_path = weights_path.with_name(f"at_{seconds}")
            snapshot_paths[seconds] = shutil.copy(weights_path, snapshot_path)
    trainer.terminate()
    trainer.wait()
    return snapshot_paths
