"""Procedurally generated training rooms."""
