"""The child process that sends markers to the GUI. Its environment holds the GUI's ports."""

import os
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

from rover_dqn.envs.gazebo.backend import bindings
from rover_dqn.envs.gazebo.backend.launch import bind_udp_sockets_to_loopback
from rover_dqn.envs.gazebo.backend.markers import Marker

MARKER_SERVICE = "/marker_array"
REQUEST_TIMEOUT_MS = 2000
MIN_INTERVAL_SECONDS = 0.2

gz = bindings.import_gazebo()


def build_request(markers: dict[str, Marker]) -> Any:
    request = gz.Marker_V()
    for name, (quads, height, color) in markers.items():
        marker = request.marker.add(ns=name, id=1)
        marker.type = marker.TRIANGLE_LIST
        material = marker.material
        for channels in (material.ambient, material.diffuse, material.emissive):
            channels.r, channels.g, channels.b, channels.a = color
        # A marker with no points would keep its previous ones.
        for x, y in quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 2).tolist() or [(0, 0)] * 3:
            marker.point.add(x=x, y=y, z=height)
    return request


def main() -> None:
    connection, node = Connection(int(sys.argv[1])), gz.transport.Node()
    bind_udp_sockets_to_loopback()
    try:
        while True:
            connection.send(None)  # It asks for the next markers.
            request = build_request(connection.recv())
            # The GUI has the service only once it has rendered, and no longer once it is closed.
            while MARKER_SERVICE not in node.service_list():
                time.sleep(1)
            node.request(MARKER_SERVICE, request, gz.Marker_V, gz.Boolean, REQUEST_TIMEOUT_MS)
            time.sleep(MIN_INTERVAL_SECONDS)
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
