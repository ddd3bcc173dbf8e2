"""From a camera frame to the input of a policy."""
