"""Parsing of user-written YAML, with limits on its size and depth."""

import re
from decimal import Decimal
from typing import Any

import yaml

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**18, 32, 100_000
SCIENTIFIC_NOTATION = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d{1,2}$")


def parse_scientific_notation(text: str) -> int | float:
    """Return an int if the value is integral, so that an integer setting accepts 1e3."""
    number = Decimal(text)
    return int(number) if number == int(number) else float(number)


class _LimitedLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Reject a duplicate key, whose earlier value PyYAML would silently discard."""
        keys = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in keys:
                raise yaml.YAMLError(
                    f"'{key.value}' is a duplicate key; remove one\n{key.start_mark}"
                )
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        """Limit the depth while scanning, whose time is quadratic in it."""
        _check_limits(self.flow_level, value_count=0)
        super().fetch_flow_collection_start(token_class)

    def construct_document(self, node: yaml.Node) -> Any:
        """Check the limits with aliases expanded, since they can make a short text infinite."""
        stack, value_count = [(node, 0)], 0
        while stack:
            current, depth = stack.pop()
            value_count += 1
            _check_limits(depth, value_count)
            if isinstance(current, yaml.SequenceNode):
                stack += [(item, depth + 1) for item in current.value]
            elif isinstance(current, yaml.MappingNode):
                for key, item in current.value:
                    dot_count = key.value.count(".") if isinstance(key, yaml.ScalarNode) else 0
                    stack += [(key, depth + 1), (item, depth + 1 + dot_count)]
        return super().construct_document(node)


# PyYAML implements YAML 1.1, in which 1e3 and 1e-4 are strings.
_LimitedLoader.add_implicit_resolver("!scientific", SCIENTIFIC_NOTATION, list("-+.0123456789"))
_LimitedLoader.add_constructor("!scientific", lambda _, node: parse_scientific_notation(node.value))


def _check_limits(depth: int, value_count: int) -> None:
    if depth > MAX_DEPTH or value_count > MAX_VALUES:
        raise ValueError(f"it has more than {MAX_DEPTH} levels or {MAX_VALUES:,} values")


def parse_yaml(text: str | bytes) -> Any:
    """Parse `text`. Raise ValueError for any syntax error or exceeded limit."""
    if len(text) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 10} kB")
    try:
        return yaml.load(text, _LimitedLoader)
    except (
        yaml.YAMLError,
        RecursionError,
        LookupError,
        AttributeError,
        ArithmeticError,
        TypeError,
    ) as error:
        raise ValueError(error) from None
