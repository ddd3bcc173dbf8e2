"""Directories that the tests read."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"
SHARED = ROOT.parent / "shared"
WORLD_CASES = ROOT / "tests/cases/worlds"
ROBOT_CASES = ROOT / "tests/cases/robots"
# End-to-end policies of format 1 for the reference rover, which explore and drive to goals.
ROVER_POLICY = STORED / "shipped_format_1/rover.onnx"
GOAL_POLICY = STORED / "shipped_format_1/goal/rover.onnx"
