"""Validation of the Ray address."""

from importlib.util import find_spec

import pytest

from tests.support.processes import run_cli

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--ray-address", "127.0.0.1:1"], "needs actors"),
        (["--ray-address", "127.0.0.1:port", "--actors", 2], "Cannot connect to Ray at"),
    ],
)
def test_train_rejects_invalid_ray_address_settings(flags, expected_message, tmp_path):
    result = run_cli("train", "--env", "CartPole-v1", *flags, cwd=tmp_path)
    assert result.returncode and expected_message in result.stderr
    assert not list(tmp_path.iterdir())
