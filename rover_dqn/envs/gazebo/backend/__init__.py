"""Gazebo server processes: their worlds, renderers, protocol and client."""
