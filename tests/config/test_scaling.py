import pytest

from rover_dqn.config import scaling
from rover_dqn.config.resolution import resolve_config


def resolve_sizes(settings, core_count, monkeypatch):
    monkeypatch.setattr(scaling, "CORE_COUNT", core_count)
    config = resolve_config(settings)
    return [config.num_envs, config.learner.batch_size, config.learner.steps_per_update]


@pytest.mark.parametrize("env", ["explore", "rover", "ALE/Pong-v5"])
@pytest.mark.parametrize(("core_count", "factor"), [(1, 1), (8, 2), (16, 4), (256, 4)])
def test_environments_and_batch_grow_with_the_cores(env, core_count, factor, monkeypatch):
    expected = [factor * size for size in resolve_sizes({"env": env}, 2, monkeypatch)]
    assert resolve_sizes({"env": env}, core_count, monkeypatch) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"num_envs": 8},
        {"learner.batch_size": 32},
        {"steps": 1000},
        {"actors": 2},
        {"env": "CartPole-v1"},
        {"env": "ALE/Pong-v5", "agent": "nature"},
    ],
)
def test_some_runs_keep_their_sizes_on_any_machine(settings, monkeypatch):
    assert resolve_sizes(settings, 64, monkeypatch) == resolve_sizes(settings, 2, monkeypatch)


def test_each_requested_server_gets_as_many_rovers(monkeypatch):
    assert resolve_sizes({"rover.servers": "14"}, 2, monkeypatch)[0] == 28
