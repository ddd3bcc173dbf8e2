"""The client of the Gazebo servers, which are child processes with one world each."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import numpy as np

from rover_dqn.envs.gazebo.backend.launch import (
    build_gazebo_environment,
    check_gazebo,
    open_gui,
    start_gui_probe,
)
from rover_dqn.envs.gazebo.backend.markers import MarkerClient
from rover_dqn.envs.gazebo.backend.protocol import ServerConfig, StepRequest, StepResponse
from rover_dqn.envs.gazebo.backend.renderer import (
    DisplayType,
    Engine,
    Renderer,
    adapt_to_driver,
    list_renderers,
)
from rover_dqn.envs.gazebo.backend.world_builder import WorldBuilder
from rover_dqn.errors import RoverError, SimulatorCrashError
from rover_dqn.utils.processes import ProcessGroup, start_xvfb

STARTUP_TIMEOUT_SECONDS = 120.0
GUI_TIMEOUT_SECONDS = 60.0
GUI_LOAD_SECONDS = 3.0  # From the GUI's first frame until it has loaded the meshes.


class Simulator:
    """Starts a server for each of `worlds`, and steps them in parallel as one batch of rovers.

    It uses the first renderer of `engine` that works. A restart passes `previous_renderer`, which
    is then the only candidate, so that the frames' appearance cannot change. `gui_view` is the
    center (x, y) and the half extent of what the GUI shows, by default the whole world.
    `fast_rendering` disables anisotropic filtering.
    """

    def __init__(
        self,
        worlds: list[WorldBuilder],
        engine: Engine,
        timeout_seconds: float,
        previous_renderer: Renderer | None = None,
        gui_view: tuple[Sequence[float], float] | None = None,
        fast_rendering: bool = False,
    ) -> None:
        check_gazebo(worlds[-1].gui_enabled)
        self._timeout_seconds = timeout_seconds
        self._gui_view = gui_view or ((0, 0), worlds[-1].half_extent)
        self._shard_ends = np.cumsum([len(world.rover_names) for world in worlds])
        failures = []
        renderers = (
            [previous_renderer] if previous_renderer else list_renderers(engine, not fast_rendering)
        )
        for renderer in renderers:
            self._process_group = ProcessGroup()
            try:
                self.renderer = self._start_servers(worlds, renderer, bool(previous_renderer))
            except RoverError as error:
                self.close()
                if previous_renderer:
                    raise SimulatorCrashError(str(error)) from None
                failures.append(f"{renderer.description}: {error}")
            else:
                return
        raise RoverError(
            "Gazebo could not render camera frames. Install xvfb and Mesa's OpenGL drivers.\n"
            + "\n".join(failures)
        )

    def step(self, request: StepRequest, timeout_seconds: float | None = None) -> StepResponse:
        """Run one control period. If a server exits or times out, close and raise an error."""
        timeout_seconds = timeout_seconds or self._timeout_seconds
        if not self._process_group.close.alive:
            raise RoverError("The simulator has been closed. Reset the environment with a seed.")
        shards = zip(*(np.split(array, self._shard_ends[:-1]) for array in request), strict=True)
        responses = []
        try:
            for name, shard in zip(self._connections, shards, strict=True):
                self._connections[name].send(StepRequest(*shard))
            for name in self._connections:
                if not self._connections[name].poll(timeout_seconds):
                    raise TimeoutError
                responses.append(self._connections[name].recv())
        except (EOFError, ConnectionError, TimeoutError) as error:
            is_timeout = isinstance(error, TimeoutError)
            reason = f"sent no frames for {timeout_seconds:g} s" if is_timeout else "stopped"
            log_tail = self._process_group.read_log_tail(name)
            self.close()
            raise SimulatorCrashError(f"Gazebo {reason}. Its log ends:\n{log_tail}") from None
        except KeyboardInterrupt:
            self.close()  # Otherwise the next step would read this step's pending response.
            raise
        return StepResponse(*map(np.concatenate, zip(*responses, strict=True)))

    def wait_for_gui(self) -> None:
        """Run idle steps until the GUI shows the world, which only a running server sends it."""
        probe = start_gui_probe(self._process_group, self._gui_environment)
        deadline = time.monotonic() + GUI_TIMEOUT_SECONDS
        while (now := time.monotonic()) < deadline:
            if probe.poll() is not None:
                deadline = min(deadline, now + GUI_LOAD_SECONDS)
            self.step(StepRequest.make_idle(self._shard_ends[-1]))
            time.sleep(0.2)

    def start_marker_client(self) -> MarkerClient:
        """Return a client that draws in the GUI, until this simulator closes."""
        return MarkerClient(self._process_group, self._gui_environment)

    def close(self) -> None:
        self._process_group.close()

    def _start_servers(
        self, worlds: list[WorldBuilder], renderer: Renderer, is_restart: bool
    ) -> Renderer:
        """Start the servers, check their first frames, and return the renderer that they use."""
        group = self._process_group
        display = {"DISPLAY": start_xvfb(group)} if renderer.display is DisplayType.XVFB else {}
        if not is_restart:
            renderer = adapt_to_driver(renderer, group, build_gazebo_environment() | display)
        self._connections: dict[str, Connection] = {}
        for index in range(len(worlds)):
            gazebo_environment = build_gazebo_environment() | renderer.build_environment()
            # Mesa's threads cost more time than they save on small frames.
            server_environment = {"LP_NUM_THREADS": "0"} | gazebo_environment | display
            if renderer.display is DisplayType.NONE:
                server_environment.pop("DISPLAY", None)
            self._spawn_server(f"gazebo_{index}", server_environment)

        for (name, connection), world in zip(self._connections.items(), worlds, strict=True):
            path = world.write_files(group.temporary_directory / name, renderer.engine)
            config = ServerConfig(
                str(path),
                world.rover_names,
                world.robot.drive,
                world.period,
                world.physics_step,
                world.pedestrian_names,
            )
            with suppress(ConnectionError):  # The first step reports it, with the log.
                connection.send(config)
        response = self.step(StepRequest.make_idle(self._shard_ends[-1]), STARTUP_TIMEOUT_SECONDS)
        # A camera that looks steeply down sees only the background from outside its scene.
        if not response.images.any():
            raise RoverError("Every frame is black.")
        if worlds[-1].gui_enabled:  # The last server's environment holds its partition and ports.
            center, half_extent = self._gui_view
            open_gui(group, center, half_extent, gazebo_environment)
            self._gui_environment = gazebo_environment
        return renderer

    def _spawn_server(self, name: str, environment: dict[str, str]) -> None:
        self._connections[name], child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            command = [sys.executable, "-m", f"{__package__}.server", str(descriptor)]
            # Not in the user's working directory: in "/", Gazebo finds no plugins, and another
            # rover_dqn there would shadow this one.
            group = self._process_group
            group.start_process(name, command, environment, [descriptor], group.temporary_directory)
