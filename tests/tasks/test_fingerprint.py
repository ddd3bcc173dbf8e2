"""Runs that were trained with a user's robot and world files."""

import shutil

import pytest
import yaml

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.policy.frozen import Policy
from rover_dqn.training import checkpoint
from rover_dqn.training.run import train
from tests.support.model_files import build_box_model, build_wall_models, write_robot, write_world

SETTINGS = {
    "env": "rover",
    "num_envs": 1,
    "validation.episodes": 0,
    "rover": {"servers": 1, "arenas": 1},
    "learner": {"range_finder": [2, 2, 2, 2], "range_frames": 1000, "hidden": [4]}
    | {"replay_size": 100, "warmup_steps": 20},
}


def write_model_files(directory):
    models = build_wall_models(3) + build_box_model("crate", 1.25, 1, 0.25, "0.5 0.5 0.5")
    return {
        "robot": write_robot(directory / "robot.urdf"),
        "world": write_world(directory / "room.world", models),
    }


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model_files")
    return train(**SETTINGS, **write_model_files(directory), steps=4, out=directory / "run")


@pytest.fixture
def model_files(trained_run):
    return write_model_files(trained_run.parent)


@pytest.fixture
def run_directory(trained_run, model_files, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


@pytest.mark.parametrize(
    ("setting", "old", "new", "message"),
    [
        ("robot", ">1.4<", ">1.2<", "camera.horizontal_fov from 1.4 to 1.2"),
        ("robot", 'radius="0.05"', 'radius="0.06"', "wheel_radius from 0.05 to 0.06"),
        ("world", "1.25", "1.35", r"room.world has changed.*collisions.vertex_mean"),
    ],
)
def test_resume_reports_changed_property_of_model_file(
    setting, old, new, message, model_files, run_directory
):
    replace_text(model_files[setting], old, new)
    policy_bytes = (run_directory / "policy.onnx").read_bytes()
    with pytest.raises(SettingsError, match=message):
        train(resume=True, out=run_directory, steps=8)
    assert (run_directory / "policy.onnx").read_bytes() == policy_bytes


def test_resume_accepts_moved_and_reformatted_files(model_files, run_directory, tmp_path):
    replace_text(model_files["robot"], "</robot>", "<!-- A comment. -->\n</robot>")
    moved_files = {key: path.rename(tmp_path / path.name) for key, path in model_files.items()}
    with pytest.raises(SettingsError, match="current path with --robot"):
        train(resume=True, out=run_directory, steps=8)
    train(resume=True, out=run_directory, steps=8, **moved_files)
    assert Policy.load(run_directory).spec.steps == 8
    assert (
        resolve_config({"resume": True, "out": run_directory}).rover.robot == moved_files["robot"]
    )


def test_resume_checks_camera_when_checkpoint_has_no_fingerprint(
    model_files, run_directory, monkeypatch
):
    state = checkpoint.load_state(checkpoint_path := run_directory / "checkpoint.safetensors")
    del state["fingerprint"]
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", 1)  # Only this format may lack the fingerprint.
        checkpoint.save_state(checkpoint_path, state)
    replace_text(model_files["robot"], ">1.4<", ">1.2<")
    with pytest.raises(SettingsError, match="horizontal_fov"):
        train(resume=True, out=run_directory, steps=8)
    replace_text(model_files["robot"], ">1.2<", ">1.4<")
    train(resume=True, out=run_directory, steps=8)
    assert Policy.load(run_directory).spec.steps == 8


def test_report_describes_robot_and_world_of_run(trained_run):
    html = (trained_run / "report.html").read_text()
    assert "80.2° wide, 0.310 m high" in html and "6.1 by 6.1 m" in html
    assert '<img alt="The floor plan' in html


def test_evaluate_uses_robot_of_run(run_directory):
    options = EvaluateConfig.parse_values({"policy": str(run_directory), "episodes": 1})
    assert run_evaluation(options)["episodes"] == 1


def test_init_uses_robot_of_run(model_files, run_directory):
    assert (
        resolve_config({"init": run_directory / "policy.onnx"}).rover.robot == model_files["robot"]
    )


def test_robot_flag_replaces_camera_defaults_of_run_config(model_files, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(resolve_config({}).dump_stored_values()))
    flags = {"robot": model_files["robot"]}
    assert (
        resolve_config(flags | {"config": tmp_path / "config.yaml"}).dump_stored_values()
        == resolve_config(flags).dump_stored_values()
    )
