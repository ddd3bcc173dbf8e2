"""The `policy.onnx` format: an ONNX model whose metadata holds its spec and its own checksum."""

import base64
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from rover_dqn.errors import RoverError
from rover_dqn.policy.spec import PolicySpec

WeightT = TypeVar("WeightT")

SHIPPED_FILE = Path(__file__).with_name("shipped.onnx")
# Each name of the shipped policy, and the task in which it then drives.
SHIPPED = {"shipped": "explore", "shipped-goal": "navigate"}
POLICY_FILE = "policy.onnx"  # In a run directory.
# Only a navigation policy has format 3, and only one that embeds a range estimator has format 2, so
# that earlier releases read the rest.
READABLE_FORMATS = ("1", "2", "3")
MAX_BYTES = 2**29
# Attribute names that a policy file's initializers may have, and the current name of each. Only
# --init reads initializers by name, so both spellings are valid in format 1.
INITIALIZER_RENAMES = {
    "digest": "preprocessor",
    "finder": "steps.range_scan.estimator",
    "down": "encoder",
    "along": "context_blocks",
    "matrix": "flat_weight",
}
_ESTIMATOR_KEY = "rover_dqn.estimator"
_CHECKSUM_PREFIX = b"rover_dqn-sha256:"
_CHECKSUM_PLACEHOLDER = _CHECKSUM_PREFIX + b"0" * 64
_CHECKSUM_PATTERN = re.compile(_CHECKSUM_PREFIX + rb"[0-9a-f]{64}")


def resolve_policy_path(name: str | Path) -> Path:
    """Return the file for `name`: a policy file, a run directory or a key of `SHIPPED`."""
    path = SHIPPED_FILE if name in SHIPPED else Path(name).expanduser().absolute()
    return path / POLICY_FILE if path.is_dir() else path


def build_metadata(spec: PolicySpec, estimator_model: bytes = b"") -> dict[str, str]:
    """Return the model's metadata, with a placeholder that `write_checksum` replaces."""
    unset_keys = {key for key in ("world", "geometry", "navigation") if not getattr(spec, key)}
    return {
        "rover_dqn.format": "3" if spec.navigation else "2" if estimator_model else "1",
        "rover_dqn.spec": spec.model_dump_json(exclude=unset_keys),
        "rover_dqn.checksum": _CHECKSUM_PLACEHOLDER.decode(),
    } | ({_ESTIMATOR_KEY: base64.b64encode(estimator_model).decode()} if estimator_model else {})


def read_estimator_model(metadata: Mapping[str, str]) -> bytes:
    """Return the contents of the embedded estimator's file, which are empty in format 1."""
    return base64.b64decode(metadata.get(_ESTIMATOR_KEY, ""))


def has_checksum(model_bytes: bytes) -> bool:
    return bool(_CHECKSUM_PATTERN.search(model_bytes))


def write_checksum(model_bytes: bytes) -> bytes:
    """Return the file with its checksum, which is computed with the placeholder in its position."""
    with_placeholder = _CHECKSUM_PATTERN.sub(_CHECKSUM_PLACEHOLDER, model_bytes)
    checksum = hashlib.sha256(with_placeholder).hexdigest().encode()
    return with_placeholder.replace(_CHECKSUM_PLACEHOLDER, _CHECKSUM_PREFIX + checksum)


def verify_checksum(model_bytes: bytes, file_name: str) -> None:
    """Raise if the checksum is missing or wrong. ONNX itself does not detect corrupted weights."""
    if not has_checksum(model_bytes):
        raise RoverError(
            f"{file_name} is not a rover_dqn policy, or is truncated: it has no checksum. "
            "Use the policy.onnx of a run."
        )
    if write_checksum(model_bytes) != model_bytes:
        raise RoverError(
            f"{file_name} is damaged: its checksum is wrong. Copy it again from its run directory."
        )


def read_spec(metadata: Mapping[str, str], file_name: str) -> PolicySpec:
    if (stored_format := metadata.get("rover_dqn.format")) not in READABLE_FORMATS:
        raise RoverError(
            f"{file_name} has format {stored_format}, and this version reads formats "
            f"{', '.join(READABLE_FORMATS)}. Upgrade rover_dqn."
        )
    try:
        return PolicySpec.model_validate_json(metadata.get("rover_dqn.spec", ""))
    except ValueError as error:
        raise RoverError(
            f"{file_name} has invalid rover_dqn.spec metadata. Export it again: {error}"
        ) from None


def rename_weights(
    weights: Mapping[str, WeightT], renames: Mapping[str, str]
) -> dict[str, WeightT]:
    """Return `weights` with `renames` applied to each dot-separated component of each key."""
    return {
        ".".join(renames.get(component, component) for component in key.split(".")): weight
        for key, weight in weights.items()
    }
