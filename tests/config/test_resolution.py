import codecs

import pytest
import yaml

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import DriveConfig, EvaluateConfig
from rover_dqn.errors import SettingsError
from tests.support.model_files import write_case
from tests.support.paths import ROOT, ROVER_POLICY, STORED
from tests.support.processes import run_cli

CLEAN = "seed: 3\nout: /runs/a\nlearner:\n  learning_rate: 0.0001\n  hidden: [8, 8]\n"


def resolve_file(directory, content, **flags):
    (directory / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_config({"config": directory / "c.yaml", **flags})


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.0001", "1e-4").replace("3", "'3'"),
        "seed: 3\nout: /runs/a\nlearner.learning_rate: 1e-4\nlearner.hidden: '[8, 8]'",
        "/**:\n  ros__parameters:\n    use_sim_time: false\n    " + CLEAN.replace("\n", "\n    "),
    ],
)
def test_encodings_and_notations_of_a_file_give_the_same_config(content, tmp_path):
    assert resolve_file(tmp_path, content) == resolve_file(tmp_path, CLEAN)


def test_flags_override_the_file_which_overrides_its_agent_and_the_defaults(tmp_path):
    config = resolve_file(tmp_path, CLEAN + "  n_step: 4\nagent: dqn\n", seed="9")
    assert (config.seed, config.learner.n_step, config.learner.double) == (9, 4, False)
    assert config.learner.gamma == 0.95 and config.learner.hidden == (8, 8)


def test_agent_flag_overrides_the_options_of_a_file(tmp_path):
    config = resolve_file(tmp_path, CLEAN + "  c51: false\n", agent="c51")
    assert config.learner.c51 and config.learner.hidden == (8, 8)


@pytest.mark.parametrize(
    ("original", "flags"),
    [
        ({}, {}),
        ({}, {"agent": "dqn"}),
        ({"agent": "rainbow"}, {"agent": "dqn"}),
        ({"agent": "agent57"}, {"agent": "double"}),
        ({"agent": "dqn", "learner.n_step": 2}, {"agent": "dqn"}),
        ({}, {"steps": 500}),
        ({"env": "banana"}, {"minutes": 2}),
        ({}, {"learner.gamma": "0.99"}),
        ({}, {"actors": 2}),
        ({}, {"init": "shipped"}),
        ({}, {"env": "rover-goal"}),
        ({"env": "rover"}, {"learner.estimator": "none"}),
        ({"env": "rover"}, {"agent": "nature"}),
        ({"env": "rover", "learner.estimator": "none"}, {"learner.estimator": "shipped"}),
        ({"env": "rover", "learner.estimator": "none"}, {"agent": "dqn"}),
        ({}, {"env": "CartPole-v1"}),
        ({"env": "banana"}, {"env": "rover"}),
        ({"env": "ALE/Pong-v5"}, {"env": "LunarLander-v3"}),
    ],
)
def test_flags_over_a_run_config_equal_the_original_command_with_them(original, flags, tmp_path):
    original = original | {"seed": 5, "learner.weight_decay": 0.125}
    run_config = yaml.safe_dump(resolve_config(original).dump_stored_values())
    assert (
        resolve_file(tmp_path, run_config, **flags).dump_stored_values()
        == resolve_config(original | flags).dump_stored_values()
    )


@pytest.mark.parametrize("directory", sorted(STORED.glob("format_*")))
def test_config_of_a_stored_run_starts_a_new_run(directory):
    stored = yaml.safe_load((directory / "config.yaml").read_text())
    config = resolve_config({"config": directory / "config.yaml"})
    assert (config.env, config.learner.gamma) == (stored["env"], stored["learner"]["gamma"])


