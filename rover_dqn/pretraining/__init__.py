"""Training of the range estimator on ray-traced frames of furnished rooms."""
