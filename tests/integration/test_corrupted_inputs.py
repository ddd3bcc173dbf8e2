"""Each parser, on valid inputs with seeded corruption. FUZZ_ROUNDS multiplies the case count."""

import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import closing, suppress
from threading import Thread

import gymnasium
import numpy as np
import onnx
import pytest

from rover_dqn import UNITY_ID
from rover_dqn.config.resolution import resolve_config
from rover_dqn.envs.banana.player import BananaPlayer, connect_to_trainer
from rover_dqn.envs.gazebo.sdf import WORLDS_DIRECTORY
from rover_dqn.errors import RoverError
from rover_dqn.policy import onnx_format
from rover_dqn.policy.frozen import Policy
from rover_dqn.training.run import train
from tests.support import toy_envs  # noqa: F401
from tests.support.paths import ROOT
from tests.support.processes import wait_until

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "1"))
STORED_RUN = ROOT / "tests/stored/format_1_agent57"
REPLACEMENT_TOKENS = [b"", *b'0 -1 7 1e999 nan null [] {} true "x"'.split(), b"9" * 30]


def generate_corrupted_copies(data, count, same_length=False):
    """Yield copies of `data`, each with a replaced token, a changed byte, a gap or a truncation."""
    rng, tokens = np.random.default_rng(0), list(re.finditer(rb"[\w.+-]+", data))
    for _ in range(count * ROUND_COUNT):
        start, end = tokens[rng.integers(len(tokens))].span()
        mode_sample = rng.random()
        replacement = REPLACEMENT_TOKENS[rng.integers(len(REPLACEMENT_TOKENS))]
        if mode_sample < 0.15:
            end, replacement = start + 1, rng.bytes(1)
        elif mode_sample < 0.3:
            end, replacement = start + rng.choice([20, len(data)]), b""
        if same_length:
            replacement = replacement.ljust(end - start)[: len(data[start:end])]
        yield data[:start] + replacement + data[end:]


def test_corrupted_settings_resolve_or_raise_rover_error(tmp_path):
    for text in generate_corrupted_copies((STORED_RUN / "config.yaml").read_bytes(), 100):
        (tmp_path / "c.yaml").write_bytes(text)
        with suppress(RoverError):
            assert resolve_config({"config": tmp_path / "c.yaml"}).num_envs > 0


def test_corrupted_policy_metadata_loads_or_raises_rover_error():
    model = onnx.load(ROOT / "tests/stored/format_1/policy.onnx")
    [spec] = [entry for entry in model.metadata_props if entry.key == "rover_dqn.spec"]
    for text in generate_corrupted_copies(spec.value.encode(), 100):
        spec.value = text.decode("latin-1")
        with suppress(RoverError):
            policy = Policy(onnx_format.write_checksum(model.SerializeToString()))
            frames = {"observation": np.zeros((1, 12, 16, 3), np.uint8)}
            assert policy.act(frames, np.ones(1, bool)) < 2


