"""Typed conversion between frozen dataclasses and JSON or TOML data."""

import dataclasses
import functools
import types
import typing
from typing import Any, TypeVar

from gpudoctor.model.errors import UsageError, unknown

T = TypeVar("T")
# Metadata for a field that only code can set.
CODE_ONLY = {"code only": True}
_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def to_data(value: Any) -> Any:
    """A record as the dicts and lists of JSON."""
    if dataclasses.is_dataclass(value):
        return {field.name: to_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_data(item) for item in value]
    return value


def from_data(kind: type[T], data: Any, where: str, *, strict: bool = True) -> T:
    """Build `kind` from plain data. Unless `strict`, unknown keys are skipped: a newer release may add some."""
    return typing.cast(T, _convert(kind, data, where, strict))


def key_name(key: str) -> str:
    """The field that a key stands for, however people capitalise and hyphenate it."""
    return key.strip().lower().replace("-", "_")


def _convert(kind: Any, data: Any, where: str, strict: bool) -> Any:
    if kind in _NAMES:
        if type(data) is kind or (kind is float and type(data) is int):
            return data
        raise UsageError(f"{where} must be {_NAMES[kind]}")
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None else _convert(arguments[0], data, where, strict)
    if origin is typing.Literal:
        choice = _convert(str, data, where, strict).strip().lower()
        for argument in arguments:
            if argument.lower() == choice:
                return argument
        raise UsageError(f"{where}: {unknown('value', choice, arguments)}")
    if origin is tuple:
        items = data if isinstance(data, list) else [data]
        return tuple(_convert(arguments[0], item, f"{where}[{i + 1}]", strict) for i, item in enumerate(items))
    if not isinstance(data, dict):
        raise UsageError(f"{where} must be a table of keys and values")
    if origin is dict:
        return {key: _convert(arguments[1], item, f"{where}.{key}", strict) for key, item in data.items()}
    return _record(kind, data, where, strict)


@functools.cache
def _fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind) if not field.metadata}


def _record(kind: Any, data: dict[str, Any], where: str, strict: bool) -> Any:
    fields = _fields(kind)
    found: dict[str, Any] = {}
    for key, item in data.items():
        name = key_name(key)
        if name in found:
            raise UsageError(f"{where}: '{key}' is given twice")
        if name in fields:
            found[name] = _convert(fields[name].type, item, f"{where}.{key}", strict)
        elif strict:
            raise UsageError(f"{where}: {unknown('key', key, (name.replace('_', '-') for name in fields))}")
    for name, field in fields.items():
        if name not in found and field.default is field.default_factory is dataclasses.MISSING:
            raise UsageError(f"{where} lacks '{name}'")
    return kind(**found)
