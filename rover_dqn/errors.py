"""Errors whose message is meant for the user: front ends print it without a traceback."""


class RoverError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


class SettingsError(RoverError, ValueError):
    """An unknown setting, or an invalid value."""


class SimulatorCrashError(RoverError):
    """The simulator exited or timed out. A reset with a seed starts a new one."""


class ShutdownRequestedError(RoverError):
    """A blocking call was abandoned because a shutdown was requested."""


class InvalidFrameError(RoverError):
    """A camera frame, or its calibration, is not safe to drive on."""