@pytest.mark.parametrize("name", ["checkpoint", "replay"])
def test_corrupted_checkpoint_resumes_or_is_left_unchanged(name, tmp_path):
    data = (STORED_RUN / f"{name}.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    for index, header in enumerate(generate_corrupted_copies(data[8:end], 15, same_length=True)):
        run_directory = shutil.copytree(STORED_RUN, tmp_path / str(index))
        path = run_directory / f"{name}.safetensors"
        path.write_bytes(corrupted := data[:8] + header + data[end:])
        try:
            train(resume=True, steps=2016, out=run_directory)
        except RoverError:
            assert path.read_bytes() == corrupted
        shutil.rmtree(run_directory)


@pytest.mark.parametrize("name", ["arena.sdf", "rover/model.sdf"])
def test_corrupted_sdf_imports_finite_values_or_raises_rover_error(name, tmp_path):
    from rover_dqn.envs.gazebo.importers.world import ImportedWorld
    from rover_dqn.envs.gazebo.robot import Robot

    path = shutil.copytree(WORLDS_DIRECTORY, tmp_path / "worlds") / name
    for text in generate_corrupted_copies(path.read_bytes(), 25):
        path.write_bytes(text)
        with suppress(RoverError):
            if name == "arena.sdf":
                assert np.isfinite(ImportedWorld(path, 0.3).start_positions).all()
            else:
                robot = Robot(path)
                assert np.isfinite(
                    [*robot.footprint.ravel(), *robot.speed_scale, robot.inverse_aspect_ratio]
                ).all()


def is_port_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def corrupt_message(node, rng):
    """Return the message `node` with one random value changed, removed or duplicated."""
    if isinstance(node, dict) and node:
        key = rng.choice(list(node))
        other_items = {other: value for other, value in node.items() if other != key}
        if rng.random() < 0.05:
            return other_items
        return other_items | {key: corrupt_message(node[key], rng)}
    if isinstance(node, list | tuple):
        index, copy_count = rng.integers(len(node)), rng.choice([0, 1, 2], p=[0.05, 0.9, 0.05])
        copies = [corrupt_message(node[index], rng)] * copy_count
        return [*node[:index], *copies, *node[index + 1 :]]
    if isinstance(node, bytes):
        index = rng.integers(min(len(node), 60))
        return node[:index] + rng.bytes(1) + node[index + 1 :] * (rng.random() < 0.8)
    if isinstance(node, float | np.floating):
        return rng.choice([np.nan, np.inf, 1e38])
    integers = [0, 1, 2, -1, 7, 2**31 - 1]
    return {str: "x", dict: node}.get(type(node), int(rng.choice(integers)))


@pytest.mark.parametrize("camera", [False, True])
@pytest.mark.parametrize("protocol", ["API-4", "1.5.0"])
def test_corrupted_unity_message_is_handled_or_raises_rover_error(protocol, camera, monkeypatch):
    """The built-in player substitutes for the Unity editor, over a real gRPC connection."""
    monkeypatch.setattr("rover_dqn.envs.unity.agent_group.MAX_IDLE_STEPS", 5)
    rng = np.random.default_rng(0)

    def run_player(port, corrupted_index):
        flags = Namespace(protocol=protocol, camera=camera, agents=2, graphics=True)
        wait_until(lambda: is_port_listening(port), between_polls=lambda: time.sleep(0.002))
        message_indices = itertools.count()

        def exchange_with_corruption(message):
            is_corrupted = next(message_indices) == corrupted_index
            return exchange(corrupt_message(message, rng) if is_corrupted else message)

        with connect_to_trainer(port, protocol) as exchange, suppress(ValueError):
            BananaPlayer(flags).run_session(exchange_with_corruption)

    for _ in range(3 * ROUND_COUNT):
        with socket.create_server(("127.0.0.1", 0)) as port_reservation:
            port = port_reservation.getsockname()[1]
        player = Thread(target=run_player, args=(port, rng.choice([0, 2, 2, 3])), daemon=True)
        player.start()
        with (
            suppress(RoverError),
            closing(gymnasium.make_vec(UNITY_ID, build=None, port=port, timeout=2)) as env,
        ):
            env.reset()
            for _ in range(3):
                assert env.step(np.zeros(env.num_envs, int))[0].shape == env.observation_space.shape


OVERSIZED_SETTINGS = {
    "large": "seed: 1\n" + "#" * 2**20,
    "deep": "seed: " + "[" * 100_000,
    "dotted": "? " + "a." * 100_000 + "\n: 1",
    "recursive": "learner: &a {hidden: *a}",
    "exponential": "a0: &a0 [1]\n"
    + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30)),
    "env_count": "num_envs: 100000",
    "image": "rover: {image_size: [100000, 100000]}",
}


def test_oversized_settings_are_rejected_within_time_and_memory_limits(tmp_path):
    for name, text in OVERSIZED_SETTINGS.items():
        (tmp_path / name).write_text(text)
    program = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from rover_dqn.config.resolution import resolve_config
from rover_dqn.errors import SettingsError
for name in sys.argv[1:]:
    try:
        resolve_config({"config": name})
    except SettingsError:
        print(name)
"""
    command = [sys.executable, "-c", program, *OVERSIZED_SETTINGS, "/dev/zero"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == command[3:]
