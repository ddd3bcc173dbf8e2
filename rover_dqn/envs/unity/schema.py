"""The subset of the ML-Agents protobuf messages that this package uses, for API-4 and 1.x.

The two protocols number their fields compatibly, except in the brain parameters, so one schema
reads both. The classes are built in a separate descriptor pool, because the generated classes of
mlagents-envs require protobuf 3.
"""

import struct
import uuid
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

API_4, CURRENT_PROTOCOL = "API-4", "1.5.0"
SERVICE_NAMES = {
    API_4: "communicator_objects.UnityToExternal",
    CURRENT_PROTOCOL: "communicator_objects.UnityToExternalProto",
}
STATUS_OK, STATUS_CLOSED = 200, 400
SPACE_TYPE_CONTINUOUS, COMPRESSION_PNG, BRAIN_TYPE_EXTERNAL = 1, 1, 2
ENGINE_CHANNEL_ID = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
BUILT_IN_PLAYER_NAME = "rover_dqn banana"


class Command(IntEnum):
    STEP = 0
    RESET = 1
    QUIT = 2


class EngineSetting(IntEnum):
    TIME_SCALE = 2
    TARGET_FRAME_RATE = 3
    CAPTURE_FRAME_RATE = 4


# Each field is "number name type", and * marks a repeated field. A map has the wire format of its
# repeated entries. As in ML-Agents, an input goes to the player and an output comes from it.
_MESSAGE_FIELDS = {
    "UnityMessage": "1 header Header, 2 output UnityOutput, 3 input UnityInput",
    "Header": "1 status int32",
    "UnityOutput": "1 step StepOutput, 2 initialization InitializationOutput",
    "UnityInput": "1 step StepInput, 2 initialization InitializationInput",
    "InitializationOutput": "1 name string, 2 version string, 5 brains *bytes,"
    "8 capabilities Capabilities",
    "InitializationInput": "1 seed int32, 2 version string, 3 package_version string,"
    "4 capabilities Capabilities",
    "Capabilities": "1 base bool, 2 concatenated_pngs bool, 3 channel_mapping bool,"
    "4 hybrid_actions bool, 6 variable_length_observations bool, 7 multi_agent_groups bool",
    "Api4BrainParameters": "1 vector_size int32, 2 stack_size int32, 3 action_count int32,"
    "4 cameras *Camera, 6 action_space_type int32, 7 vector_space_type int32, 8 name string,"
    "9 brain_type int32",
    "Camera": "1 width int32, 2 height int32, 3 grayscale bool",
    "BrainParameters": "3 action_sizes *int32, 6 action_space_type int32, 7 name string,"
    "8 is_training bool, 9 action_spec ActionSpec",
    "ActionSpec": "1 continuous_size int32, 2 discrete_size int32, 3 branch_sizes *int32",
    "StepOutput": "1 global_done bool, 2 behaviors *BehaviorOutput",
    "BehaviorOutput": "1 name string, 2 agents AgentInfoList",
    "AgentInfoList": "1 values *AgentInfo",
    "AgentInfo": "1 vector *float, 2 pngs *bytes, 7 reward float, 8 done bool,"
    "9 max_step_reached bool, 10 id int32, 11 action_mask *bool, 13 observations *Observation,"
    "14 group_id int32, 15 group_reward float",
    "Observation": "1 shape *int32, 2 compression int32, 3 pngs bytes, 4 floats FloatList,"
    "5 channel_mapping *int32, 6 dimension_properties *int32, 7 observation_type int32,"
    "8 name string",
    "FloatList": "1 values *float",
    "StepInput": "1 behaviors *BehaviorInput, 2 parameters EnvironmentParameters,"
    "3 is_training bool, 4 command int32, 5 side_channel bytes",
    "EnvironmentParameters": "",
    "BehaviorInput": "1 name string, 2 actions AgentActionList",
    "AgentActionList": "1 values *AgentAction",
    "AgentAction": "1 vector *float, 6 continuous *float, 7 discrete *int32",
}


def _build_message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="unity.proto", syntax="proto3")
    for message_name, fields in _MESSAGE_FIELDS.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared_type in map(str.split, filter(None, fields.split(","))):
            field = message.field.add(name=name, number=int(number))
            type_name = declared_type.lstrip("*")
            field.label = field.LABEL_REPEATED if "*" in declared_type else field.LABEL_OPTIONAL
            if type_name in _MESSAGE_FIELDS:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_MESSAGE_CLASSES = _build_message_classes()
UnityMessage = _MESSAGE_CLASSES["UnityMessage"]
Api4BrainParameters = _MESSAGE_CLASSES["Api4BrainParameters"]
BrainParameters = _MESSAGE_CLASSES["BrainParameters"]
AgentInfo = _MESSAGE_CLASSES["AgentInfo"]
Observation = _MESSAGE_CLASSES["Observation"]
CAPABILITIES = {field.name: True for field in _MESSAGE_CLASSES["Capabilities"].DESCRIPTOR.fields}


def encode_engine_setting(setting: EngineSetting, value: float) -> bytes:
    """Return a side channel message: channel id, payload length (8), `setting` and `value`."""
    layout = "<iif" if setting == EngineSetting.TIME_SCALE else "<iii"
    return ENGINE_CHANNEL_ID + struct.pack(layout, 8, setting, value)


def decode_time_scales(side_channel: bytes) -> Iterator[float]:
    """Yield each time scale that is set in the concatenated messages of `side_channel`."""
    time_scale_prefix = struct.pack("<i", EngineSetting.TIME_SCALE)
    while side_channel:
        channel_id, length = struct.unpack_from("<16si", side_channel)
        payload, side_channel = side_channel[20 : 20 + length], side_channel[20 + length :]
        if channel_id == ENGINE_CHANNEL_ID and payload.startswith(time_scale_prefix):
            yield struct.unpack("<if", payload)[1]
