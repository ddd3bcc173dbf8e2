"""Small environments whose optimal policies or transitions are known."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text.taxi import TaxiEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv

# The overrides with which every agent learns ImageBanditEnv in about a second.
IMAGE_BANDIT_LEARNER_OPTIONS = {
    "gamma": 0.5,
    "convolutions": ((8, 4, 4),),
    "hidden": (64,),
    "batch_size": 32,
    "steps_per_update": 4,
    "target_every": 50,
    "replay_size": 2000,
    "warmup_steps": 100,
    "epsilon_steps": 500,
    "trace": 4,
    "burn_in": 2,
    "sequences": 8,
}


class StepCounterEnv(gymnasium.Env):
    """Observes (env_index, episode, step) in an array that it reuses.

    `episodes` records (action, reward, terminated) for each step of each episode.
    """

    observation_space = spaces.Box(0, np.inf, (3,))
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, env_index=0):
        self.observation = np.array([env_index, 0, 0], np.float32)
        self.episodes = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # A new array: in same-step mode, Gymnasium itself would lose the final observation.
        self.observation = np.array([self.observation[0], len(self.episodes), 0], np.float32)
        self.episodes.append([])
        return self.observation, {}

    def step(self, action):
        self.observation[2] += 1
        reward, end_sample = self.np_random.normal(), self.np_random.random()
        terminated, truncated = end_sample < 0.15, 0.1 < end_sample < 0.3
        self.episodes[-1].append((action, reward, terminated))
        return self.observation, reward, terminated, truncated, {"step": self.observation[2]}


def make_step_counter_envs(env_count, mode=AutoresetMode.NEXT_STEP):
    factories = [
        lambda env_index=env_index: StepCounterEnv(env_index) for env_index in range(env_count)
    ]
    return SyncVectorEnv(factories, copy=False, autoreset_mode=mode)


class ConstantRewardEnv(gymnasium.Env):
    """Gives the same reward at each step, and never terminates."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, reward=1.0):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self.reward, False, False, {}


