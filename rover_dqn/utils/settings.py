"""Typed settings, whether they come from YAML, flags, ROS parameters or Python."""

import dataclasses
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core.core_schema import ValidationInfo

from rover_dqn.errors import SettingsError
from rover_dqn.utils.yaml_loader import (
    MAX_BYTES,
    SCIENTIFIC_NOTATION,
    parse_scientific_notation,
    parse_yaml,
)

MIN_SUGGESTION_SIMILARITY = 0.7
TRAINING_NODE_NAMES = ("env", "trainer")

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def require_output_file(*suffixes: str) -> AfterValidator:
    """Return a validator that fails before a long command, and not when it writes the file."""

    def check_path(path: Path) -> Path:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise ValueError(f"give a {' or '.join(suffixes)} file")
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise ValueError(f"{path.parent} is not a writable directory")
        return path

    return AfterValidator(check_path)


class Settings(BaseModel):
    """An immutable model that rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    # The dotted names that `--help` lists first, apart from the others. Empty for all of them.
    common_names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def get_default_values(cls) -> dict[str, Any]:
        """Return the default that `--help` shows for each dotted name, or None for no value."""
        return {
            name: None if field.is_required() else field.default
            for name, field in cls.iterate_fields()
        }

    @classmethod
    def parse_values(cls, values: Mapping[str, Any]) -> Self:
        """Validate nested or dotted keys. Raise one SettingsError that lists every error."""
        try:
            return cls.model_validate(merge_settings(values))
        except ValidationError as error:
            messages = map(cls._format_validation_error, error.errors())
            raise SettingsError("\n".join(messages)) from None

    @classmethod
    def parse_field(cls, key: str, value: Any) -> Any:
        """Validate one top-level setting, without the checks that involve other settings."""
        field = cls.model_fields[key]
        fields: dict[str, Any] = {key: (field.annotation, field)}
        model = create_model(cls.__name__, __base__=Settings, **fields)
        return getattr(model.parse_values({key: value}), key)

    @classmethod
    def iterate_fields(cls) -> Iterator[tuple[str, FieldInfo]]:
        """Yield the dotted name and the field of each setting, descending into sections."""
        for name, field in cls.model_fields.items():
            section = field.annotation
            if (
                not get_origin(section)
                and isinstance(section, type)
                and issubclass(section, Settings)
            ):
                yield from ((f"{name}.{key}", leaf) for key, leaf in section.iterate_fields())
            else:
                yield name, field

    @classmethod
    def _format_validation_error(cls, error: Mapping[str, Any]) -> str:
        key = ".".join(map(str, error["loc"]))
        reason = error["msg"].removeprefix("Value error, ").removesuffix(".")
        if error["type"] == "extra_forbidden":
            names = [name for name, _ in cls.iterate_fields()]
            # The most likely mistake is a valid name in the wrong section.
            matches = [name for name in names if name.endswith(f".{error['loc'][-1]}")]
            candidates = [*names, *cls.model_fields]
            suggestion = format_suggestion(matches[0] if matches else key, candidates)
            return f"Unknown setting '{key}'.{suggestion}"
        if error["type"] == "missing":
            return f"The setting '{key}' is missing."
        return f"Invalid value {error['input']!r} for '{key}': {reason}." if key else f"{reason}."

    @field_validator("*", mode="before")
    @classmethod
    def _convert_string(cls, value: Any, info: ValidationInfo) -> Any:
        """Convert a string to the field's type: flags and launch arguments are always strings."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("this setting is not a Boolean")
        if isinstance(value, str) and get_origin(annotation) in (tuple, dict):
            try:
                return parse_yaml(value)
            except ValueError:
                raise ValueError("write a list as [1, 2] and a mapping as {key: 1}") from None
        if isinstance(value, str) and get_origin(annotation) is Literal:
            return normalize_case(value, map(str, get_args(annotation)))
        if isinstance(value, str) and _accepts_int(annotation) and SCIENTIFIC_NOTATION.match(value):
            return parse_scientific_notation(value)
        return value


