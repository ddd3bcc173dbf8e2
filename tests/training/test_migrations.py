"""Upgrades of format 1 files. policy/test_reference_q_values.py checks the upgraded Q-values."""

import copy

import numpy as np
import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.spaces import ACTION_MASK
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.replay.buffer import ReplayBuffer
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.training import checkpoint
from rover_dqn.training.migrations import migrate_checkpoint, migrate_replay
from rover_dqn.training.run import train
from tests.support import toy_envs
from tests.support.paths import STORED


def load_unmigrated_state(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "migrate_checkpoint", lambda state, _: state)
        return checkpoint.load_state(path)


@pytest.mark.parametrize(
    ("run_name", "entry_name", "module_name"),
    [
        ("format_1_agent57", "learner", "target"),
        ("format_1_agent57", "learner", "novelty"),
        ("format_1_ranges", "range_learner", "online"),
        ("format_1_ranges", "range_learner", "average"),
    ],
)
def test_migration_renames_weights_to_current_keys_in_same_order(
    run_name, entry_name, module_name, monkeypatch
):
    state = load_unmigrated_state(STORED / run_name / "checkpoint.safetensors", monkeypatch)
    stored_weights = dict(state["agent"][entry_name][module_name])
    weights = migrate_checkpoint(state, 1)["agent"][entry_name][module_name]

    config = resolve_config({"resume": True, "out": STORED / run_name})
    agent = Agent(config.make_training_env(), config.learner_options, device="cpu")
    trainer = agent.learner if entry_name == "learner" else agent.range_trainer
    assert list(weights) == list(trainer.state_dict()[module_name]) != list(stored_weights)
    np.testing.assert_equal(list(weights.values()), list(stored_weights.values()))


def test_migration_adds_missing_checkpoint_entries(monkeypatch):
    state = load_unmigrated_state(STORED / "format_1" / "checkpoint.safetensors", monkeypatch)
    recent_returns = state["agent"]["collector"]["recent_returns"]
    state = migrate_checkpoint(state, 1)
    assert state["agent"]["collector"]["scores"].tolist() == recent_returns
    assert state["agent"]["collector"]["has_action_masks"] is False
    assert state["agent"]["collector"]["recall"] is None
    assert state["fingerprint"] == {}


@pytest.mark.parametrize("stored_format", [1, checkpoint.FORMAT])
@pytest.mark.parametrize(
    ("file_name", "migrate"),
    [("checkpoint.safetensors", migrate_checkpoint), ("replay.safetensors", migrate_replay)],
)
def test_migration_leaves_current_state_unchanged(file_name, migrate, stored_format):
    state = checkpoint.load_state(STORED / "format_1_agent57" / file_name)
    np.testing.assert_equal(migrate(copy.deepcopy(state), stored_format), state)


@pytest.mark.parametrize("capacity", [60, 3000], ids=["wrapped", "partly filled"])
def test_migration_reconstructs_missing_sampling_weights(capacity):
    adapter, rng = AutoresetAdapter(toy_envs.make_step_counter_envs(3)), np.random.default_rng(0)
    buffer, restored = (
        ReplayBuffer(adapter.observation_specs, 3, capacity, ReplayOptions()) for _ in range(2)
    )
    buffer.add(adapter.reset(1))
    for _ in range(150):
        for batch in adapter.step(rng.integers(3, size=3)):
            buffer.add(batch)
    expected = buffer.state_dict()
    stored = {key: expected[key] for key in ("written", "observations", "columns")}
    restored.load_state_dict(migrate_replay({"replay": stored}, 1)["replay"])
    np.testing.assert_equal(restored.state_dict(), expected)


def test_run_without_stored_masks_resumes_and_stores_new_masks(tmp_path, monkeypatch):
    run_directory = train(
        env="tests.support.toy_envs:StrictTaxi-v0",
        num_envs=4,
        steps=400,
        out=tmp_path / "run",
        learner={"hidden": (16,), "replay_size": 2000, "warmup_steps": 100, "steps_per_update": 32},
        validation={"episodes": 2},
    )
    replay_path, checkpoint_path = (
        run_directory / f"{name}.safetensors" for name in ("replay", "checkpoint")
    )
    replay, state = checkpoint.load_state(replay_path), checkpoint.load_state(checkpoint_path)
    del replay["replay"]["columns"][ACTION_MASK]
    del state["agent"]["collector"]["has_action_masks"]
    del state["agent"]["collector"]["observation"][ACTION_MASK]
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", 1)
        checkpoint.save_state(replay_path, replay)
        checkpoint.save_state(checkpoint_path, state)

    train(resume=True, steps=800, out=run_directory)
    buffer_state = checkpoint.load_state(replay_path)["replay"]
    taxi = toy_envs.StrictTaxiEnv()
    masks = np.array([taxi.action_mask(index) for index in range(taxi.observation_space.n)], bool)
    expected = masks[buffer_state["observations"]["observation"]]
    expected[:101] = False
    np.testing.assert_equal(buffer_state["columns"][ACTION_MASK], expected)
