"""Importers for robots and worlds in SDF and URDF files."""