def test_integer_settings_accept_scientific_notation(tmp_path):
    flags = {"steps": "1e3", "seed": "1E1", "learner.replay_size": "2.5e5", "threads": 2.0}
    config = resolve_config(flags | {"learner.hidden": "[1e2, 8]"})
    assert (config.steps, config.seed, config.learner.replay_size) == (1000, 10, 250_000)
    assert (config.threads, config.learner.hidden) == (2, (100, 8))
    config = resolve_file(tmp_path, "env: CartPole-v1\nsteps: 1e3\nenv_args: {a: 1e2, b: 1e-2}")
    assert (config.steps, repr(config.env_args)) == (1000, "{'a': 100, 'b': 0.01}")
    assert EvaluateConfig.parse_values({"policy": "random", "episodes": "1e2"}).episodes == 100


def test_names_are_case_insensitive():
    names = {
        "env": "explore",
        "agent": "dqn",
        "world": "varied",
        "init": "shipped",
        "device": "cpu",
    }
    uppercase_names = {key: name.upper() for key, name in names.items()}
    assert (
        resolve_config(uppercase_names).dump_stored_values()
        == resolve_config(names).dump_stored_values()
    )
    for env in ("CartPole-v1", "banana"):
        assert (
            resolve_config({"env": env.swapcase()}).dump_stored_values()
            == resolve_config({"env": env}).dump_stored_values()
        )
    options = DriveConfig.parse_values({"policy": "Shipped", "world": "Rooms"})
    assert (options.policy, options.world) == ("shipped", "rooms")


@pytest.mark.parametrize("settings", [{"qqqq": 1}, {"agent": "ppo"}])
def test_unknown_name_gets_no_unrelated_suggestion(settings):
    with pytest.raises(SettingsError, match=r"^(?!.*(Did you mean|nearest))"):
        resolve_config(settings)


def test_env_args_flag_extends_the_defaults():
    env_args = resolve_config({"env": "ALE/Pong-v5", "env_args": "{noop_max: 0}"}).env_args
    assert env_args == resolve_config({"env": "ALE/Pong-v5"}).env_args | {"noop_max": 0}


@pytest.mark.parametrize("section", ["trainer", "/env", "/**/trainer", "/my_run/*"])
def test_only_the_parameter_sections_of_our_nodes_apply(section, tmp_path):
    sections = {section: {"seed": 3}, "amcl": {"seed": 4, "max_particles": 9}}
    content = yaml.safe_dump({name: {"ros__parameters": sections[name]} for name in sections})
    assert resolve_file(tmp_path, content).seed == 3


@pytest.mark.parametrize(("name", "minutes"), [("train", 10), ("plain", 3)])
def test_example_files_are_valid(name, minutes):
    assert resolve_config({"config": ROOT / f"config/{name}.yaml"}).minutes == minutes


@pytest.mark.parametrize(
    ("settings", "estimator", "image_size"),
    [
        ({}, "shipped", (128, 96)),
        ({"env": "rover-goal", "agent": "r2d2"}, "shipped", (128, 96)),
        ({"init": ROVER_POLICY, "learner.estimator": "Shipped"}, "shipped", (128, 96)),
        ({"init": ROVER_POLICY}, "none", (96, 40)),
        ({"learner.estimator": None}, "none", (96, 40)),
        ({"learner.range_finder": [4, 4, 4, 4]}, "none", (96, 40)),
        ({"config": ROOT / "config/plain.yaml"}, "none", (64, 48)),
        ({"config": STORED / "format_1_ranges/config.yaml"}, "none", (16, 16)),
    ],
)
def test_estimator_selects_the_image_size(settings, estimator, image_size):
    config = resolve_config({"env": "rover"} | settings)
    assert (config.learner.estimator, config.rover.image_size) == (estimator, image_size)


def test_robot_outside_the_estimators_limits_learns_its_own(tmp_path, caplog):
    settings = {
        "env": "rover",
        "robot": write_case(tmp_path, "no_speed_limit.urdf", "0 0 0.22", "0 0 1.0"),
    }
    assert resolve_config(settings).learner.estimator == "none"
    assert "1.00 m above the floor" in caplog.text
    with pytest.raises(SettingsError, match=r"1\.00 m above the floor"):
        resolve_config(settings | {"learner.estimator": "shipped"})


