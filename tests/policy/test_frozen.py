"""Loading of policy files, and inference with them."""

import numpy as np
import onnx
import pytest
import torch

from rover_dqn.errors import RoverError
from rover_dqn.policy import onnx_format
from rover_dqn.policy.frozen import Policy
from tests.support.policies import build_rover_policy


@pytest.fixture(scope="module")
def model():
    return build_rover_policy()[1]


@pytest.mark.parametrize("options", [{"edges": True}, {"dueling": False, "image_rows": (0, 1)}])
def test_onnx_and_pytorch_agree_on_raw_observations(options):
    network, model = build_rover_policy(**options, range_finder=(), frame_stack=1, c51=False)
    policy, rng = Policy(model), np.random.default_rng(0)
    for batch_size in (5, 1, 32):
        observation = {
            "image": rng.integers(100, 130, (batch_size, 48, 64, 3), np.uint8),
            "commands": rng.normal(size=(batch_size, 4, 2)).astype(np.float32),
        }
        expected = network({key: torch.from_numpy(array) for key, array in observation.items()})
        actual = policy.compute_q_values(observation, np.ones(batch_size, bool))
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-5)


@pytest.mark.parametrize("observation", [{}, {"image": np.zeros((1, 4, 4, 3), np.uint8)}])
def test_policy_reports_expected_shapes_for_wrong_observation(model, observation):
    with pytest.raises(RoverError, match=r"takes batches of .*\(48, 64, 3\)"):
        Policy(model).act(observation, np.ones(1, bool))


def test_policy_rejects_flipped_bit_and_truncation(model):
    for offset in np.random.default_rng(0).integers(len(model), size=40):
        corrupted = bytearray(model)
        corrupted[offset] ^= 1
        for invalid_model in (bytes(corrupted), model[:offset]):
            with pytest.raises(RoverError, match=r"damaged|not a rover_dqn policy"):
                Policy(invalid_model)


def test_policy_rejects_foreign_newer_and_missing_files(model, tmp_path):
    proto = onnx.load_from_string(model)
    proto.metadata_props[0].value = "4"
    with pytest.raises(RoverError, match=r"format 4.*Upgrade"):
        Policy(onnx_format.write_checksum(proto.SerializeToString()))
    del proto.metadata_props[:]
    with pytest.raises(RoverError, match="not a rover_dqn policy"):
        Policy(proto.SerializeToString())
    with pytest.raises(RoverError, match="Cannot read"):
        Policy.load(tmp_path)
