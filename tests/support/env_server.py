"""An `EnvServer` on a background thread. Importing this module requires rclpy."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from rover_dqn.nodes.env_server import EnvServer


@contextmanager
def serve_in_thread(node, env, delay_seconds=0.0):
    """Serve `env` on a thread, which starts its server after `delay_seconds`."""
    shutdown_event = Event()

    def run_server():
        time.sleep(delay_seconds)
        EnvServer(node, env).serve(shutdown_event)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_server)
        try:
            yield
        finally:
            shutdown_event.set()
        future.result()
