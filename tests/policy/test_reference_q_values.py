"""Every stored and shipped policy, and every stored checkpoint, gives its recorded Q-values.

`stored/reference_q_values.npz` was recorded at commit d1f5d88. Never record an entry again: a
difference means that a stored file has changed its meaning.
"""

import math
from contextlib import closing

import numpy as np
import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.core.spaces import LAST_REWARD
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.export import export_policy
from rover_dqn.learning.networks.noisy_linear import set_noise_generator
from rover_dqn.learning.networks.q_network import QNetwork
from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from tests.support import toy_envs  # noqa: F401
from tests.support.paths import ROVER_POLICY, STORED

RUN_DIRECTORIES = sorted(STORED.glob("format_1*"))
SHIPPED_DIRECTORY = ROVER_POLICY.parent
POLICY_PATHS = {f"{run.name}/policy": run / "policy.onnx" for run in RUN_DIRECTORIES} | {
    f"shipped/{path.relative_to(SHIPPED_DIRECTORY)}": path
    for path in sorted(SHIPPED_DIRECTORY.rglob("*.onnx"))
}
BATCH_SIZE, STEP_COUNT = 3, 16


def make_observation(spec, step):
    """Return a batch from a closed formula, which no change to a random generator can alter."""
    indices = np.arange(BATCH_SIZE * math.prod(spec.shape)).reshape(BATCH_SIZE, *spec.shape)
    if spec.dtype == "uint8":
        return ((indices // 37 * (step + 5) + indices % 3 * 50) % 256).astype(np.uint8)
    return ((indices * 7 + step * 3) % 11 / 20).astype(spec.dtype)


def compute_q_values(policy):
    """Return Q-values of shape (step, batch, action). Row 0 starts a second episode at step 9."""
    q_values = []
    for step in range(STEP_COUNT):
        observation = {
            key: make_observation(spec, step) for key, spec in policy.spec.observations.items()
        }
        observation[LAST_REWARD] = np.full(BATCH_SIZE, step % 2, np.float32)
        is_first = np.array([step in (0, 9), step == 0, step == 0])
        q_values.append(policy.compute_q_values(observation, is_first))
    return np.array(q_values)


def compute_checkpoint_q_values(run_directory):
    """Return the Q-values of each network of a checkpoint, after an agent has loaded it."""
    config = resolve_config({"resume": True, "out": run_directory})
    state = checkpoint.load_state(run_directory / "checkpoint.safetensors")["agent"]
    with closing(config.make_training_env()) as env:
        agent = Agent(env, config.learner_options, device="cpu")
    agent.learner.target.float()  # Its weights are bfloat16 on some processors.
    agent.load_state_dict(state, continue_episodes=False)
    spec, learner = Policy.load(run_directory).spec, agent.learner
    set_noise_generator(learner.online, None)
    set_noise_generator(learner.target, None)
    return np.array(
        [
            compute_q_values(Policy(export_policy(module, agent.preprocessor, spec)))
            for network in (learner.online, learner.target, learner.ema_network)
            for module in network.modules()
            if isinstance(module, QNetwork)
        ]
    )


def assert_matches_reference(name, q_values):
    """The tolerance covers processors that round a quantized range to the neighboring level."""
    with np.load(STORED / "reference_q_values.npz") as references:
        np.testing.assert_allclose(q_values, references[name], atol=0.02)
        assert np.median(np.abs(q_values - references[name])) < 1e-4


@pytest.mark.parametrize("name", POLICY_PATHS)
def test_policy_gives_reference_q_values(name):
    assert_matches_reference(name, compute_q_values(Policy.load(POLICY_PATHS[name])))


@pytest.mark.parametrize("run_directory", RUN_DIRECTORIES, ids=lambda path: path.name)
def test_loaded_checkpoint_gives_reference_q_values(run_directory):
    q_values = compute_checkpoint_q_values(run_directory)
    assert_matches_reference(f"{run_directory.name}/checkpoint", q_values)
