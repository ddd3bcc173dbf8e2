"""The learner on each device. With --noconftest this needs neither ROS nor Gazebo."""

from itertools import product

import gymnasium
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.core.spaces import ACTION_MASK
from rover_dqn.errors import SettingsError
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.algorithms import base
from rover_dqn.learning.networks.recurrent import DecomposedQNetwork
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.torch_utils import cuda_graphs
from rover_dqn.tasks.registry import get_task
from tests.support import toy_envs

DEVICES = ["cpu", "cuda"]
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
parametrize_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=requires_gpu)]
)


def train_on_image_bandit(agent_name, device, update_count, env_id="Lamp-v0", **env_args):
    preset = AGENT_PRESETS.get(agent_name, {})
    options = LearnerOptions(**preset | toy_envs.IMAGE_BANDIT_LEARNER_OPTIONS)
    agent = Agent(gymnasium.make_vec(env_id, 8, **env_args), options, device=device)
    while agent.learner.update_count < update_count:
        agent.step()
    return agent


def selects_only_optimal_actions(agent, device):
    stacks = agent.sample_batch(200)[1].observation
    expected_actions = (stacks["observation"][:, 7, 12, 0, -1] > 100).long()
    network = agent.learner.ema_network
    if isinstance(network, DecomposedQNetwork):
        state = torch.zeros(200, network.state_size, device=device)
        q_values = network.compute_q_values(network(stacks, state)[0])[:, :, 0].flatten(0, 1)
    else:
        q_values = network.compute_q_values(network(stacks))
    return (q_values.argmax(dim=1) == expected_actions).all()


def assert_learns_from_images(agent_name, device):
    agent = train_on_image_bandit(agent_name, device, 100)
    assert agent.replay.device.type == device
    while not selects_only_optimal_actions(agent, device):
        assert agent.learner.update_count < 600
        for _ in range(25):
            agent.step()


@parametrize_device
@pytest.mark.parametrize("agent_name", [None, *AGENT_PRESETS])
def test_agent_learns_from_images(agent_name, device):
    assert_learns_from_images(agent_name, device)


@pytest.mark.parametrize("agent_name", [None, "rainbow"])
def test_agent_learns_from_images_in_bfloat16_on_any_processor(agent_name, monkeypatch):
    monkeypatch.setattr(base, "is_bfloat16_faster", lambda _: True)
    assert_learns_from_images(agent_name, "cpu")


@parametrize_device
@pytest.mark.parametrize("agent_name", ["rainbow", "nature", "agent57"])
@pytest.mark.parametrize("env_id", ["Lamp-v0", "MaskedLamp-v0"])
def test_update_never_synchronizes_with_device(env_id, agent_name, device):
    class DataDependenceCheck(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            forbidden_tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            assert device == "cuda" or not forbidden_tags & set(function.tags), function
            return function(*args, **kwargs or {})

    agent = train_on_image_bandit(agent_name, device, 1, env_id)
    set_sync_debug_mode = torch.cuda.set_sync_debug_mode if device == "cuda" else lambda _: None
    set_sync_debug_mode("error")
    try:
        with DataDependenceCheck():
            for _ in range(toy_envs.IMAGE_BANDIT_LEARNER_OPTIONS["target_every"]):
                assert agent.learner.update_weights(agent.sample_batch(8)[1]).device.type == device
    finally:
        set_sync_debug_mode("default")


@requires_gpu
@pytest.mark.parametrize("agent_name", ["rainbow", "nature", "r2d2", "agent57"])
@pytest.mark.parametrize(
    "env_args",
    # The masks start after the graphs for unmasked batches have been captured.
    [{}, {"env_id": "MaskedLamp-v0", "unmasked_steps": 20}],
    ids=["unmasked", "masked"],
)
def test_cuda_graphs_give_same_weights_as_eager_execution(env_args, agent_name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    graph_learner = train_on_image_bandit(agent_name, "cuda", 60, **env_args).learner
    monkeypatch.setattr(cuda_graphs, "MAX_GRAPH_COUNT", 0)
    eager_learner = train_on_image_bandit(agent_name, "cuda", 60, **env_args).learner
    assert len(graph_learner._graph_cache._captured_graphs) >= 2
    assert not eager_learner._graph_cache._captured_graphs
    torch.testing.assert_close(
        graph_learner.online.state_dict(), eager_learner.online.state_dict(), atol=1e-4, rtol=0
    )


@parametrize_device
@pytest.mark.parametrize("agent_name", ["rainbow", "agent57"])
def test_greedy_actions_respect_masks_that_start_during_training(agent_name, device):
    agent = train_on_image_bandit(agent_name, device, 60, "MaskedLamp-v0", unmasked_steps=20)
    agent.check_finite()
    stacks = agent.replay.get_latest_observations()
    for action in [0, 1, 2, 3] * 2:
        stacks[ACTION_MASK] = (torch.arange(4) == action).repeat(8, 1)
        assert (agent.collector.action_selector.select_greedy_actions(stacks) == action).all()


@parametrize_device
def test_range_estimator_learns_with_rover_defaults(device):
    overrides = {
        "estimator": "none",
        "range_finder": (8, 8, 8, 16),
        "range_frames": 1000,
        "range_steps_per_update": 4,
        "warmup_steps": 100,
    }
    options = LearnerOptions(**get_task("rover").defaults["learner"] | overrides)
    agent = Agent(gymnasium.make_vec("Skyline-v0", 8), options, device=device)
    while agent.step_count < 600:
        agent.step()
    observation, info = toy_envs.SyntheticRangeEnv().reset(seed=0)
    images = torch.tensor(observation["image"][None], device=device)
    [inverse_ranges] = agent.preprocessor.range_estimator.estimate_inverse_ranges(images)
    assert abs(inverse_ranges.cpu().numpy() - 0.3 / info["ranges"][::4]).mean() < 0.07


def test_gpu_optimizer_state_loads_on_cpu():
    agent = train_on_image_bandit("nature", "cpu", 1)
    state = agent.learner.state_dict()
    state["optimiser"]["param_groups"][0]["capturable"] = True
    agent.learner.load_state_dict(state)
    agent.run_updates(1)
    assert agent.learner.loss.isfinite()


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
@pytest.mark.parametrize(
    "devices",
    [
        pytest.param(pair, marks=[requires_gpu] * ("cuda" in pair))
        for pair in product(DEVICES, repeat=2)
    ],
    ids="-".join,
)
def test_state_gives_same_losses_after_moving_between_devices(devices, optimizer):
    options = LearnerOptions(
        c51=True,
        prioritized=True,
        frame_stack=2,
        warmup_steps=50,
        replay_size=200,
        steps_per_update=4,
        optimiser=optimizer,
    )
    source, destination = (
        Agent(toy_envs.RestorableVectorEnv(), options, device=device) for device in devices
    )
    for agent in [source] * 80 + [destination] * 30:
        agent.step()
    destination.replay.load_state_dict(source.replay.state_dict())
    destination.load_state_dict(source.state_dict(), continue_episodes=True)
    for _ in range(6):
        source_losses, destination_losses = (
            agent.learner.update_weights(agent.sample_batch(32)[1]).cpu()
            for agent in (source, destination)
        )
        np.testing.assert_allclose(source_losses, destination_losses, atol=1e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is available")
def test_cuda_device_is_rejected_without_gpu():
    with pytest.raises(SettingsError, match="no CUDA device"):
        Agent(toy_envs.make_step_counter_envs(1), LearnerOptions(), device="cuda")
