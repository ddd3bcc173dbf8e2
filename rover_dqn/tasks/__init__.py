"""One module for each family of tasks: its default settings and its environments."""
