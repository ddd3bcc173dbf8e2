"""The built-in world as a Unity player: `python -m rover_dqn.envs.banana.player --help`."""

import argparse
import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from PIL import Image

from rover_dqn.envs.banana import physics, rays
from rover_dqn.envs.banana.banana_env import BananaVectorEnv
from rover_dqn.envs.banana.camera import IMAGE_SIZE
from rover_dqn.envs.unity import schema

BRAIN_NAME = "BananaBrain"
# Sends the fields of a `UnityOutput`. Returns a `UnityInput`, or None if the trainer has stopped.
Exchange = Callable[[dict[str, Any]], Any]


class BananaPlayer:
    """The player's side of the ML-Agents protocol, with one agent in each arena."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._uses_api_4 = arguments.protocol == schema.API_4
        self._env = BananaVectorEnv(arguments.agents, arguments.camera)
        self._real_time = False

    def run_session(self, exchange: Exchange) -> None:
        """Perform the handshake, then execute commands until the trainer quits or disconnects."""
        identity = {"name": schema.BUILT_IN_PLAYER_NAME, "version": self._arguments.protocol}
        brains = {"brains": [self._build_brain_parameters().SerializeToString()]}
        details = brains if self._uses_api_4 else {"capabilities": schema.CAPABILITIES}
        if not (reply := exchange({"initialization": identity | details})):
            return
        self._env.reset(seed=reply.initialization.seed % 2**32)
        # Protocol 1.x sends a brain's parameters with its first agents, not in the handshake.
        pending_output = {} if self._uses_api_4 else {"initialization": brains}
        reply = exchange({})
        while reply and reply.step.command != schema.Command.QUIT:
            agents = {"values": self._execute_command(reply.step)}
            step_output = {"behaviors": [{"name": BRAIN_NAME, "agents": agents}]}
            reply = exchange(pending_output | {"step": step_output})
            pending_output = {}

    def _build_brain_parameters(self) -> Any:
        if not self._uses_api_4:
            action_spec = {"discrete_size": 1, "branch_sizes": [physics.ACTION_COUNT]}
            return schema.BrainParameters(
                name=BRAIN_NAME, is_training=True, action_spec=action_spec
            )
        cameras = [{"width": IMAGE_SIZE, "height": IMAGE_SIZE}] * self._arguments.camera
        return schema.Api4BrainParameters(
            name=BRAIN_NAME,
            brain_type=schema.BRAIN_TYPE_EXTERNAL,
            vector_size=0 if cameras else rays.OBSERVATION_SIZE,
            vector_space_type=schema.SPACE_TYPE_CONTINUOUS,
            stack_size=1,
            action_count=physics.ACTION_COUNT,
            cameras=cameras,
        )

    def _execute_command(self, step_input: Any) -> list[dict[str, Any]]:
        """Reset or step the arenas. Return the fields of each `AgentInfo` of the reply."""
        for time_scale in schema.decode_time_scales(step_input.side_channel):
            self._real_time = time_scale <= 1
        if step_input.command == schema.Command.RESET:
            if self._uses_api_4:
                self._real_time = not step_input.is_training
            print("Reset, in real time" if self._real_time else "Reset, at full speed", flush=True)
            return self._build_agent_infos(self._env.reset()[0])
        if self._real_time:
            time.sleep(physics.STEP_SECONDS)
        [behavior] = step_input.behaviors
        actions = [
            (action.vector if self._uses_api_4 else action.discrete)[0]
            for action in behavior.actions.values
        ]
        observations, rewards, _, truncated, _ = self._env.step(np.array(actions, int))
        if not truncated.any():
            return self._build_agent_infos(observations, rewards)
        initial_observations, _ = self._env.reset()
        if self._uses_api_4:
            return self._build_agent_infos(initial_observations, rewards, done=True)
        terminal_infos = self._build_agent_infos(observations, rewards, done=True)
        return terminal_infos + self._build_agent_infos(initial_observations)

    def _build_agent_infos(
        self, observations: np.ndarray, rewards: np.ndarray | None = None, done: bool = False
    ) -> list[dict[str, Any]]:
        return [
            {
                "id": agent_id,
                "reward": 0 if rewards is None else rewards[agent_id],
                "done": done,
                "max_step_reached": done,
            }
            | self._encode_observation(observation)
            for agent_id, observation in enumerate(observations)
        ]

    def _encode_observation(self, observation: np.ndarray) -> dict[str, Any]:
        if not self._arguments.camera:
            values = observation.tolist()
            fields: dict[str, Any] = {"shape": observation.shape, "floats": {"values": values}}
            return {"vector": values} if self._uses_api_4 else {"observations": [fields]}
        png = io.BytesIO()
        Image.fromarray(observation * self._arguments.graphics).save(png, "png", compress_level=1)
        shape = (3, IMAGE_SIZE, IMAGE_SIZE)
        fields = {"shape": shape, "compression": schema.COMPRESSION_PNG, "pngs": png.getvalue()}
        return {"pngs": [png.getvalue()]} if self._uses_api_4 else {"observations": [fields]}


@contextmanager
def connect_to_trainer(port: int, protocol: str) -> Iterator[Exchange]:
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        call_trainer = channel.unary_unary(
            f"/{schema.SERVICE_NAMES[protocol]}/Exchange",
            schema.UnityMessage.SerializeToString,
            schema.UnityMessage.FromString,
        )

        def exchange_messages(output: dict[str, Any]) -> Any:
            request = schema.UnityMessage(header={"status": schema.STATUS_OK}, output=output)
            try:
                reply = call_trainer(request)
            except grpc.RpcError as error:
                print(f"No trainer on port {port}: {error.details()}")
                return None
            return reply.input if reply.header.status == schema.STATUS_OK else None

        yield exchange_messages


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="The built-in banana world as a Unity player.", allow_abbrev=False
    )
    add_argument = parser.add_argument
    add_argument("--protocol", choices=list(schema.SERVICE_NAMES), default=schema.CURRENT_PROTOCOL)
    add_argument("--camera", action="store_true", help="send images instead of vector observations")
    add_argument("--agents", type=int, default=1, help="number of agents, each in its own arena")
    add_argument("--port", type=int, default=5005, help="the trainer's port for API-4")
    add_argument("--mlagents-port", type=int, default=5004, help="the trainer's port for 1.5.0")
    add_argument("-nographics", dest="graphics", action="store_false", help="send black images")
    # Trainers pass these two to every Unity player.
    add_argument("-batchmode", action="store_true", help="ignored: this player has no window")
    add_argument("-logFile", "-logfile", dest="log_file", default="-", help="path, or - for stdout")
    return parser


def main() -> None:
    parser = _build_parser()
    arguments = parser.parse_args()
    if arguments.agents < 1:
        parser.error(f"--agents must be at least 1, not {arguments.agents}")
    if arguments.log_file != "-":
        try:
            sys.stdout = Path(arguments.log_file).open("a")  # noqa: SIM115
        except OSError as error:
            parser.error(f"cannot write -logFile {arguments.log_file}: {error.strerror}")

    port = arguments.port if arguments.protocol == schema.API_4 else arguments.mlagents_port
    with connect_to_trainer(port, arguments.protocol) as exchange:
        BananaPlayer(arguments).run_session(exchange)


if __name__ == "__main__":
    main()
