"""Nested values as JSON plus named arrays: for messages and checkpoints, without pickle."""

import json
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np


def flatten_tree(tree: Any) -> tuple[str, dict[str, np.ndarray]]:
    """Return the structure of `tree` as JSON, and its numeric arrays by their paths in it.

    Enums become their values, and any other value that JSON lacks becomes its `repr`.
    """
    arrays = {}

    def encode_node(node: Any, path: str) -> Any:
        if isinstance(node, Mapping):
            items = [
                [encode_node(key, path), encode_node(value, f"{path}/{key}")]
                for key, value in node.items()
            ]
            return {"dict": items}
        if isinstance(node, np.ndarray) and node.dtype.kind in "biuf":
            arrays[path] = node
            return {"array": path}
        if isinstance(node, list | tuple | np.ndarray):
            elements = [encode_node(item, f"{path}/{index}") for index, item in enumerate(node)]
            return {_get_sequence_tag(node): elements}
        if isinstance(node, np.generic):
            return node.item()
        return node.value if isinstance(node, Enum) else node

    return json.dumps(encode_node(tree, ""), default=repr), arrays


def _get_sequence_tag(sequence: list[Any] | tuple[Any, ...] | np.ndarray) -> str:
    if isinstance(sequence, np.ndarray):
        return "objects"
    return "tuple" if isinstance(sequence, tuple) else "list"


def unflatten_tree(structure: str, arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild a tree from the results of `flatten_tree`."""
    builders: dict[str, Any] = {
        "dict": dict,
        "list": list,
        "tuple": tuple,
        "objects": lambda items: np.fromiter(items, object),
        "array": arrays.__getitem__,
    }

    def decode_node(node: dict[str, Any]) -> Any:
        [(tag, content)] = node.items()
        return builders[tag](content)

    return json.loads(structure, object_hook=decode_node)


def make_contiguous(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `arrays` in C order, because safetensors writes raw memory and ignores strides."""
    return {name: np.asarray(array, order="C") for name, array in arrays.items()}