class ImageBanditEnv(gymnasium.Env):
    """Gives reward 1 for the action that selects the bright half of a noisy image."""

    observation_space = spaces.Box(0, 255, (12, 16, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._sample_image(), {}

    def step(self, action):
        reward = float(action == self.bright_side)
        return self._sample_image(), reward, False, False, {}

    def _sample_image(self):
        self.bright_side = self.np_random.integers(2)
        image = self.np_random.integers(0, 8, (12, 16, 3), np.uint8)
        image[5:10, 1 + 8 * self.bright_side : 6 + 8 * self.bright_side] += 200
        return image


class GrayscaleImageBanditEnv(ImageBanditEnv):
    observation_space = spaces.Box(0, 255, (16, 16), np.uint8)

    def _sample_image(self):
        return np.pad(super()._sample_image()[..., 0], ((2, 2), (0, 0)))


class MaskedImageBanditEnv(ImageBanditEnv):
    """Adds actions 2 and 3, one of which is masked at random. Taking a masked action raises.

    `info` has no mask in the first `unmasked_steps` steps, and an all-false one at termination.
    """

    action_space = spaces.Discrete(4)

    def __init__(self, unmasked_steps=0):
        self.unmasked_steps = unmasked_steps

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self._sample_mask()

    def step(self, action):
        assert self.mask[action], f"action {action} is masked by {self.mask}"
        self.unmasked_steps -= 1
        image, reward, *_ = super().step(action)
        terminated, info = self.np_random.random() < 0.1, self._sample_mask()
        if terminated:
            self.mask[:] = 0
        return image, reward, terminated, False, info

    def _sample_mask(self):
        self.mask = np.ones(4, np.int8)
        if self.unmasked_steps > 0:
            return {}
        self.mask[self.np_random.integers(2, 4)] = 0
        return {"action_mask": self.mask}


class StrictTaxiEnv(TaxiEnv):
    """Taking a masked action raises."""

    def step(self, action):
        assert self.action_mask(self.s)[action], f"action {action} is masked in state {self.s}"
        return super().step(action)


class NestedParityEnv(gymnasium.Env):
    """One step, whose correct action is the parity of three bits, one in each subspace."""

    observation_space = spaces.Dict(
        number=spaces.Discrete(2, start=7),
        more=spaces.Tuple([spaces.Box(0, 255, (16, 16), np.uint8), spaces.MultiBinary(1)]),
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        bits = self.np_random.integers(2, size=3)
        self.correct_action = bits.sum() % 2
        image = np.full((16, 16), 200 * bits[1], np.uint8)
        self.observation = {"number": 7 + bits[0], "more": (image, np.int8([bits[2]]))}
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.correct_action), True, False, {}


class DelayedCueEnv(gymnasium.Env):
    """Gives reward 1 if the fifth action equals the cue in the first observation."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.remaining_steps = self.np_random.integers(2), 5
        return np.float32([1, 2 * self.cue - 1]), {}

    def step(self, action):
        self.remaining_steps -= 1
        terminated = not self.remaining_steps
        reward = float(terminated and action == self.cue)
        return np.float32([self.remaining_steps / 5, 0]), reward, terminated, False, {}


class SequenceCheckEnv(gymnasium.Env):
    """Has verifiable transitions: each adds 1 + action to a value, whose last digit is the reward.

    An episode terminates at a multiple of 7.
    """

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.value = self.np_random.integers(2**19)
        return np.float32([self.value / 2**20]), {}

    def step(self, action):
        self.value += 1 + action
        return np.float32([self.value / 2**20]), self.value % 10, self.value % 7 == 0, False, {}


def verify_replay_transitions(replay):
    """Assert that each SequenceCheckEnv transition in a saved replay is correct. Count them."""
    columns, values = replay["columns"], replay["observations"]["observation"][..., 0] * 2**20
    transition_count = 0
    for env_index, written in enumerate(replay["written"]):
        rows = np.arange(max(written - len(values), 0) + 1, written) % len(values)
        rows = rows[~columns["first"][rows, env_index]]
        current, previous = values[rows, env_index], values[rows - 1, env_index]
        assert (current - previous == 1 + columns["action"][rows, env_index]).all()
        assert (current % 10 == columns["reward"][rows, env_index]).all()
        assert ((current % 7 == 0) == columns["terminated"][rows, env_index]).all()
        transition_count += len(rows)
    return transition_count


class SyntheticRangeEnv(gymnasium.Env):
    """Has a robot's spaces and `ranges`. A nearer wall extends lower in its image columns."""

    metadata = {  # noqa: RUF012
        "render_modes": [],
        "drive": {
            "actions": [(0.5, 1), (0.5, 0), (0.5, -1)],
            "period": 0.2,
            "camera": {"horizontal_fov": 1.7, "height": 0.22, "pitch": 0.26},
        },
    }
    observation_space = spaces.Dict(
        commands=spaces.Box(-1, 1, (4, 2)), image=spaces.Box(0, 255, (40, 96, 3), np.uint8)
    )
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[::4]

    def step(self, action):
        inverse_range = self.np_random.uniform(0.1, 1, 24).repeat(4)
        wall_mask = np.arange(40)[:, None, None] < 32 * inverse_range[:, None]
        observation = {
            "commands": np.zeros((4, 2), np.float32),
            "image": wall_mask * np.uint8([200, 90, 40]),
        }
        info = {"ranges": np.float32(0.3 / inverse_range)}
        return observation, float(action == 1), False, False, info


class RestorableVectorEnv(gymnasium.vector.VectorEnv):
    """Random walks that implement `state_dict` and `load_state_dict`."""

    num_envs = 4
    single_observation_space = spaces.Box(-np.inf, np.inf, (1,))
    single_action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.positions, self.autoreset_mask = np.zeros(4), np.zeros(4, bool)
        return self.positions[:, None], {}

    def step(self, actions):
        self.positions = np.where(
            self.autoreset_mask, 0, self.positions + actions - self.np_random.random(4) / 1.1
        )
        self.autoreset_mask = abs(self.positions) > 1
        return self.positions[:, None], self.positions, self.autoreset_mask, np.zeros(4, bool), {}

    def state_dict(self):
        return {
            "positions": self.positions,
            "autoreset_mask": self.autoreset_mask,
            "rng": self.np_random.bit_generator.state,
        }

    def load_state_dict(self, state):
        self.positions, self.autoreset_mask = state["positions"], state["autoreset_mask"]
        self.np_random.bit_generator.state = state["rng"]


class RestorableImageVectorEnv(RestorableVectorEnv):
    single_observation_space = ImageBanditEnv.observation_space

    def reset(self, **arguments):
        return self._render_positions(super().reset(**arguments)[0]), {}

    def step(self, actions):
        positions, *rest = super().step(actions)
        return self._render_positions(positions), *rest

    def _render_positions(self, positions):
        pixels = 127 + 127 * np.sin(positions * np.arange(576))
        return pixels.astype(np.uint8).reshape(4, 12, 16, 3)


gymnasium.register("Forever-v0", ConstantRewardEnv, max_episode_steps=5, disable_env_checker=True)
gymnasium.register("Quiz-v0", NestedParityEnv, disable_env_checker=True)
gymnasium.register("Cue-v0", DelayedCueEnv)
gymnasium.register("Ledger-v0", SequenceCheckEnv, max_episode_steps=20, disable_env_checker=True)
gymnasium.register("Skyline-v0", SyntheticRangeEnv, max_episode_steps=100, disable_env_checker=True)
gymnasium.register("Lamp-v0", ImageBanditEnv, max_episode_steps=10)
gymnasium.register(
    "MaskedLamp-v0", MaskedImageBanditEnv, max_episode_steps=10, disable_env_checker=True
)
gymnasium.register("StrictTaxi-v0", StrictTaxiEnv, max_episode_steps=25)
gymnasium.register("GreyLamp-v0", GrayscaleImageBanditEnv, max_episode_steps=10)
