"""Train a policy with the env node and the trainer node. The launch ends with the trainer."""

import runpy
from pathlib import Path
from typing import Any


def generate_launch_description() -> Any:
    job_module = runpy.run_path(str(Path(__file__).with_name("job.py")))
    return job_module["build_launch_description"]("train", Path(__file__))
