"""Drive a robot on your ROS network with the deploy node, and optionally show it in RViz."""

import runpy
from pathlib import Path
from typing import Any


def generate_launch_description() -> Any:
    job_module = runpy.run_path(str(Path(__file__).with_name("job.py")))
    return job_module["build_launch_description"]("deploy", Path(__file__))
