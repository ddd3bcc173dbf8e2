"""A Unity player or the editor, on either protocol, as a `BaseEnv`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.base_env import (
    ActionTuple,
    BaseEnv,
    BehaviorSpec,
    DecisionSteps,
    TerminalSteps,
)

from rover_dqn.envs.unity import decoding, schema
from rover_dqn.envs.unity.communicator import Communicator
from rover_dqn.envs.unity.registry import PlayerOptions
from rover_dqn.envs.unity.schema import Command, EngineSetting

# With a capture frame rate, Unity's clock advances by a fixed time in each frame, at any speed.
_TRAINING_SETTINGS = {
    EngineSetting.TIME_SCALE: 20,
    EngineSetting.TARGET_FRAME_RATE: -1,
    EngineSetting.CAPTURE_FRAME_RATE: 60,
}
_REAL_TIME_SETTINGS = {EngineSetting.TIME_SCALE: 1}


class _AgentStep(NamedTuple):
    """An `AgentInfo` message and its decoded observations."""

    info: Any
    observations: list[np.ndarray]


class Player(BaseEnv):
    """Unlike the official client, this returns compressed images as channels-last uint8."""

    def __init__(self, options: PlayerOptions, seed: int = 0) -> None:
        self._real_time = options.real_time
        # Each of these is keyed by behavior name.
        self._brains: dict[str, Any] = {}
        self._specs: dict[str, BehaviorSpec] = {}
        self._decision_steps: dict[str, list[_AgentStep]] = {}
        self._terminal_steps: dict[str, list[_AgentStep]] = {}
        self._actions: dict[str, ActionTuple] = {}
        self._communicator = Communicator(0 if options.build else options.port, options.timeout)
        try:
            if options.build:
                self._communicator.launch_player(options.build, options.arguments, options.graphics)
            self._perform_handshake(seed)
        except BaseException:
            self.close()
            raise

    def _perform_handshake(self, seed: int) -> None:
        initialization = self._communicator.receive_output().initialization
        self.name, self.protocol = initialization.name, self._communicator.protocol
        self._uses_api_4 = self.protocol == schema.API_4
        version = initialization.version
        if not (version == schema.API_4 if self._uses_api_4 else version.startswith("1.")):
            raise self._communicator.close_with_error(
                f"uses protocol version '{version}', expected API-4 or 1.x. Rebuild it with "
                "ML-Agents 1.0 or later"
            )
        with self._translate_decoding_errors():
            self._update_brains(initialization)
        reply: dict[str, Any] = {"seed": seed % 2**31}
        if not self._uses_api_4:
            reply |= {
                "version": schema.CURRENT_PROTOCOL,
                "package_version": "rover_dqn",
                "capabilities": schema.CAPABILITIES,
            }
        self._communicator.exchange_messages({"initialization": reply})

    @property
    def behavior_specs(self) -> dict[str, BehaviorSpec]:
        return self._specs

    def reset(self) -> None:
        if self._uses_api_4:
            self._send_command(Command.RESET, is_training=not self._real_time, parameters={})
        else:
            settings = _REAL_TIME_SETTINGS if self._real_time else _TRAINING_SETTINGS
            side_channel = b"".join(map(schema.encode_engine_setting, settings, settings.values()))
            self._send_command(Command.RESET, side_channel=side_channel)
        self._terminal_steps = {}

    def step(self) -> None:
        behaviors = [
            {"name": name, "actions": {"values": self._encode_actions(name)}}
            for name, steps in self._decision_steps.items()
            if steps
        ]
        all_done = self._send_command(Command.STEP, behaviors=behaviors)
        if all_done and self._uses_api_4:
            terminal_steps = self._terminal_steps
            self.reset()  # Udacity's builds require a reset after each episode.
            self._terminal_steps = terminal_steps

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        self._actions[behavior_name] = action

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        row = [step.info.id for step in self._decision_steps[behavior_name]].index(agent_id)
        actions = self._get_pending_actions(behavior_name)
        actions.continuous[row], actions.discrete[row] = action.continuous[0], action.discrete[0]

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        decision_steps = self._decision_steps.get(behavior_name, [])
        terminal_steps = self._terminal_steps.get(behavior_name, [])
        spec = self._specs[behavior_name]
        interrupted = np.array([step.info.max_step_reached for step in terminal_steps], bool)
        with self._translate_decoding_errors():
            agents = [step.info for step in decision_steps]
            action_masks = decoding.decode_action_masks(agents, spec.action_spec)
        return (
            DecisionSteps(action_mask=action_masks, **_stack_steps(decision_steps, spec)),
            TerminalSteps(interrupted=interrupted, **_stack_steps(terminal_steps, spec)),
        )

    def close(self) -> None:
        self._communicator.close()

    def _get_pending_actions(self, behavior_name: str) -> ActionTuple:
        """Return the actions for the next `step`, which are zeros until they are set."""
        if behavior_name not in self._actions:
            agent_count = len(self._decision_steps[behavior_name])
            action_spec = self._specs[behavior_name].action_spec
            self._actions[behavior_name] = action_spec.empty_action(agent_count)
        return self._actions[behavior_name]

    def _encode_actions(self, behavior_name: str) -> list[dict[str, list[float]]]:
        actions = self._get_pending_actions(behavior_name)
        return [
            {"vector": continuous + discrete}
            | ({} if self._uses_api_4 else {"continuous": continuous, "discrete": discrete})
            for continuous, discrete in zip(
                actions.continuous.tolist(), actions.discrete.tolist(), strict=True
            )
        ]

    @contextmanager
    def _translate_decoding_errors(self) -> Iterator[None]:
        try:
            yield
        except decoding.DECODING_ERRORS as error:
            raise self._communicator.close_with_error(
                f"sent a message that cannot be decoded ({error!r}). Check its sensors and its "
                "Behavior Parameters"
            ) from None

    def _send_command(self, command: Command, **fields: Any) -> bool:
        """Send a `StepInput` and store the reply. Return whether every agent's episode ended."""
        output = self._communicator.exchange_messages({"step": {"command": command, **fields}})
        with self._translate_decoding_errors():
            self._update_brains(output.initialization)
            self._update_agent_steps(output.step)
        done = [
            agent.done for behavior in output.step.behaviors for agent in behavior.agents.values
        ]
        return output.step.global_done or (any(done) and all(done))

    def _update_brains(self, initialization: Any) -> None:
        message_type = schema.Api4BrainParameters if self._uses_api_4 else schema.BrainParameters
        for brain in map(message_type.FromString, initialization.brains):
            self._brains[brain.name] = brain

    def _update_agent_steps(self, step_output: Any) -> None:
        previous_steps = self._decision_steps
        self._decision_steps, self._terminal_steps, self._actions = {}, {}, {}
        for behavior in step_output.behaviors:
            if not behavior.agents.values:
                continue
            name = behavior.name
            steps = self._decode_agent_steps(name, behavior.agents.values)
            if self._uses_api_4:
                split_steps = _split_api_4_steps(steps, previous_steps.get(name, []))
                self._decision_steps[name], self._terminal_steps[name] = split_steps
            else:
                self._decision_steps[name] = [step for step in steps if not step.info.done]
                self._terminal_steps[name] = [step for step in steps if step.info.done]

    def _decode_agent_steps(self, behavior_name: str, agents: Any) -> list[_AgentStep]:
        """Decode `AgentInfo` messages. A behavior's first agent defines its spec."""
        brain = self._brains[behavior_name]
        if behavior_name not in self._specs:
            self._specs[behavior_name] = decoding.decode_behavior_spec(brain, agents[0])
        expected_shapes = [spec.shape for spec in self._specs[behavior_name].observation_specs]
        steps = [_AgentStep(agent, decoding.decode_observations(brain, agent)) for agent in agents]
        for step in steps:
            if (shapes := [array.shape for array in step.observations]) != expected_shapes:
                raise ValueError(
                    f"the observations of {behavior_name} have the shapes {shapes}, expected "
                    f"{expected_shapes}"
                )
        return steps


