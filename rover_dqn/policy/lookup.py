"""The policy names that the commands accept in place of a path."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from rover_dqn.errors import SettingsError
from rover_dqn.policy.onnx_format import POLICY_FILE, SHIPPED
from rover_dqn.utils.settings import normalize_case

RUNS_DIRECTORY = Path("runs")
_POLICY_NAMES = (*SHIPPED, "newest", "random", "circle")


def resolve_policy_name(policy: str | Path) -> str:
    """Normalize the case of a built-in policy name, and replace `newest` with its run directory."""
    name = str(policy) if Path(policy).exists() else normalize_case(str(policy), _POLICY_NAMES)
    return str(find_newest_run(POLICY_FILE)) if name == "newest" else name


def find_newest_run(file_name: str) -> Path:
    """Return the run directory in which the file `file_name` was written last."""
    paths = sorted(RUNS_DIRECTORY.glob(f"*/{file_name}"), key=lambda path: path.stat().st_mtime)
    if not paths:
        raise SettingsError(
            f"No run in {RUNS_DIRECTORY.absolute()} has a {file_name}. Train first, or name one."
        )
    return paths[-1].parent.absolute()


PolicyName = Annotated[str, AfterValidator(resolve_policy_name)]
