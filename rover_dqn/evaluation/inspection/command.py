"""`rover-dqn check`: import a world and a robot once, describe them, and optionally draw them."""

from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from rover_dqn.config.check import CheckConfig
from rover_dqn.envs.gazebo.fleet import Fleet
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.evaluation.inspection.summary import SetupSummary, build_scene, summarize_setup
from rover_dqn.utils.atomic_write import write_atomically


def run_check(config: CheckConfig) -> SetupSummary:
    """Return the summary of the world and the robot. Gazebo starts only for `config.image`."""
    robot, rng = Robot(config.robot), np.random.default_rng(config.seed)
    options = RoverOptions.parse_values(
        config.model_dump(include={"world", "robot"})
        | {"arenas": 1, "image_size": robot.get_intrinsics()[:2]}
    )
    if config.image:
        fleet = Fleet(1, robot, options, rng)
        with closing(fleet.simulator):
            _write_image(config.image, fleet)
        scene = fleet.scenes[0]
    else:
        scene = build_scene(options, robot, rng)
    return summarize_setup(options, robot, scene)


def _write_image(path: Path, fleet: Fleet) -> None:
    # Deferred import: matplotlib takes 1 s to load.
    from rover_dqn.evaluation.inspection.figure import FRAME_COUNT, draw_setup

    steps = [fleet.step(np.zeros((1, 2)), np.ones(1, bool)) for _ in range(4 * FRAME_COUNT)]
    # Discard the shortest views, which show little but a wall.
    steps = sorted(steps, key=lambda step: -step[1]["ranges"].mean())[: 2 * FRAME_COUNT]
    poses = np.array([info["pose"][0] for _, info in steps])
    indices = _select_farthest_points(poses[:, :2], FRAME_COUNT)
    frames = [steps[index][0].images[0] for index in indices]
    with write_atomically(path) as temporary_path:
        draw_setup(fleet.scenes[0], fleet.robot, list(poses[indices]), frames).savefig(
            temporary_path
        )


def _select_farthest_points(points: np.ndarray, count: int) -> list[int]:
    """Return `count` indices: 0, and then each time the point farthest from those selected."""
    indices = [0]
    while len(indices) < count:
        indices.append(int(cdist(points, points[indices]).min(axis=1).argmax()))
    return indices
