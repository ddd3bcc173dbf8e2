"""`MLAgentsVectorEnv` and its agent groups, on a scripted `BaseEnv`."""

import numpy as np
import pytest
from gymnasium import spaces
from mlagents_envs import base_env

from rover_dqn.envs.unity import agent_group
from rover_dqn.envs.unity.adapter import MLAgentsVectorEnv
from rover_dqn.errors import RoverError


class ScriptedEnv(base_env.BaseEnv):
    """Each of `steps` is (decisions, terminals): lists of (id, observation, reward[, interrupted]).

    `masks` maps the index of a step to its `DecisionSteps.action_mask`.
    """

    def __init__(
        self, *steps, shapes=((1,),), action_spec=(0, (2,)), names=("Walker?team=0",), masks=None
    ):
        self._steps, self._shapes = steps, shapes
        self._masks = {
            index: [np.array(branch, bool) for branch in mask]
            for index, mask in (masks or {}).items()
        }
        unspecified = (base_env.DimensionProperty.UNSPECIFIED,)
        sensor_specs = [
            base_env.ObservationSpec(shape, unspecified * len(shape), None, f"sensor{index}")
            for index, shape in enumerate(shapes)
        ]
        spec = base_env.BehaviorSpec(sensor_specs, base_env.ActionSpec(*action_spec))
        self._specs = dict.fromkeys(names, spec)
        self.received_actions = []

    behavior_specs = property(lambda self: self._specs)
    set_action_for_agent = close = lambda *_: None

    def reset(self):
        self._step_index = 0

    def step(self):
        self._step_index += 1

    def set_actions(self, behavior_name, action):
        assert len(action.discrete) == len(self.get_steps(behavior_name)[0])
        self.received_actions.append(action.discrete.tolist())

    def get_steps(self, behavior_name):
        decisions, terminals = [*self._steps[self._step_index :], ([], [])][0]
        action_mask, interrupted = self._masks.get(self._step_index), [row[3] for row in terminals]
        return (
            base_env.DecisionSteps(action_mask=action_mask, **self._stack_rows(decisions)),
            base_env.TerminalSteps(interrupted=interrupted, **self._stack_rows(terminals)),
        )

    def _stack_rows(self, rows):
        return {
            "obs": [np.array([np.full(shape, row[1]) for row in rows]) for shape in self._shapes],
            "agent_id": np.array([row[0] for row in rows]),
            "reward": np.array([row[2] for row in rows]),
            **dict.fromkeys(("group_id", "group_reward"), np.zeros(len(rows))),
        }


def make_adapter(*steps, **options):
    """Return an adapter that has been reset, and the list of actions that its env receives."""
    scripted_env = ScriptedEnv(*steps, **options)
    env = MLAgentsVectorEnv(scripted_env)
    env.reset()
    return env, scripted_env.received_actions


@pytest.mark.parametrize("interrupted", [False, True])
@pytest.mark.parametrize("next_id", [7, 99])
@pytest.mark.parametrize("same_step", [False, True])
def test_terminal_step_ends_the_episode_of_one_slot(interrupted, next_id, same_step):
    terminals, decisions = [(7, 2, 5, interrupted)], [(8, 11, 1), (next_id, 3, 0.5)]
    middle_steps = [(decisions, terminals)] if same_step else [([], terminals), (decisions, [])]
    env, received_actions = make_adapter(
        ([(7, 1, 0), (8, 10, 0)], []), *middle_steps, ([(next_id, 4, 2), (8, 12, 0)], [])
    )
    observations, rewards, terminated, truncated, info = env.step(np.array([0, 1]))
    assert (observations.ravel().tolist(), rewards.tolist()) == ([3, 11], [5, 1])
    assert (terminated.tolist(), truncated.tolist()) == ([not interrupted, 0], [interrupted, 0])
    assert info["final_obs"][0] == 2 and info["_final_obs"].tolist() == [True, False]
    observations, rewards, *_ = env.step(np.array([0, 1]))
    assert (observations.ravel().tolist(), rewards.tolist()) == ([4, 12], [2.5, 0])
    assert received_actions == [[[0], [1]], [[1], [0]]]


def test_agent_repeats_its_action_and_sums_rewards_when_it_requests_twice():
    env, received_actions = make_adapter(
        ([(1, 0, 0), (2, 0, 0)], []), ([(2, 1, 1)], []), ([(1, 5, 4), (2, 2, 2)], [])
    )
    observations, rewards, *_ = env.step(np.array([0, 1]))
    assert (observations.ravel().tolist(), rewards.tolist()) == ([5, 2], [4, 3])
    assert received_actions == [[[0], [1]], [[1]]]


def test_step_raises_when_an_agent_requests_no_more_decisions(monkeypatch):
    monkeypatch.setattr(agent_group, "MAX_IDLE_STEPS", 20)
    env, _ = make_adapter(([(1, 0, 0)], []))
    with pytest.raises(RoverError, match="requested no decision for 20 steps"):
        env.step(np.array([0]))


