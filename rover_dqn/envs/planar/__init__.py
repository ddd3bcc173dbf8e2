"""A simulator without rendering, for pretraining navigation policies on any robot."""
