"""Renders the README's image: a frame of a furnished room, with the shipped estimator's scan.

python benchmarks/scan_figure.py docs/images/scan.webp
"""

import argparse
import math
from dataclasses import replace

import cv2
import numpy as np
from scan_frames import Mounting, start_simulator

from rover_dqn.envs.gazebo.backend.protocol import StepRequest
from rover_dqn.envs.gazebo.scenes.benchmark.rooms import BenchmarkRoom
from rover_dqn.runtime.bag_video import compose_image
from rover_dqn.runtime.pipeline import CameraFrame
from rover_dqn.runtime.scan_pipeline import ScanPipeline

MOUNTING, IMAGE_SIZE = Mounting(height=0.35, pitch=12, fov=85, robot_height=0.42), (640, 480)
ROOM_INDEX, POSE = 0, (2.26, -2.54, 2.28)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path")
    output_path = parser.parse_args().output_path
    scenes = [BenchmarkRoom("dev-rooms", ROOM_INDEX)]
    _, simulator = start_simulator(scenes, [MOUNTING], "ogre2", image_size=IMAGE_SIZE)
    request = StepRequest.make_idle(1)._replace(reset_mask=np.ones(1, bool))
    [pixels] = simulator.step(request._replace(start_poses=np.array([POSE]))).images
    simulator.close()
    footprint = (0.1, 0.15), (-0.25, 0.15), (-0.25, -0.15), (0.1, -0.15)
    geometry = replace(MOUNTING.geometry, footprint=footprint)
    pipeline = ScanPipeline("shipped", math.radians(MOUNTING.fov))
    scanned_frame = pipeline.scan_frame(CameraFrame(0, pixels.view), geometry, (0, 0))
    image = compose_image(scanned_frame, IMAGE_SIZE[0])
    cv2.imwrite(output_path, image[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, 92])


if __name__ == "__main__":
    main()
