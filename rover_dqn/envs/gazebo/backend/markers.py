"""Flat, colored shapes in the Gazebo GUI. They exist only there, so no camera sees them."""

import sys
from multiprocessing import Pipe
from typing import NamedTuple

import numpy as np

from rover_dqn.utils.processes import ProcessGroup


class Marker(NamedTuple):
    """Convex `quads` (count, 4, 2), counterclockwise, at `height` meters. `color` is RGBA."""

    quads: np.ndarray
    height: float
    color: tuple[float, float, float, float]


class MarkerClient:
    """Starts the process that passes markers to the GUI whose partition is in `environment`."""

    def __init__(self, group: ProcessGroup, environment: dict[str, str]) -> None:
        self._connection, child_connection = Pipe()
        self._pending_markers: dict[str, Marker] = {}
        with child_connection:
            descriptor = child_connection.fileno()
            command = [sys.executable, "-m", f"{__package__}.marker_relay", str(descriptor)]
            directory = group.temporary_directory
            group.start_process("markers", command, environment, [descriptor], directory)

    def set_marker(self, name: str, marker: Marker) -> None:
        """Replace the marker `name` at a later `send_markers`."""
        self._pending_markers[name] = marker

    def send_markers(self) -> None:
        """Send the changed markers if the relay is idle, so that a slow GUI never blocks."""
        try:
            if self._pending_markers and self._connection.poll():
                self._connection.recv()
                self._connection.send(self._pending_markers)
                self._pending_markers = {}
        except (EOFError, ConnectionError):  # The simulation needs no markers.
            self._pending_markers = {}
