"""Traversal of the nested arguments of a CUDA graph. test_devices.py tests the graphs on a GPU."""

from rover_dqn.learning.replay.buffer import TransitionBatch
from rover_dqn.learning.torch_utils.cuda_graphs import iterate_leaves, map_arrays


def test_map_arrays_preserves_containers_order_and_none():
    arguments = (TransitionBatch({"b": 1, "a": 2}, 3, 4, 5, {"b": 6}, None), 7)
    mapped = map_arrays(lambda value: -value, arguments)
    assert list(iterate_leaves(mapped)) == [-1, -2, -3, -4, -5, -6, None, -7]
    assert mapped[0].observation == {"b": -1, "a": -2} and mapped[0].weight is None
