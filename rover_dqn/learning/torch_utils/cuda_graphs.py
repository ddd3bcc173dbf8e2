"""Capture and replay of CUDA graphs, since the kernels take longer to launch than to run."""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rover_dqn.learning.torch_utils.devices import copy_to_device

# Optimizers and libraries initialize themselves in the first calls, which must not be captured.
WARMUP_CALL_COUNT = 3
MAX_GRAPH_COUNT = 128


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor | None]
    outputs: Any


class CudaGraphCache:
    """Keeps a graph for each function and set of argument shapes. On the CPU it only calls.

    `generator` is the only random generator that the functions may use.
    """

    def __init__(self, device: torch.device, generator: torch.Generator | None = None) -> None:
        self._device, self._generator = device, generator
        self._call_counts: Counter[Hashable] = Counter()
        self._captured_graphs: dict[Hashable, _CapturedGraph] = {}

    def run_function(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, whose control flow must not depend on array values.

        Arguments and results are arrays or None, nested in tuples, named tuples and dictionaries.
        """
        if self._device.type != "cuda":
            return function(*arguments)
        arrays = list(iterate_leaves(arguments))
        key = (function.__name__, *(getattr(array, "shape", None) for array in arrays))
        if key not in self._captured_graphs:
            self._call_counts[key] += 1
            is_full = len(self._captured_graphs) == MAX_GRAPH_COUNT
            if self._call_counts[key] <= WARMUP_CALL_COUNT or is_full:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", ".*capturable=True")
                    return function(*arguments)
            self._captured_graphs[key] = self._capture_graph(function, arguments)
        captured = self._captured_graphs[key]
        for static_input, array in zip(captured.inputs, arrays, strict=True):
            if static_input is not None:
                static_input.copy_(copy_to_device(array, self._device))
        captured.graph.replay()
        # The graphs share a memory pool, so the next replay overwrites the outputs.
        return map_arrays(Tensor.clone, captured.outputs)

    def clear_graphs(self) -> None:
        """Call this after replacing a tensor that a graph uses, as loading an optimizer does."""
        self._call_counts.clear()
        self._captured_graphs.clear()

    def _capture_graph(
        self, function: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> _CapturedGraph:
        inputs = map_arrays(lambda array: copy_to_device(array, self._device).clone(), arguments)
        graph = torch.cuda.CUDAGraph()
        if self._generator:
            graph.register_generator_state(self._generator)
        pool = next((other.graph.pool() for other in self._captured_graphs.values()), None)
        gc.collect()  # Freeing another learner's graph during the capture would invalidate it.
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
            outputs = function(*inputs)
        return _CapturedGraph(graph, list(iterate_leaves(inputs)), outputs)


def iterate_leaves(tree: Any) -> Iterator[Any]:
    """Yield the leaves of nested tuples and dictionaries, None included, depth first."""
    if isinstance(tree, dict | tuple):
        for subtree in tree.values() if isinstance(tree, dict) else tree:
            yield from iterate_leaves(subtree)
    else:
        yield tree


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """Return `tree` with `function` applied to each leaf that is not None."""
    if isinstance(tree, dict):
        return {key: map_arrays(function, subtree) for key, subtree in tree.items()}
    if isinstance(tree, tuple):
        items = (map_arrays(function, subtree) for subtree in tree)
        return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)
    return None if tree is None else function(tree)