def _accepts_int(annotation: Any) -> bool:
    return annotation is int or any(map(_accepts_int, get_args(annotation)))


def create_settings_class(options: type) -> type[Settings]:
    """Convert the fields of the dataclass `options` that have metadata: description and limits."""
    fields: dict[str, Any] = {
        field.name: (field.type, Field(field.default, **field.metadata))
        for field in dataclasses.fields(options)
        if field.metadata
    }
    return create_model(options.__name__, __base__=Settings, **fields)


def format_suggestion(name: str, names: Iterable[str]) -> str:
    """Return " Did you mean 'x'?", or an empty string if no element of `names` is similar."""
    by_lowercase = {candidate.lower(): candidate for candidate in names}
    matches = get_close_matches(name.lower(), by_lowercase, cutoff=MIN_SUGGESTION_SIMILARITY)
    return f" Did you mean '{by_lowercase[matches[0]]}'?" if matches else ""


def normalize_case(name: str, names: Iterable[str]) -> str:
    """Return the one element of `names` that equals `name` but for case; otherwise `name`."""
    matches = {candidate for candidate in names if candidate.lower() == name.lower()}
    return matches.pop() if len(matches) == 1 else name


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nest dotted keys and merge `layers` recursively. Later layers take precedence."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted_key, value in layer.items():
            key, _, rest = str(dotted_key).partition(".")
            value = {rest: value} if rest else value
            if isinstance(value, Mapping):
                existing = merged.get(key)
                value = merge_settings(existing if isinstance(existing, Mapping) else {}, value)
            merged[key] = value
    return merged


def flatten_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return one dotted key for each value: the inverse of `merge_settings`."""
    return dict(_iterate_dotted_items(values))


def _iterate_dotted_items(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{rest}", leaf) for rest, leaf in _iterate_dotted_items(value))
        else:
            yield str(key), value


def merge_without_conflicts(items: Iterable[tuple[str, Any]], source: object) -> dict[str, Any]:
    """Nest the dotted keys of `items`. Raise SettingsError if a key has two different values."""
    values: dict[str, Any] = {}
    for key, value in items:
        if key in values and values[key] != value:
            raise SettingsError(
                f"'{key}' is both {values[key]!r} and {value!r} in {source}. Remove one of them."
            )
        values[key] = value
    merged = merge_settings(values)
    if overwritten_keys := flatten_settings(values).keys() - flatten_settings(merged).keys():
        raise SettingsError(
            f"'{min(overwritten_keys)}' conflicts with a section or a value of the same name in "
            f"{source}. Remove one of them."
        )
    return merged


def read_settings(
    path: str | Path, node_names: Collection[str] = TRAINING_NODE_NAMES
) -> dict[str, Any]:
    """Read plain YAML, or the `ros__parameters` sections that match one of `node_names`."""
    try:
        with Path(path).expanduser().open("rb") as file:
            values = parse_yaml(file.read(MAX_BYTES + 1)) or {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the settings in {path}: {error}") from None
    if not isinstance(values, dict):
        raise SettingsError(f"{path} must contain 'key: value' lines, such as 'minutes: 3'.")
    items, other_sections = [], set()
    for dotted_key, value in _iterate_dotted_items(values):
        section, _, key = dotted_key.rpartition(".ros__parameters.")
        # A section's name may include namespaces, as a path or as nested mappings.
        node_pattern = section.replace(".", "/").rpartition("/")[2]
        if not section or any(fnmatchcase(name, node_pattern) for name in node_names):
            items.append((key.removeprefix("ros__parameters."), value))
        else:
            other_sections.add(section)
    if not items and other_sections:
        raise SettingsError(
            f"{path} has parameters only for {', '.join(sorted(other_sections))}. "
            f"Name the section {' or '.join(['/**', *node_names])}."
        )
    if not items:
        raise SettingsError(f"{path} contains no settings. Add 'key: value' lines, or omit it.")
    return merge_without_conflicts(items, path)
