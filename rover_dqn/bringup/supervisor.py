"""Runs a job's nodes as child processes, without `ros2 launch`."""

import signal
import subprocess
import sys
import time

from rover_dqn.bringup.node_specs import NodeSpec
from rover_dqn.utils.dds_isolation import build_loopback_environment
from rover_dqn.utils.processes import SHUTDOWN_SIGNALS

POLL_INTERVAL_SECONDS = 0.05


def supervise_nodes(nodes: list[NodeSpec]) -> int:
    """Run `nodes` until one exits or a shutdown signal arrives, then terminate them in order.

    Returns the job's exit status.
    """
    received_signals: list[int] = []
    for shutdown_signal in SHUTDOWN_SIGNALS:
        signal.signal(shutdown_signal, lambda received, _: received_signals.append(received))
    # Each has its own session, so that Ctrl-C reaches the nodes only through this function.
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", node.module, *node.arguments],
            env=build_loopback_environment(),
            start_new_session=True,
        )
        for node in nodes
    ]
    while not received_signals and all(process.poll() is None for process in processes):
        time.sleep(POLL_INTERVAL_SECONDS)
    for process in processes:
        process.terminate()
        process.wait()
    if received_signals:
        return 128 + received_signals[0]
    for node, process in zip(nodes, processes, strict=True):
        if process.returncode < 0 and process.returncode != -signal.SIGTERM:
            print(f"{node.executable} was killed by signal {-process.returncode}.", file=sys.stderr)
    return int(any(process.returncode for process in processes))
