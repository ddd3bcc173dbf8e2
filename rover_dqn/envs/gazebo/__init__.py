"""The Gazebo rover environments. Only `backend.server`, a child process, runs Gazebo."""
