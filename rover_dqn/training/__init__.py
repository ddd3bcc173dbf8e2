"""Training runs: the loop, its callbacks, and the files of the run directory."""
