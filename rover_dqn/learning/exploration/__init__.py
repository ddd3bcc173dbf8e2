"""Epsilon schedules, intrinsic rewards and the meta-controller of Agent57."""
