"""Settings from the values that users give, with checks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, fields, is_dataclass, replace
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from tsbids.errors import UsageError
from tsbids.settings.names import find_name, name_key, suggest

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


@dataclass(frozen=True)
class Declaration:
    """One setting, as its dataclass declares it."""

    path: str
    """`section.name`, or the bare name at the top level."""
    kind: type
    many: bool
    optional: bool
    default: Any
    formerly: Any
    description: str
    choices: tuple[str, ...] | None
    minimum: float | None
    maximum: float | None

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


def _declaration(path: str, field: Field[Any], hint: Any) -> Declaration:
    optional = isinstance(hint, UnionType)
    if optional:
        (hint,) = set(get_args(hint)) - {NoneType}
    many = get_origin(hint) is tuple
    return Declaration(
        path, get_args(hint)[0] if many else hint, many, optional, field.default, **field.metadata
    )


def declarations(section: Any, prefix: str = "") -> Iterator[Declaration]:
    """Every setting of a dataclass type and of the sections nested in it."""
    hints = get_type_hints(section)
    for field in fields(section):
        if is_dataclass(hints[field.name]):
            yield from declarations(hints[field.name], f"{prefix}{field.name}.")
        else:
            yield _declaration(prefix + field.name, field, hints[field.name])


def _convert(kind: type, value: Any) -> Any:
    """Raises ValueError for a value of another kind."""
    if kind is bool and name_key(str(value)) in _TRUTH:
        return _TRUTH[name_key(str(value))]
    if type(value) in (int, str) and kind is str and str(value).strip():
        return str(value).strip()
    if type(value) in (int, float, str) and kind in (int, float):
        number = float(value)
        if math.isfinite(number) and kind(number) == number:
            return kind(number)
    raise ValueError(value)


def _check_item(setting: Declaration, value: Any, shown: str) -> Any:
    try:
        item = _convert(setting.kind, value)
    except ValueError:
        raise UsageError(f"{shown} cannot be {value!r}.", f"Give {_EXPECTED[setting.kind]}.") from None
    if setting.choices:
        if (choice := find_name(item, setting.choices)) is None:
            raise UsageError(f"{shown} cannot be {value!r}.", suggest(item, setting.choices))
        return choice
    if setting.minimum is not None and item < setting.minimum:
        raise UsageError(f"{shown} cannot be {value}.", f"Give at least {setting.minimum:g}.")
    if setting.maximum is not None and item > setting.maximum:
        raise UsageError(f"{shown} cannot be {value}.", f"Give at most {setting.maximum:g}.")
    return item


def check_value(setting: Declaration, value: Any, shown: str) -> Any:
    """`value` in the setting's type. Errors call the setting `shown`."""
    if value is None and setting.optional:
        return None
    if not setting.many:
        return _check_item(setting, value, shown)
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_check_item(setting, item, shown) for item in items)


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as values by dotted path."""
    values: dict[str, Any] = {}
    for key, value in tables.items():
        values |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return values


def with_values[Section](section: Section, values: Mapping[str, Any], prefix: str = "") -> Section:
    """A copy of a settings dataclass with checked values, given by dotted path, in place."""
    changes = {}
    for name, current in vars(section).items():
        if is_dataclass(current):
            changes[name] = with_values(current, values, f"{prefix}{name}.")
        elif prefix + name in values:
            changes[name] = values[prefix + name]
    return replace(section, **changes)  # type: ignore[type-var]