def test_max_episode_steps_truncates_an_endless_episode():
    scripted_env = ScriptedEnv(*[([(1, index, 0)], []) for index in range(5)])
    env = MLAgentsVectorEnv(scripted_env, max_episode_steps=2)
    env.reset()
    steps = [env.step(np.array([0])) for _ in range(4)]
    assert [step[3][0] for step in steps] == [False, True] * 2 and steps[3][4]["final_obs"][0] == 4


def test_action_branches_are_flattened():
    env, received_actions = make_adapter(*[([(1, 0, 0)], [])] * 7, action_spec=(0, (2, 3)))
    for action in range(env.single_action_space.n):
        env.step(np.array([action]))
    assert received_actions == [[[first, second]] for first in range(2) for second in range(3)]


def test_branch_masks_are_flattened_for_each_agent():
    env = MLAgentsVectorEnv(
        ScriptedEnv(
            ([(1, 0, 0), (2, 0, 0)], []),
            ([(2, 0, 0), (1, 0, 0)], []),
            ([(1, 0, 0), (2, 0, 0)], []),
            action_spec=(0, (2, 3)),
            masks={
                0: ([[1, 0], [0, 0]], [[0, 1, 0], [0, 0, 0]]),
                1: ([[0, 1], [1, 1]], [[0, 0, 0], [1, 1, 0]]),
            },
        )
    )
    assert env.reset()[1]["action_mask"].tolist() == [[0, 0, 0, 1, 0, 1], [1] * 6]
    # The agents' order is swapped, and an entirely masked branch is unrestricted.
    info = env.step(np.array([3, 0]))[4]
    assert info["action_mask"].tolist() == [[0, 0, 1, 0, 0, 1], [1, 1, 1, 0, 0, 0]]
    assert env.step(np.array([2, 0]))[4] == {}


def test_repeated_and_default_actions_are_never_masked():
    env, received_actions = make_adapter(
        ([(1, 0, 0), (2, 0, 0)], []),
        ([(2, 0, 0), (9, 0, 0)], []),
        ([(1, 0, 0), (2, 0, 0)], []),
        action_spec=(0, (2, 3)),
        masks={1: ([[0, 0], [1, 0]], [[1, 0, 1], [0, 0, 0]])},
    )
    env.step(np.array([0, 5]))
    assert received_actions == [[[0, 0], [1, 2]], [[1, 1], [1, 0]]]


def test_final_mask_is_not_that_of_the_next_episode():
    decisions = [(1, 0, 0), (2, 0, 0)]
    steps = (decisions, []), (decisions, [(1, 0, 0, True)])
    env = MLAgentsVectorEnv(ScriptedEnv(*steps, masks={1: [[[1, 0], [0, 1]]]}), max_episode_steps=1)
    env.reset()
    info = env.step(np.array([0, 0]))[4]
    assert info["action_mask"].tolist() == [[0, 1], [1, 0]]
    assert info["final_info"]["action_mask"].tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("channels_first", [False, True])
def test_non_square_image_is_converted_to_channels_last_uint8(channels_first):
    image = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    float_image = (image.transpose(2, 0, 1) if channels_first else image) / np.float32(255)
    env = MLAgentsVectorEnv(ScriptedEnv(([(1, float_image, 0)], []), shapes=[float_image.shape]))
    assert env.single_observation_space == spaces.Box(0, 255, image.shape, np.uint8)
    assert np.array_equal(env.reset()[0], [image])


def test_observation_is_a_dictionary_with_several_sensors():
    env, _ = make_adapter(*[([(1, 1, 0)], [])] * 2, shapes=[(3, 20, 20), (4,), (0,)])
    observation = env.step(np.array([0]))[0]
    assert observation in env.observation_space
    assert (observation["sensor0"] == 255).all() and (observation["sensor1"] == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action_spec": (2, ())}, "only discrete actions"),
        ({"action_spec": (1, (2,))}, "only discrete actions"),
        ({"action_spec": (0, (10,) * 9)}, "at most 10,000"),
        ({"names": ("A?team=0", "B?team=0")}, "Name one as `behaviour`"),
        ({"shapes": [(3, 20, 20)]}, "outside 0 to 1"),
    ],
)
def test_adapter_rejects_an_unsupported_behavior(options, message):
    with pytest.raises(RoverError, match=message):
        make_adapter(([(1, 2, 0)], []), **options)


def test_behavior_is_selected_with_or_without_its_team_suffix():
    for name in ("B", "B?team=1"):
        scripted_env = ScriptedEnv(([(1, 0, 0)], []), names=("A?team=0", "B?team=1"))
        assert MLAgentsVectorEnv(scripted_env, behaviour=name).num_envs == 1
