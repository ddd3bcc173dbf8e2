"""Decoding of ML-Agents messages, including ones that were recorded from Unity."""

import io
import json
import subprocess

import numpy as np
import pytest
from google.protobuf import empty_pb2, proto, unknown_fields
from mlagents_envs.base_env import ActionSpec
from PIL import Image

from rover_dqn.envs.unity import decoding, schema
from tests.support.banana_recordings import RECORDINGS_DIRECTORY, requires_recordings
from tests.support.unity_players import OFFICIAL_PYTHON

OFFICIAL_MASK_DECODER = """
import json, sys
from mlagents_envs.base_env import ActionSpec, BehaviorSpec
from mlagents_envs.communicator_objects.agent_info_pb2 import AgentInfoProto
from mlagents_envs.rpc_utils import steps_from_proto
agents = [AgentInfoProto(action_mask=mask) for mask in json.load(sys.stdin)]
decisions, _ = steps_from_proto(agents, BehaviorSpec([], ActionSpec(0, (2, 3, 4))))
messages = [agent.SerializeToString().hex() for agent in agents]
print(json.dumps([messages, [mask.tolist() for mask in decisions.action_mask]]))
"""


def read_demonstration(name):
    """Return a .demo file's episode count, mean reward, brain parameters and `AgentInfo` steps."""
    file = io.BytesIO((RECORDINGS_DIRECTORY / "demos" / f"{name}.demo").read_bytes())

    def read_fields():
        message = proto.parse_length_prefixed(empty_pb2.Empty, file)
        return {field.field_number: field.data for field in unknown_fields.UnknownFieldSet(message)}

    metadata = read_fields()
    file.seek(33)
    brain = proto.parse_length_prefixed(schema.BrainParameters, file)
    steps = [schema.AgentInfo.FromString(read_fields()[1]) for _ in range(metadata[3])]
    return metadata.get(4, 0), np.uint32(metadata.get(5, 0)).view(np.float32), brain, steps


def decode_png_observation(shape, pngs, channel_mapping=()):
    observation = schema.Observation(
        shape=shape, compression=schema.COMPRESSION_PNG, pngs=pngs, channel_mapping=channel_mapping
    )
    agent = schema.AgentInfo(observations=[observation])
    return decoding.decode_observations(schema.BrainParameters(), agent)


@requires_recordings
@pytest.mark.parametrize(
    ("name", "shapes", "action_spec", "truncations"),
    [
        ("test", [(8,)], (2, ()), [True] * 21),
        ("ExpertBasic", [(20,)], (0, (3,)), [False] * 10),
        ("testdcvis", [(84, 84, 3), (0,)], (0, (3, 3, 3, 2)), []),
        ("testhybridvis", [(84, 84, 3), (1,)], (3, (2,)), []),
    ],
)
def test_decoding_reads_demonstrations_recorded_in_unity(name, shapes, action_spec, truncations):
    episode_count, mean_reward, brain, steps = read_demonstration(name)
    spec = decoding.decode_behavior_spec(brain, steps[0])
    assert [sensor.shape for sensor in spec.observation_specs] == shapes
    assert tuple(spec.action_spec) == action_spec
    for step in steps:
        arrays = decoding.decode_observations(brain, step)
        assert [array.shape for array in arrays] == shapes and arrays[0].std() > 0
    assert [step.max_step_reached for step in steps if step.done] == truncations
    total_reward = sum(step.reward for step in steps)
    assert total_reward / episode_count == pytest.approx(mean_reward, abs=1e-3)


@pytest.mark.parametrize(
    ("shape", "channel_mapping", "compute_expected"),
    [
        ((20, 30, 3), [], lambda pixels: pixels[..., :3]),
        ((3, 20, 30), [], lambda pixels: pixels[..., :3]),
        ((5, 20, 30), [], lambda pixels: pixels[..., :5]),
        ((1, 20, 30), [], lambda pixels: pixels[..., :3].mean(2, keepdims=True).round()),
        (
            (20, 30, 2),
            [0, 0, 0, 1, -1, -1],
            lambda pixels: np.dstack([pixels[..., :3].mean(2).round(), pixels[..., 3]]),
        ),
    ],
)
def test_concatenated_pngs_decode_with_any_channel_order_and_mapping(
    shape, channel_mapping, compute_expected
):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 6), dtype=np.uint8)
    pngs = io.BytesIO()
    for rgb_channels in np.dsplit(pixels, 2):
        Image.fromarray(rgb_channels).save(pngs, "png")
    actual = decode_png_observation(shape, pngs.getvalue(), channel_mapping)
    assert np.array_equal(actual, [compute_expected(pixels)])


@pytest.mark.parametrize(
    ("size", "shape", "message"),
    [
        ((4, 4), (2**30, 4, 4), "do not match its declared shape"),
        ((4100, 4100), (3, 4100, 4100), "megapixels"),
    ],
)
def test_decoding_rejects_an_oversized_image(size, shape, message):
    Image.new("1", size).save(png := io.BytesIO(), "png")
    with pytest.raises(decoding.DECODING_ERRORS, match=message):
        decode_png_observation(shape, png.getvalue())


@pytest.mark.skipif(not OFFICIAL_PYTHON.exists(), reason="needs `make official`")
def test_action_masks_decode_as_in_the_official_client():
    masks = [*(np.random.default_rng(0).random((20, 9)) < 0.4).tolist(), []]
    output = subprocess.check_output(
        [OFFICIAL_PYTHON, "-c", OFFICIAL_MASK_DECODER], input=json.dumps(masks), text=True
    )
    messages, expected = json.loads(output)
    agents = [schema.AgentInfo.FromString(bytes.fromhex(message)) for message in messages]
    actual = decoding.decode_action_masks(agents, ActionSpec(0, (2, 3, 4)))
    assert [mask.tolist() for mask in actual] == expected
