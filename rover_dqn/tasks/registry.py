"""The task for each value of `--env`."""

from gymnasium.envs.registration import EnvSpec

from rover_dqn import BANANA_ID, ROVER_IDS, UNITY_ID, VISUAL_BANANA_ID
from rover_dqn.envs.factory import find_env_spec, list_env_ids
from rover_dqn.envs.unity import registry
from rover_dqn.tasks.atari import ATARI_DEFAULTS, ATARI_ID_PATTERN, AtariTask
from rover_dqn.tasks.banana import BANANA_DEFAULTS, VISUAL_BANANA_DEFAULTS, BananaTask
from rover_dqn.tasks.base import TaskDefinition
from rover_dqn.tasks.generic import GYMNASIUM_DEFAULTS
from rover_dqn.tasks.navigation import (
    BASE_TASK_NAMES,
    NAVIGATION_DEFAULTS,
    PLANAR_DEFAULTS,
    PLANAR_TASK_NAME,
    NavigationTask,
    PlanarTask,
)
from rover_dqn.tasks.rover import ROVER_DEFAULTS, RoverTask
from rover_dqn.tasks.unity import EDITOR_DEFAULTS, UnityTask, UnityWorldTask
from rover_dqn.utils.settings import normalize_case

_BANANA_DEFAULTS_BY_ID = {
    BANANA_ID: BANANA_DEFAULTS,
    VISUAL_BANANA_ID: VISUAL_BANANA_DEFAULTS,
}
_DEFAULTS_BY_WORLD_NAME = {
    "banana": BANANA_DEFAULTS,
    "visual-banana": VISUAL_BANANA_DEFAULTS,
    "editor": EDITOR_DEFAULTS,
}


class _GymnasiumTask(TaskDefinition):
    def find_env_spec(self) -> EnvSpec:
        """An unknown name may be a misspelling of another family's."""
        return find_env_spec(self.name, _list_task_names())


def get_task(name: str) -> TaskDefinition:
    """Return the task that `name` stands for. An unknown id fails only when it is used."""
    if name in BASE_TASK_NAMES:
        return NavigationTask(name, NAVIGATION_DEFAULTS)
    if name == PLANAR_TASK_NAME:
        return PlanarTask(name, PLANAR_DEFAULTS)
    if name in ROVER_IDS:
        return RoverTask(name, ROVER_DEFAULTS[name])
    if path := registry.find_world_file(name):
        return UnityWorldTask(name, _DEFAULTS_BY_WORLD_NAME.get(path.stem, {}), path=path)
    if ATARI_ID_PATTERN.fullmatch(name):
        return AtariTask(name, ATARI_DEFAULTS)
    if name.rpartition(":")[2].lower() in (UNITY_ID.lower(), UNITY_ID.lower().removesuffix("-v0")):
        return UnityTask(name)
    if name in _BANANA_DEFAULTS_BY_ID:
        return BananaTask(name, _BANANA_DEFAULTS_BY_ID[name])
    return _GymnasiumTask(name, GYMNASIUM_DEFAULTS.get(name, {}))


def normalize_task_name(name: str) -> str:
    """Return the spelling of `name` that is stored. A world file's path becomes absolute."""
    name = normalize_case(name, [*_list_task_names(), *list_env_ids()])
    for rover_name, env_id in ROVER_IDS.items():
        if name == env_id:
            return rover_name
    path = registry.find_world_file(name)
    return str(path) if path and path.stem != name else name


def _list_task_names() -> list[str]:
    unity_names = (path.stem for path in registry.list_world_files())
    return [*BASE_TASK_NAMES, PLANAR_TASK_NAME, *ROVER_IDS, *unity_names]