def test_changed_discount_gets_an_adaptive_support():
    assert (
        resolve_config({"env": "rover"}).learner.support
        and not resolve_config({"env": "rover", "learner.gamma": 0.99}).learner.support
    )


def test_steps_replace_the_default_time_limit():
    assert resolve_config({}).minutes and resolve_config({"steps": 5}).minutes is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"minuts": 1}, "Did you mean 'minutes'"),
        ({"learner.gama": 1}, "Did you mean 'learner.gamma'"),
        ({"batch_size": 1}, "Did you mean 'learner.batch_size'"),
        ({"learner": {"gamma": 1.5}}, "1.5 for 'learner.gamma'"),
        ({"learner.support": "[5, -5]"}, "two rising returns"),
        ({"learner.hidden": [8, 0]}, "over 0"),
        ({"learner.optimiser": "sgd"}, "'adam' or 'rmsprop'"),
        ({"minutes": "nan"}, "finite"),
        ({"steps": True}, "not a Boolean"),
        ({"agent": "duelling"}, "Did you mean 'dueling'"),
        ({"steps": "1.5e0"}, "fractional part"),
        ({"env": "CartPole-v1", "rover.faults": True}, "rover.faults=True is for the rover"),
        ({"world": "varied", "rover.world": "arenas"}, "'rover.world' is both"),
        ({"gui": "true", "headless": "true"}, "'gui' is both"),
        ({"env": "rover", "rover.actions": "[[0.9, 0], [0, 1]]"}, "limits of 0.5 m/s"),
        ({"rover.actions": "[[0.2, 0], [0, 1]]"}, "no effect on explore. Remove it, or use --env"),
        ({"env": "rover", "init": "shipped"}, "other observations than rover"),
        ({"rover.estimator": "/nowhere"}, "rover.estimator needs /nowhere"),
        ({"rover.image_size": "[64, 48"}, "write a list"),
        ({"world": "rooms"}, "for evaluation only"),
        ({"world": "kitchen"}, "neither a file nor one of arenas"),
        ({"env": "CartPole-v1", "world": "varied"}, "for the rover"),
        ({"env": "rover", "learner.edges": True}, "set learner.range_finder to"),
        ({"env": "rover", "learner.estimator": "/nowhere"}, "learner.estimator needs /nowhere"),
        ({"init": STORED / "format_1"}, "older than --init"),
        ({"num_envs": 10**6}, "num_envs"),
        ({"env": "CartPole-v1", "headless": "false"}, "only the rover"),
        ({"config": "/nowhere.yaml"}, "Cannot read"),
    ],
)
def test_invalid_setting_error_names_the_cause(settings, message):
    with pytest.raises(SettingsError, match=message):
        resolve_config(settings)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "seed: 4", "'seed' is a duplicate key"),
        ("- 1", "key: value"),
        ("# seed: 4", "contains no settings"),
        ("trainer: {ros__parameters: {}}", "contains no settings"),
        ("rover_dqn: {ros__parameters: {seed: 1}}", "only for rover_dqn.*env or trainer"),
        (CLEAN + "learner.learning_rate: 0.5", "'learner.learning_rate' is both 0.0001 and 0.5"),
        ("learner: 1\nlearner.gamma: 0.5", "'learner' conflicts with a section"),
        (
            "env: {ros__parameters: {seed: 1}}\ntrainer: {ros__parameters: {seed: 2}}",
            "'seed' is both 1 and 2",
        ),
    ],
)
def test_ambiguous_file_is_rejected(content, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        resolve_file(tmp_path, content)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minuts", 1], "Did you mean '--minutes'"),
        (["--learner.n-step", 0], "learner.n_step"),
        (["--env", "CartPol-v1"], "Did you mean 'CartPole-v1'"),
        (["--namespace", "/"], "not a valid namespace"),
        (["--resume"], "No run in"),
    ],
)
def test_command_rejects_invalid_arguments_before_starting(arguments, message, tmp_path):
    result = run_cli("train", *arguments, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())
