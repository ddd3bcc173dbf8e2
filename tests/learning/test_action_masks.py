"""`info["action_mask"]` in acting, targets, evaluation and the exported policy."""

import json
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.errors import RoverError
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.algorithms import dqn
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from rover_dqn.training.run import train
from rover_dqn.utils.onnx_session import create_session
from tests.support import toy_envs
from tests.support.processes import run_cli

MASK_KEY = ".action_mask"
TAXI_ENV_ID = "tests.support.toy_envs:StrictTaxi-v0"
TAXI_MASKS = np.array(list(map(toy_envs.StrictTaxiEnv().action_mask, range(500))), bool)
LEARNER_OPTIONS = {
    "hidden": (16,),
    "replay_size": 2000,
    "warmup_steps": 100,
    "steps_per_update": 32,
}
LEARNER_OPTIONS |= {"trace": 4, "burn_in": 2, "sequences": 8}


def make_taxi_envs(mode=AutoresetMode.NEXT_STEP):
    return gymnasium.make_vec("StrictTaxi-v0", 4, vector_kwargs={"autoreset_mode": mode})


def train_agent(env, agent_name, step_count=400):
    agent = Agent(env, LearnerOptions(**AGENT_PRESETS[agent_name] | LEARNER_OPTIONS), device="cpu")
    while agent.step_count < step_count:
        agent.step()
    return agent


def train_run(output_directory, env=TAXI_ENV_ID, **settings):
    settings = {"steps": 400, "learner": LEARNER_OPTIONS, "validation": {"episodes": 2}} | settings
    return train(env=env, num_envs=4, out=output_directory, **settings)


