"""Upgrades of the contents of stored checkpoints and replay files to the current format.

Format 1 has other attribute names in the keys of its weights, and may lack some entries.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rover_dqn.policy.onnx_format import rename_weights

_NETWORK_NAMES = ("online", "target", "average")
# For each entry of the agent's state: its modules, and their attribute names in formats 1 and 2.
_FORMAT_2_RENAMES = (
    ("learner", _NETWORK_NAMES, {"parts": "q_networks"}),
    (
        "learner",
        ("novelty",),
        {
            "embedding": "embedding_network",
            "pupil": "rnd_predictor",
            "teacher": "rnd_target",
            "inverse": "inverse_dynamics",
            "moments": "error_moments",
        },
    ),
    (
        "range_learner",
        _NETWORK_NAMES,
        {"down": "encoder", "along": "context_blocks", "matrix": "flat_weight"},
    ),
)


def migrate_checkpoint(state: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """Upgrade the contents of a `checkpoint.safetensors` in place, and return them."""
    if stored_format < 2:
        state.setdefault("fingerprint", {})
        agent_state = state["agent"]
        _add_missing_collector_entries(agent_state["collector"])
        _rename_module_attributes(agent_state)
    return state


def migrate_replay(state: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """Upgrade the contents of a `replay.safetensors` in place, and return them."""
    if stored_format < 2:
        for buffer_name in state.keys() & {"replay", "frames"}:
            _add_missing_buffer_entries(state[buffer_name])
    return state


def _add_missing_collector_entries(collector_state: dict[str, Any]) -> None:
    collector_state.setdefault("has_action_masks", False)
    collector_state.setdefault("recall", None)  # The state of a recurrent action selector.
    if "scores" not in collector_state:  # Such a file holds only the last 100 episode returns.
        collector_state["scores"] = np.array(collector_state.pop("recent_returns"))


def _rename_module_attributes(agent_state: Mapping[str, Any]) -> None:
    for entry_name, module_names, renames in _FORMAT_2_RENAMES:
        module_states = agent_state.get(entry_name) or {}
        for module_name in module_states.keys() & module_names:
            module_states[module_name] = rename_weights(module_states[module_name], renames)


def _add_missing_buffer_entries(buffer_state: dict[str, Any]) -> None:
    buffer_state.setdefault("rated", np.zeros_like(buffer_state["written"]))
    if "weights" not in buffer_state:
        buffer_state["weights"] = _compute_uniform_weights(
            buffer_state["written"], buffer_state["columns"]["first"]
        )
        buffer_state["highest_weight"] = 1.0


def _compute_uniform_weights(write_counts: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Return the flattened sampling weights: 1 where the next row continues the episode, else 0.

    `is_first` is a ring buffer of shape (row, environment). Files without weights have no frame
    stacks, so even the oldest row can be sampled.
    """
    row_count = len(is_first)
    weights = np.zeros(is_first.shape)
    for env_index, write_count in enumerate(write_counts.tolist()):
        times = np.arange(max(write_count - row_count, 0), write_count - 1)
        weights[times % row_count, env_index] = ~is_first[(times + 1) % row_count, env_index]
    return weights.ravel()
