"""The frozen rooms in which policies are evaluated."""
