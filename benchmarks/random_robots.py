"""Robots drawn from the range that the shipped policy supports, as URDF files."""

import numpy as np

from rover_dqn.core.robot_file import RobotFile
from rover_dqn.envs.gazebo.options import BOX_ROBOT_PATH

TEST_SEED, DEV_SEED = 19, 1019
ROBOT_COUNT = 8
# The simulated lens is a pinhole, which excludes the widest views.
RANGES = {
    "length": (0.15, 0.55),
    "aspect_ratio": (0.7, 1),
    "axle_fraction": (-0.15, 0.15),
    "height": (0.13, 0.4),
    "camera_fraction": (0, 1),
    "camera_height": (0.05, 0.8),
    "camera_pitch_degrees": (-5, 35),
    "horizontal_fov_degrees": (55, 130),
    "max_linear_speed": (0.25, 0.5),
    "max_angular_speed": (1, 2.5),
}
MAX_BLIND_DISTANCE_METERS = 1


def write_random_robots(seed, output_directory):
    """Write ROBOT_COUNT files, and return their paths."""
    paths = []
    for index, robot in enumerate(sample_robots(seed), 1):
        arguments = " ".join(f"{name}:={value:.3f}" for name, value in robot.items())
        paths.append(output_directory / f"random_{index}.urdf")
        paths[-1].write_text(RobotFile(f"{BOX_ROBOT_PATH} {arguments}").text)
    return paths


def sample_robots(seed):
    """Return the xacro arguments of a Latin hypercube sample whose cameras all see the floor."""
    rng = np.random.RandomState(seed)  # Unlike Generator, it is stable across NumPy releases.
    while True:
        columns = [rng.permutation(np.linspace(*bounds, ROBOT_COUNT)) for bounds in RANGES.values()]
        robots = [
            build_arguments(**dict(zip(RANGES, row, strict=True))) for row in np.transpose(columns)
        ]
        if all(compute_blind_distance(**robot) <= MAX_BLIND_DISTANCE_METERS for robot in robots):
            return robots


def build_arguments(aspect_ratio, axle_fraction, camera_fraction, **values):
    """A camera that is not well above the body is on its front face."""
    length = values["length"]
    front_x = length * (0.5 + axle_fraction)
    is_on_top = values["camera_height"] > values["height"] + 0.05
    camera_x = front_x * (camera_fraction if is_on_top else 1)
    return values | {
        "width": aspect_ratio * length,
        "body_x": axle_fraction * length,
        "camera_x": camera_x,
    }


def compute_blind_distance(
    length,
    height,
    body_x,
    camera_x,
    camera_height,
    camera_pitch_degrees,
    horizontal_fov_degrees,
    **_,
):
    """Return the meters from the bumper to the nearest floor in a 4:3 view over the body."""
    setback = body_x + length / 2 - camera_x
    half_fov = np.arctan(0.75 * np.tan(np.radians(horizontal_fov_degrees) / 2))
    depression = np.radians(camera_pitch_degrees) + half_fov
    if setback > 1e-6:
        depression = min(depression, np.arctan2(camera_height - height, setback))
    return camera_height / np.tan(depression) - setback
