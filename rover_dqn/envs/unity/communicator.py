"""The gRPC server that a Unity player connects to, and that player's process."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import Popen, TimeoutExpired
from threading import Thread
from typing import Any

import grpc

from rover_dqn.envs.unity import schema
from rover_dqn.errors import RoverError, ShutdownRequestedError, SimulatorCrashError
from rover_dqn.utils.processes import SHUTDOWN_EVENT, ProcessGroup, start_xvfb

_SERVER_OPTIONS = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 2**30)]
_CLOSE_MESSAGE = schema.UnityMessage(header={"status": schema.STATUS_CLOSED})


class Communicator:
    """The player is the gRPC client: each request holds its output and blocks until the next input.

    `protocol` is set by the player's first request. With `port` 0, a free port is selected.
    """

    def __init__(self, port: int, timeout_seconds: float) -> None:
        self._timeout_seconds, self._is_closed = timeout_seconds, False
        self.protocol = ""
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._process: Popen[bytes] | None = None
        handlers = [self._create_handler(protocol) for protocol in schema.SERVICE_NAMES]
        self._server = grpc.server(_DaemonThreadExecutor(), handlers, options=_SERVER_OPTIONS)
        try:
            self.port = self._server.add_insecure_port(f"127.0.0.1:{port}")
        except RuntimeError:
            raise RoverError(
                f"Port {port} is in use. Stop the program that listens on it. The editor serves "
                "one environment, so it requires validation.episodes=0."
            ) from None
        self._server.start()
        self._peer_description = f"The Unity editor on port {self.port}"

    def launch_player(self, build: Path, arguments: Sequence[str], graphics: bool) -> None:
        self._peer_description, self._process_group = f"The Unity player {build}", ProcessGroup()
        # Without this, gRPC connects even to localhost through the user's proxy.
        environment = os.environ | {"no_grpc_proxy": "localhost,127.0.0.1"}
        if graphics and not environment.get("DISPLAY") and shutil.which("Xvfb"):
            environment["DISPLAY"] = start_xvfb(self._process_group, "640x480x24")
        # A player ignores the port flag of the other protocol.
        flags = ["--port", str(self.port), "--mlagents-port", str(self.port)]
        flags += ["-logFile", "/dev/stdout"] + ([] if graphics else ["-nographics", "-batchmode"])
        try:
            self._process = self._process_group.start_process(
                "player", [str(build), *flags, *arguments], environment
            )
        except OSError as error:
            raise RoverError(
                f"{self._peer_description} cannot start: {error.strerror}. Check that it is a "
                "complete Linux build for this processor architecture."
            ) from None

    def exchange_messages(self, unity_input: dict[str, Any]) -> Any:
        """Send the fields of a `UnityInput`, and return the player's next `UnityOutput`."""
        header = {"status": schema.STATUS_OK}
        self._replies.put(schema.UnityMessage(header=header, input=unity_input))
        return self.receive_output()

    def receive_output(self) -> Any:
        """Wait for the player's next `UnityOutput`. Raise if the player exits or times out."""
        start_time = time.monotonic()
        while True:
            with suppress(Empty):
                request = self._requests.get(timeout=0.1)
                if request.header.status != schema.STATUS_OK:
                    raise self.close_with_error("has quit")
                return request.output
            if self._is_closed:
                raise RoverError(f"{self._peer_description} is closed. Create a new environment.")
            if self._process and (status := self._process.poll()) is not None:
                raise self.close_with_error(f"exited with status {status}", is_crash=status != 0)
            if (elapsed_seconds := time.monotonic() - start_time) > self._timeout_seconds:
                raise self.close_with_error(
                    f"sent no message for {self._timeout_seconds:g} s. Check that its agents' "
                    "Behavior Type is Default, or increase `timeout` in its YAML file",
                    is_crash=bool(self._process),
                )
            if elapsed_seconds > 1 and SHUTDOWN_EVENT.is_set():
                raise ShutdownRequestedError

    def close_with_error(self, reason: str, is_crash: bool = False) -> RoverError:
        """Close the connection, and return an error with `reason` and the player's log tail."""
        message = f"{self._peer_description} {reason}."
        if self._process:
            message += f" The end of its log:\n{self._process_group.read_log_tail('player')}"
        self.close()
        return (SimulatorCrashError if is_crash else RoverError)(message)

    def close(self) -> None:
        self._is_closed = True
        self._replies.put(_CLOSE_MESSAGE)
        self._server.stop(grace=1).wait()
        if self._process:
            with suppress(TimeoutExpired):
                self._process.wait(0.5)
            self._process_group.close()

    def _create_handler(self, protocol: str) -> grpc.GenericRpcHandler:
        method_handler = grpc.unary_unary_rpc_method_handler(
            partial(self._handle_request, protocol),
            schema.UnityMessage.FromString,
            schema.UnityMessage.SerializeToString,
        )
        service_name = schema.SERVICE_NAMES[protocol]
        return grpc.method_handlers_generic_handler(service_name, {"Exchange": method_handler})

    def _handle_request(self, protocol: str, request: Any, _: grpc.ServicerContext) -> Any:
        self.protocol = protocol
        self._requests.put(request)
        return self._replies.get()


class _DaemonThreadExecutor(Executor):
    """One request is always pending, and in a thread pool it would block interpreter exit."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        Thread(target=lambda: future.set_result(function(*args, **kwargs)), daemon=True).start()
        return future
