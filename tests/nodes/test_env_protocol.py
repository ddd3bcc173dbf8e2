"""EnvServer and RemoteEnv, connected through real ROS topics."""

import copy
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tests.support.processes import wait_until
from tests.support.toy_envs import make_step_counter_envs

pytest.importorskip("rclpy")
from sensor_msgs.msg import Image

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.errors import RoverError
from rover_dqn.nodes import remote_env
from rover_dqn.nodes.remote_env import RemoteEnv
from tests.support.env_server import serve_in_thread


class MixedSpaceEnv(gymnasium.Env):
    """Returns random observations with two images and nested discrete subspaces."""

    observation_space = spaces.Dict(
        {
            "color": spaces.Box(0, 255, (6, 10, 3), np.uint8),
            "gray": spaces.Box(0, 255, (4, 2, 1), np.uint8),
            "tuple": spaces.Tuple([spaces.Discrete(4, start=2), spaces.MultiBinary(3)]),
        }
    )
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space = copy.deepcopy(MixedSpaceEnv.observation_space)
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {"note": "héllo", "nested": {"x": 1.5}}

    def step(self, action):
        time.sleep(0.002)
        return self.observation_space.sample(), action.sum(), action[0] > 0.5, False, {}


@pytest.mark.parametrize("delay_seconds", [0, 1.5], ids=["env first", "trainer first"])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_remote_env_matches_local_env_despite_retries(mode, delay_seconds, make_node, monkeypatch):
    """The retry interval is shorter than a step, so every request is sent several times."""
    monkeypatch.setattr(remote_env, "RETRY_INTERVAL_SECONDS", 0.001)
    local, served_env = (SyncVectorEnv([MixedSpaceEnv] * 6, autoreset_mode=mode) for _ in range(2))
    with serve_in_thread(make_node(), served_env, delay_seconds):
        remote = RemoteEnv(make_node())
        assert remote.observation_space == local.observation_space
        assert remote.action_space == local.action_space
        assert remote.metadata["autoreset_mode"] is mode
        assert data_equivalence(remote.reset(seed=1), local.reset(seed=1), exact=True)
        local.action_space.seed(0)
        for _ in range(60):
            actions = local.action_space.sample()
            np.testing.assert_equal(
                make_comparable(remote.step(actions)), make_comparable(local.step(actions))
            )


def make_comparable(step):
    """Convert the object array `final_obs`, which assert_equal cannot compare, to a list."""
    *fields, info = step
    return fields, {
        key: list(value) if key == "final_obs" else value for key, value in info.items()
    }


@pytest.mark.parametrize("mode", AutoresetMode)
def test_autoreset_adapter_gives_same_batches_for_remote_and_local_env(mode, make_node):
    with serve_in_thread(make_node(), make_step_counter_envs(3, mode)):
        adapters = (
            AutoresetAdapter(RemoteEnv(make_node())),
            AutoresetAdapter(make_step_counter_envs(3, mode)),
        )
        np.testing.assert_equal(*(adapter.reset(0) for adapter in adapters))
        for actions in np.random.default_rng(0).integers(3, size=(300, 3)):
            steps = (
                [make_comparable(batch) for batch in adapter.step(actions)] for adapter in adapters
            )
            np.testing.assert_equal(*steps)


def test_image_topic_tiles_frames_of_all_environments(make_node, rclpy):
    viewer, images = make_node(), []
    viewer.create_subscription(Image, "env/image", images.append, 1)
    with serve_in_thread(make_node(), SyncVectorEnv([MixedSpaceEnv] * 6)):
        remote = RemoteEnv(make_node())
        frames = remote.reset(seed=0)[0]["color"]
        wait_until(
            lambda: images,
            between_polls=lambda: (remote.reset(seed=0), rclpy.spin_once(viewer, timeout_sec=0.1)),
        )
    image = images[0]
    assert (image.encoding, image.height, image.width, image.step) == ("rgb8", 12, 30, 90)
    assert (np.reshape(image.data, (12, 30, 3))[6:, 10:20] == frames[4]).all()


def test_remote_env_raises_for_timeout_env_error_and_second_client(make_node):
    with pytest.raises(RoverError, match="No env node answered"):
        RemoteEnv(make_node(), timeout=0.3)
    with serve_in_thread(make_node(), make_step_counter_envs(2)):
        first, second = RemoteEnv(make_node()), RemoteEnv(make_node())
        first.reset(seed=0)
        with pytest.raises(RoverError, match="The environment failed"):
            first.step(np.zeros(5, int))
        second.reset(seed=0)
        with pytest.raises(RoverError, match="another trainer"):
            first.step(np.zeros(2, int))
