"""Planar and camera geometry, in NumPy alone."""
