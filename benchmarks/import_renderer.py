"""The child process of imports.py, which saves one frame of each of a world's depth cameras.

import_renderer.py WORLD CAMERA_COUNT OUTPUT_NPZ
"""

import os
import signal
import sys
import time

import numpy as np

from rover_dqn.envs.gazebo.backend.bindings import import_gazebo

# The first frames of a camera may precede the loading of textures.
FRAME_COUNT = 2
TIMEOUT_SECONDS = 300


def main(world_path, camera_count, output_path):
    signal.alarm(TIMEOUT_SECONDS)
    gz, indices = import_gazebo(), range(int(camera_count))
    frames = {(index, topic): [] for index in indices for topic in ("image", "depth_image")}
    node = gz.transport.Node()
    for (index, topic), messages in frames.items():
        node.subscribe(gz.Image, f"/benchmark/camera_{index}/{topic}", messages.append)
    fixture = gz.sim.TestFixture(world_path)
    fixture.finalize()
    while min(map(len, frames.values())) < FRAME_COUNT:
        fixture.server().run(True, 1, False)
        time.sleep(0.5)

    def stack_frames(topic, dtype):
        messages = [frames[index, topic][-1] for index in indices]
        pixels = np.frombuffer(b"".join(message.data for message in messages), dtype)
        return pixels.reshape(len(messages), messages[0].height, messages[0].width, -1).squeeze()

    np.savez(
        output_path,
        color=stack_frames("image", np.uint8),
        depth=stack_frames("depth_image", np.float32),
    )
    os._exit(0)  # Gazebo's teardown can hang.


if __name__ == "__main__":
    main(*sys.argv[1:])
