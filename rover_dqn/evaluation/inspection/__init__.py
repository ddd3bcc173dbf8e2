"""What the importers made of a world and a robot, for `rover-dqn check` and the report."""
