"""Renders the README's animation: the shipped policy on three robots, in development rooms.

python benchmarks/navigation_figure.py docs/images/rooms.webp
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from random_robots import DEV_SEED, write_random_robots

from rover_dqn.core.spaces import ACTION_MASK
from rover_dqn.envs.gazebo.options import BOX_ROBOT_PATH
from rover_dqn.geometry.se2 import transform_points
from rover_dqn.navigation.local_navigator import PERIOD_SECONDS
from rover_dqn.policy.frozen import Policy
from rover_dqn.tasks.registry import get_task

STEP_COUNT, PLAYBACK_SPEED, ROOM_INDICES = 110, 2, (0, 3, 7)
WIDTH, FRAME_HEIGHT, PIXELS_PER_METER = 280, 210, 45
UNKNOWN, FREE, OCCUPIED, PLAN, ROBOT = (
    *((200, 200, 205), (255, 255, 255), (40, 40, 50)),
    *((40, 110, 220), (240, 120, 20)),
)


def draw_costmap(navigator):
    """Return the costmap, the plan and the footprint, centered on the robot."""
    origin, resolution, occupancy = navigator.export_grid()
    colors = np.array([UNKNOWN, FREE, OCCUPIED], np.uint8)[np.sign(occupancy) + 1]

    def convert_to_pixels(points):
        return (points - navigator.pose[:2]) * (1, -1) * PIXELS_PER_METER + WIDTH / 2

    scale, (x, y) = resolution * PIXELS_PER_METER, convert_to_pixels(np.array(origin))
    transform = np.array([[scale, 0, x + scale / 2], [0, -scale, y - scale / 2]])
    image = cv2.warpAffine(colors, transform, (WIDTH, WIDTH), borderValue=UNKNOWN)
    footprint = transform_points(navigator.pose, navigator.footprint.boundary_points)
    path, footprint = (convert_to_pixels(p).astype(np.int32) for p in (navigator.path, footprint))
    cv2.polylines(image, [path], False, PLAN, 2, cv2.LINE_AA)
    return cv2.fillPoly(image, [footprint], ROBOT, cv2.LINE_AA)


def record_robot(robot, room_index):
    arguments = {"world": "dev-rooms", "scene_indices": [room_index], "robot": robot}
    policy, images = Policy.load("shipped"), []
    with closing(get_task("explore").make_evaluation_env(1, arguments)) as env:
        features, info = env.reset(seed=1)
        for _ in range(STEP_COUNT):
            observation = {"observation": features, ACTION_MASK: info["action_mask"]}
            features, _, _, _, info = env.step(policy.act(observation, np.ones(1, bool)))
            assert not info["contact"][0]
            frame = cv2.resize(info["image"][0], (WIDTH, FRAME_HEIGHT), None, 0, 0, cv2.INTER_AREA)
            images.append(np.vstack([frame, draw_costmap(env.navigators[0])]))
    return np.pad(images, [(0, 0), (0, 0), (3, 3), (0, 0)], constant_values=255)


def main(output_path):
    with tempfile.TemporaryDirectory() as directory:
        robots = None, BOX_ROBOT_PATH, write_random_robots(DEV_SEED, Path(directory))[0]
        columns = [record_robot(*pair) for pair in zip(robots, ROOM_INDICES, strict=True)]
    first, *others = map(Image.fromarray, np.concatenate(columns, axis=2))
    duration = round(1000 * PERIOD_SECONDS / PLAYBACK_SPEED)
    first.save(output_path, save_all=True, append_images=others, duration=duration, quality=45)


if __name__ == "__main__":
    main(*sys.argv[1:])
