"""The nodes of each job, for the command line and the launch files."""
