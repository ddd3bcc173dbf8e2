"""The settings of each command, and their resolution from flags, files and defaults."""
