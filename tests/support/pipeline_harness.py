"""A `DrivePipeline` with a synthetic camera, odometry and clock."""

import math

import numpy as np

from rover_dqn.core.timing import ClockReading
from rover_dqn.navigation.odometry_monitor import Odometry
from rover_dqn.runtime.options import DeployOptions
from rover_dqn.runtime.pipeline import CameraFrame, DrivePipeline

TEXTURE = (
    np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8).repeat(10, 0).repeat(10, 1)
)


class PipelineHarness:
    """A pipeline with a 10 Hz camera of 100 degrees, on a clock that the test advances."""

    def __init__(self, policy, **options):
        self.time, self.velocity, self.pose = 100.0, (0, 0), np.zeros(3)
        options = {"policy": str(policy), "horizontal_fov": math.radians(100)} | options
        self.pipeline = DrivePipeline(DeployOptions.parse_values(options), self)

    @property
    def now(self):
        return ClockReading(self.time, self.time, self.time)

    def publish_velocity(self, linear, angular):
        self.velocity = linear, angular

    def publish_stop(self):
        self.velocity = 0, 0

    def advance_time(self, seconds, render=lambda index: np.roll(TEXTURE, index, axis=1)):
        """Return, for each 0.1 s, whether the robot moves. `render` None sends no frames."""
        moving_mask = []
        for index in range(round(10 * seconds)):
            self.time += 0.1
            self.pipeline.update_odometry(Odometry(self.time, "odom", "", self.pose), self.now)
            if render:
                frame = CameraFrame(self.time, lambda index=index: render(index))
                self.pipeline.process_frame(frame, self.now)
            self.pipeline.check_timeouts(self.now)
            moving_mask.append(any(self.velocity))
        return moving_mask
