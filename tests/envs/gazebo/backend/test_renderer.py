"""Renderer selection, and the system's Mesa, which conda-forge's shadows after `make env`."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support.rover_envs import find_server_processes, open_rover_env, requires_xvfb


def open_training_env(rover_count):
    return open_rover_env(rover_count, world="varied", faults=True, servers=1)


@pytest.fixture
def old_mesa_library():
    """The path of the distribution's GLX library, if its Mesa is older than version 25."""
    libraries = list(Path("/usr/lib").glob("*-linux-gnu/libGLX_mesa.so.0"))
    if not libraries or not shutil.which("dpkg-query"):
        pytest.skip("needs Debian's libglx-mesa0 and libgl1-mesa-dri")
    command = ["dpkg-query", "--show", "--showformat=${Version}", "libglx-mesa0"]
    version = subprocess.check_output(command, text=True)
    if int(version.split(".")[0]) >= 25:
        pytest.skip(f"needs a system Mesa older than 25, not {version}")
    return str(libraries[0])


@requires_xvfb
def test_old_mesa_renders_training_scenes_with_ogre_1_without_stalls(old_mesa_library, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", old_mesa_library)
    with open_training_env(8) as env:
        start_time = time.monotonic()
        first_images = env.reset(seed=0)[0]["image"]
        assert time.monotonic() - start_time < 60
        description = env.metadata["renderer"]
        assert re.match("Ogre 1.*without anisotropic filtering", description)
        [server] = find_server_processes()
        assert old_mesa_library in " ".join(region.path for region in server.memory_maps())

        # CPU time does not depend on the machine's load. One stalled frame takes over a second.
        env.action_space.seed(0)
        for _ in range(100):
            start_cpu_seconds = server.cpu_times().user
            env.step(env.action_space.sample())
            assert server.cpu_times().user - start_cpu_seconds < 0.5

        np.testing.assert_equal(env.reset(seed=0)[0]["image"], first_images)
        assert env.metadata["renderer"] == description


@requires_xvfb
def test_current_mesa_keeps_anisotropic_filtering():
    with open_training_env(1) as env:
        env.reset(seed=0)
        [server] = find_server_processes()
        mapped_paths = " ".join(region.path for region in server.memory_maps())
        version = re.search(r"libgallium-(\d+)", mapped_paths)
        if not version or int(version[1]) < 25:
            pytest.skip("needs Mesa 25 or later")
        assert env.metadata["renderer"] == "Ogre 1 on a private Xvfb"


@requires_xvfb
def test_server_maps_no_shared_shader_cache(monkeypatch, tmp_path):
    """Any program on Mesa 22 truncates the index, and a server on Mesa 26 then gets SIGBUS."""
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(tmp_path))
    with open_training_env(1) as env:
        env.reset(seed=0)
        [server] = find_server_processes()
        mapped_paths = [region.path for region in server.memory_maps()]
        assert not [path for path in mapped_paths if path.startswith(str(tmp_path))]


@pytest.mark.parametrize("display", [None, ":987"], ids=["no display", "unreachable display"])
def test_ogre_2_renders_frames_without_xvfb(display, monkeypatch, tmp_path):
    for executable in ("sleep", "rm"):
        (tmp_path / executable).symlink_to(shutil.which(executable))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("DISPLAY", raising=False)
    if display:
        monkeypatch.setenv("DISPLAY", display)
    with open_rover_env(2) as env:
        images = env.reset(seed=0)[0]["image"]
        assert "Ogre 2" in env.metadata["renderer"]
        assert images[:, :30].std(axis=(1, 2)).min() > 3
