"""Collection of experience by Ray actors."""
