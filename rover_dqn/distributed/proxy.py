"""The learner's connection to the Ray driver process of `driver.py`."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from threading import Event
from typing import Any

from gymnasium.vector import VectorEnv

from rover_dqn.distributed.actor import RolloutFragment
from rover_dqn.distributed.collector import (
    CLOSE_TIMEOUT_SECONDS,
    POLL_INTERVAL_SECONDS,
    BaseActorPool,
)
from rover_dqn.distributed.driver import MessageType, send_message
from rover_dqn.errors import RoverError
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.utils.processes import ProcessGroup, build_python_path

_DRIVER_PROGRAM = "from rover_dqn.distributed.driver import main; main()"

logger = logging.getLogger(__name__)


class ActorPoolProxy(BaseActorPool):
    """An `ActorPool` in a child process, on the Ray cluster at `address` or on a private one."""

    def __init__(
        self,
        address: str | None,
        make_env: Callable[[], VectorEnv],
        actor_count: int,
        options: LearnerOptions,
        seed: int,
        stop_event: Event,
    ) -> None:
        super().__init__(actor_count, stop_event)
        self._process_group = ProcessGroup()
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            driver_arguments = [str(descriptor), address or "", str(actor_count)]
            self._driver_process = self._process_group.start_process(
                "ray_driver",
                [sys.executable, "-c", _DRIVER_PROGRAM, *driver_arguments],
                # The actors import the module that registers the environment from the same paths.
                os.environ | {"PYTHONPATH": build_python_path()},
                [descriptor],
            )
        try:
            self.task_spec = self._call_driver((make_env, options, seed))
        except BaseException:
            self.close()
            raise

    def request_fragments(self, weights: Mapping[str, Any] | None, run_step_count: int) -> None:
        self._call_driver(("request_fragments", (weights, run_step_count)))

    def receive_fragment(self) -> tuple[int, RolloutFragment]:
        return self._call_driver(("receive_fragment", ()))

    def close(self) -> None:
        self._connection.close()
        self._driver_process.terminate()
        self._wait_for_driver_exit()
        self._process_group.close()

    def _call_driver(self, request: tuple[Any, ...]) -> Any:
        with suppress(ConnectionError):  # The driver may have sent an error before it exited.
            send_message(self._connection, MessageType.CALL, request)
        while True:
            message_type, payload = self._receive_message()
            if message_type is MessageType.RESULT:
                return payload
            if message_type is MessageType.ERROR:
                raise payload
            logger.log(*payload)

    def _receive_message(self) -> tuple[MessageType, Any]:
        while not self._connection.poll(POLL_INTERVAL_SECONDS):
            self._check_shutdown()
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            self._wait_for_driver_exit()
            raise RoverError(
                "Lost the connection to Ray: the driver process exited with status "
                f"{self._driver_process.returncode}, as it does when the raylet or the GCS server "
                "dies. Check for out-of-memory kills, and continue with --resume."
            ) from None

    def _wait_for_driver_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._driver_process.wait(2 * CLOSE_TIMEOUT_SECONDS)