def record_arguments(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


def assert_replay_masks_match_states(replay):
    row_count = replay["written"].min()
    states = replay["observations"]["observation"][:row_count]
    assert row_count > 25
    np.testing.assert_equal(replay["columns"][MASK_KEY][:row_count], TAXI_MASKS[states])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_replay_stores_each_states_mask_in_every_autoreset_mode(mode):
    env = make_taxi_envs(mode)
    for index, single_env in enumerate(env.envs):  # Episodes end in different steps.
        single_env.set_wrapper_attr("_max_episode_steps", 5 + index)
    assert_replay_masks_match_states(train_agent(env, "dqn").replay.state_dict())


@pytest.mark.parametrize("agent_name", AGENT_PRESETS)
def test_greedy_actions_are_never_masked(agent_name):
    agent = train_agent(make_taxi_envs(), agent_name)
    for _ in range(30):
        agent.step()
        actions = agent.collector.action_selector.select_greedy_actions(
            agent.replay.get_latest_observations()
        )
        assert TAXI_MASKS[agent.env_adapter.observation["observation"], actions].all()


@pytest.mark.parametrize("agent_name", AGENT_PRESETS)
def test_targets_never_bootstrap_from_a_masked_action(agent_name, monkeypatch):
    agent = train_agent(gymnasium.make_vec("Taxi-v4", 4), agent_name)
    batch = agent.sample_batch(200)[1]
    if AGENT_PRESETS[agent_name].get("recurrent"):
        calls = record_arguments(monkeypatch, agent.learner, "_compute_targets")
        stacks = batch.observation
    else:
        calls = record_arguments(monkeypatch, dqn, "gather_action_values")
        stacks = batch.next_observation
    agent.learner.update_weights(batch)
    states = stacks["observation"][:, -1:].numpy()
    target_actions = calls[-1][-1].reshape(len(states), -1).numpy()
    assert TAXI_MASKS[states, target_actions].all()


def test_random_actions_are_uniform_over_the_allowed_actions():
    env_adapter, rng = AutoresetAdapter(make_taxi_envs()), np.random.default_rng(0)
    masks = TAXI_MASKS[env_adapter.reset(0).observation["observation"]]
    actions = np.array(
        [env_adapter.apply_epsilon_greedy(masks.argmax(axis=1), 1, rng) for _ in range(3000)]
    )
    frequencies = np.eye(6)[actions].mean(axis=0)
    np.testing.assert_allclose(frequencies, masks / masks.sum(axis=1, keepdims=True), atol=0.04)
    assert not frequencies[~masks].any()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("agent_name", ["dqn", "rainbow", "agent57"])
def test_late_missing_and_all_false_masks_keep_the_loss_finite(agent_name, mode):
    env_factories = [
        lambda count=count: toy_envs.MaskedImageBanditEnv(count) for count in (30, 35, 40, 1000)
    ]
    env = gymnasium.vector.SyncVectorEnv(env_factories, autoreset_mode=mode)
    agent = Agent(
        env,
        LearnerOptions(**AGENT_PRESETS[agent_name] | toy_envs.IMAGE_BANDIT_LEARNER_OPTIONS),
        device="cpu",
    )
    while agent.step_count < 280:
        agent.step()
        agent.check_finite()
    assert agent.learner.update_count > 30


def make_transformed_taxi_envs(transform_mask):
    class TransformedTaxi(toy_envs.StrictTaxiEnv):
        def reset(self, **arguments):
            state, info = super().reset(**arguments)
            return state, {"action_mask": transform_mask(info["action_mask"])}

    return gymnasium.vector.SyncVectorEnv([TransformedTaxi] * 2)


@pytest.mark.parametrize("transform_mask", [list, tuple, np.float32, np.bool_])
def test_mask_may_be_any_sequence_of_zeros_and_ones(transform_mask):
    observation = AutoresetAdapter(make_transformed_taxi_envs(transform_mask)).reset(0).observation
    np.testing.assert_equal(observation[MASK_KEY], TAXI_MASKS[observation["observation"]])


@pytest.mark.parametrize(
    "transform_mask",
    [lambda mask: mask[:5], lambda mask: mask - 1, lambda mask: {"move": mask}, str],
)
def test_malformed_mask_is_an_error(transform_mask):
    with pytest.raises(RoverError, match=r"action_mask must have shape \(2, 6\)"):
        AutoresetAdapter(make_transformed_taxi_envs(transform_mask)).reset(0)


@pytest.mark.parametrize("agent_name", ["rainbow", "agent57"])
def test_exported_policy_requires_and_applies_the_mask(agent_name, tmp_path):
    run_directory = train_run(tmp_path / "run", "Taxi-v4", agent=agent_name)
    policy, states, is_first = Policy.load(run_directory), np.arange(500), np.ones(500, bool)
    observation = {"observation": states, ".last_reward": np.zeros(500, np.float32)}
    with pytest.raises(RoverError, match="trained with action masks"):
        policy.act(observation, is_first)
    actions = policy.act(observation | {MASK_KEY: TAXI_MASKS.astype(np.int8)}, is_first)
    assert TAXI_MASKS[states, actions].all()
    assert len(evaluate_policy(policy, make_taxi_envs(), 4, seed=0, epsilon=0.5)) == 4

    # The graph applies the mask itself, and an all-false row is unrestricted.
    session = create_session(run_directory / "policy.onnx", "The policy")
    *observation_inputs, state_input = session.get_inputs()
    for mask, expected in [(TAXI_MASKS, TAXI_MASKS), (np.zeros_like(TAXI_MASKS), True)]:
        arrays = observation | {MASK_KEY: mask}
        inputs = {
            node.name: arrays[node.name.removeprefix("observation.")] for node in observation_inputs
        }
        inputs["state"] = np.zeros((500, state_input.shape[1]), np.float32)
        assert (np.isfinite(session.run(["q"], inputs)[0]) == expected).all()

    second_directory = train_run(tmp_path / "second", init=run_directory / "policy.onnx")
    assert Policy.load(second_directory).spec.steps == 400


def test_policy_trained_without_masks_applies_a_mask_that_is_passed(tmp_path):
    policy = Policy.load(train_run(tmp_path / "run", "tests.support.toy_envs:Cue-v0"))
    observation, is_first = {"observation": np.zeros((2, 2), np.float32)}, np.ones(2, bool)
    assert len(set(policy.act(observation, is_first))) == 1
    assert policy.act(observation | {MASK_KEY: np.eye(2)}, is_first).tolist() == [0, 1]


def test_random_baseline_takes_no_masked_action():
    config = EvaluateConfig.parse_values({"policy": "random", "env": TAXI_ENV_ID, "episodes": 8})
    assert run_evaluation(config)["episodes"] == 8


def test_resumed_run_keeps_the_stored_masks(tmp_path):
    run_directory = train_run(tmp_path / "run")
    train(resume=True, steps=800, out=run_directory)
    replay = checkpoint.load_state(run_directory / "replay.safetensors")["replay"]
    expected = TAXI_MASKS[replay["observations"]["observation"]]
    np.testing.assert_equal(replay["columns"][MASK_KEY], expected)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_pass_through_the_env_node(mode, make_node):
    # Imported here because they need rclpy, which the other tests do not.
    from rover_dqn.nodes.remote_env import RemoteEnv
    from tests.support.env_server import serve_in_thread

    with serve_in_thread(make_node(), make_taxi_envs(mode)):
        agent = train_agent(RemoteEnv(make_node()), "dqn", 200)
    assert_replay_masks_match_states(agent.replay.state_dict())


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_masks_pass_through_ray_actors(tmp_path):
    settings = {"env": TAXI_ENV_ID, "agent": "apex", "actors": 1, "num_envs": 4, "steps": 600}
    settings |= {
        "learner": LEARNER_OPTIONS,
        "validation": {"episodes": 0},
        "out": str(tmp_path / "run"),
    }
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    result = run_cli("train", "--config", tmp_path / "config.yaml")
    assert result.returncode == 0 and "died" not in result.stdout + result.stderr, result.stderr
    assert_replay_masks_match_states(
        checkpoint.load_state(tmp_path / "run/replay.safetensors")["replay"]
    )
    with pytest.raises(RoverError, match="trained with action masks"):
        Policy.load(tmp_path / "run").act({"observation": np.array([1])}, np.array([True]))
