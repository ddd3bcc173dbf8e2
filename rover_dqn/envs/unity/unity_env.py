"""Unity players, started on demand, as a Gymnasium vector environment and as a single one."""

import logging
import math
from functools import partial
from typing import Any

import numpy as np

from rover_dqn.envs.unity import schema
from rover_dqn.envs.unity.adapter import MLAgentsVectorEnv
from rover_dqn.envs.unity.player import Player
from rover_dqn.envs.unity.registry import BUILT_IN_BANANA, PlayerOptions
from rover_dqn.envs.wrappers import SingleEnvAdapter
from rover_dqn.errors import RoverError, SettingsError

MAX_BLANK_STEPS = 1000  # High, because a working camera may face a uniform wall for many steps.

logger = logging.getLogger(__name__)


class UnityVectorEnv(MLAgentsVectorEnv):
    """Starts players until it has `num_envs` agents. `options` are the fields of `PlayerOptions`.

    A player is seeded at startup, so `reset` with a `seed` restarts the players.
    """

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        self._options = PlayerOptions.parse_values(options)
        self._running_players: list[Player] = []
        build = self._options.build
        if not build:
            logger.warning(
                "Waiting for the Unity editor on port %d. Press Play.", self._options.port
            )
        initialize_adapter = partial(
            super().__init__,
            behaviour=self._options.behaviour,
            max_episode_steps=self._options.max_episode_steps,
        )
        try:
            # The first player shows how many agents each one has.
            initialize_adapter(first_player := self._start_player(0))
            has_camera = bool(_get_camera_images(self._build_observation_batch()))
            if has_camera and not self._options.graphics:
                raise SettingsError(
                    f"{build} has a camera, which renders nothing with `graphics: false`. "
                    "Set `graphics: true` in its YAML file."
                )
            player_count = min(math.ceil(num_envs / self.num_envs), self._options.players)
            if build and player_count > 1:
                other_players = self._map_concurrently(self._start_player, range(1, player_count))
                initialize_adapter(first_player, *other_players)
        except BaseException:
            self.close_extras()
            raise
        # Counts until the first image that is not blank, and is None from then on.
        self._blank_step_count: int | None = 0 if has_camera else None
        self.metadata["world"] = _describe_world(first_player, self._options)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None and self._options.build:
            self.close_extras()
            player_seeds = range(seed, seed + len(self._envs))
            self._attach_envs(self._map_concurrently(self._start_player, player_seeds))
            self.closed = False
        return super().reset(seed=seed, options=options)

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:  # type: ignore[override]
        result = super().step(actions)
        if self._blank_step_count is not None:
            images = _get_camera_images(result[0])
            is_blank = all((batch == batch[0, 0, 0]).all() for batch in images)
            self._blank_step_count = self._blank_step_count + 1 if is_blank else None
        if self._blank_step_count == MAX_BLANK_STEPS:
            raise RoverError(
                f"The cameras of {self.metadata['world']} showed a uniform color for "
                f"{MAX_BLANK_STEPS} steps. Use a build with graphics, not a server or NoVis build."
            )
        return result

    def close_extras(self, **_: Any) -> None:
        while self._running_players:
            self._running_players.pop().close()

    def _start_player(self, seed: int) -> Player:
        player = Player(self._options, seed)
        self._running_players.append(player)
        return player


class UnityEnv(SingleEnvAdapter):
    """One player with one agent."""

    def __init__(self, **options: Any) -> None:
        super().__init__(env := UnityVectorEnv(1, **options))
        if env.num_envs > 1:
            env.close()
            raise SettingsError(f"This world has {env.num_envs} agents. Use gymnasium.make_vec.")


def _get_camera_images(observation: Any) -> list[np.ndarray]:
    """Return the grayscale and RGB arrays of `observation`."""
    arrays = observation.values() if isinstance(observation, dict) else [observation]
    return [array for array in arrays if array.dtype == np.uint8 and array.shape[-1] in (1, 3)]


def _describe_world(player: Player, options: PlayerOptions) -> str:
    if player.name == schema.BUILT_IN_PLAYER_NAME:
        return f"{BUILT_IN_BANANA}, as a player on {player.protocol}"
    if not options.build:
        return "the Unity editor"
    return f"the Unity build {options.build.parent.name}/{options.build.name} ({player.protocol})"
