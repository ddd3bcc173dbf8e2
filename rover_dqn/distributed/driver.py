"""The Ray driver process, which runs an `ActorPool` on behalf of the learner's `ActorPoolProxy`.

Ray's C++ core ends its driver with `_Exit` when the local raylet dies. No handler runs, so a
learner that was the driver itself could not save.
"""

import logging
import sys
from contextlib import closing, suppress
from enum import Enum, auto
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from rover_dqn.distributed.cluster import connect_to_cluster
from rover_dqn.errors import RoverError
from rover_dqn.utils.allocator import tune_allocator
from rover_dqn.utils.processes import install_shutdown_handlers


class MessageType(Enum):
    CALL = auto()
    RESULT = auto()
    LOG = auto()
    ERROR = auto()


def send_message(connection: Connection, message_type: MessageType, payload: Any) -> None:
    connection.send_bytes(cloudpickle.dumps((message_type, payload)))


class _LogForwarder(logging.Handler):
    """Sends the level and the text of each log record to the learner."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        send_message(self._connection, MessageType.LOG, (record.levelno, record.getMessage()))


def serve_requests(connection: Connection, address: str | None, actor_count: int) -> None:
    """Construct an `ActorPool` from the first call. Each later call names one of its methods."""
    stop_event = install_shutdown_handlers()
    with connect_to_cluster(address, actor_count):
        # Imported here because Ray reads its environment variables when it is imported.
        from rover_dqn.distributed.actor_pool import ActorPool

        _, (make_env, options, seed) = connection.recv()
        with closing(ActorPool(make_env, actor_count, options, seed, stop_event)) as pool:
            send_message(connection, MessageType.RESULT, pool.task_spec)
            while True:
                _, (method_name, arguments) = connection.recv()
                send_message(connection, MessageType.RESULT, getattr(pool, method_name)(*arguments))


def main() -> None:
    tune_allocator()
    descriptor, address, actor_count = sys.argv[1:]
    connection = Connection(int(descriptor))
    logging.getLogger("rover_dqn").addHandler(_LogForwarder(connection))
    with suppress(ConnectionError):  # The learner has closed the connection, or has died.
        try:
            serve_requests(connection, address or None, int(actor_count))
        except RoverError as error:
            send_message(connection, MessageType.ERROR, error)
        except Exception as error:  # The traceback of this process would not reach the user.
            driver_error = RoverError(f"The Ray driver failed: {error!r}")
            send_message(connection, MessageType.ERROR, driver_error)