def _split_api_4_steps(
    steps: list[_AgentStep], previous_steps: list[_AgentStep]
) -> tuple[list[_AgentStep], list[_AgentStep]]:
    """Return the decision steps and the terminal steps.

    On API-4, a done agent sends the first observation of its next episode and needs an action for
    it. The final observation is never sent, so the one in `previous_steps` is used in its place.
    """
    previous_observations = {step.info.id: step.observations for step in previous_steps}
    decision_steps = [
        step._replace(info=schema.AgentInfo(id=step.info.id)) if step.info.done else step
        for step in steps
    ]
    terminal_steps = [
        step._replace(observations=previous_observations.get(step.info.id, step.observations))
        for step in steps
        if step.info.done
    ]
    return decision_steps, terminal_steps


def _stack_steps(steps: list[_AgentStep], spec: BehaviorSpec) -> dict[str, Any]:
    """Return the arguments that `DecisionSteps` and `TerminalSteps` have in common."""
    return {
        "obs": [
            np.array([step.observations[index] for step in steps]).reshape(
                len(steps), *sensor.shape
            )
            for index, sensor in enumerate(spec.observation_specs)
        ],
        "reward": np.array([step.info.reward for step in steps], np.float32),
        "agent_id": np.array([step.info.id for step in steps], np.int32),
        "group_id": np.array([step.info.group_id for step in steps], np.int32),
        "group_reward": np.array([step.info.group_reward for step in steps], np.float32),
    }
