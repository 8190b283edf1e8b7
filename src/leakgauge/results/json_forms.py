"""Rows and arrays in strict JSON, and back. The type hints say what each value was."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import AfterValidator, Field, JsonValue, Strict, create_model

from leakgauge.numerics import Floats, Ints

_encode = json.JSONEncoder(allow_nan=False).encode
_Finite = Annotated[float, Strict()]
_Whole = Annotated[int, Strict(), Field(ge=-(2**63), le=2**63)]
_Number = Annotated[
    _Finite | Annotated[Literal["inf", "-inf"], AfterValidator(float)],
    Field(union_mode="left_to_right"),
]
_PLAIN: dict[Any, Any] = {
    float: _Number,
    int: _Whole,
    str: Annotated[str, Strict()],
    bool: Annotated[bool, Strict()],
    Floats: Annotated[
        list[_Number | None], Field(fail_fast=True), AfterValidator(lambda x: np.array(x, float))
    ],
    Ints: Annotated[list[_Whole], Field(fail_fast=True), AfterValidator(lambda x: np.array(x))],
    Any: Annotated[JsonValue, AfterValidator(lambda x: _with_tuples(x))],
}


def encoded(value: Any) -> str:
    try:
        return _encode(value)  # most rows need nothing more, and this is far quicker
    except (ValueError, TypeError):
        return _encode(_strict(value))


def encoded_rows(names: Sequence[str], blocks: Iterable[Iterable[list[Any]]]) -> Iterator[str]:
    """Each row of some blocks of columns, as an object. By column, far fewer calls are needed."""
    form = "{" + ", ".join(f"{_encode(name)}: %s" for name in names) + "}"
    for columns in blocks:
        yield from map(form.__mod__, zip(*map(_encoded_each, columns), strict=True))


def _encoded_each(values: Sequence[Any]) -> Iterable[str]:
    if {*map(type, values)} <= {int, float, type(None)}:
        return encoded(values)[1:-1].split(", ")
    distinct = dict(zip(map(id, values), values, strict=True))
    texts = {key: encoded(value) for key, value in distinct.items()}
    return map(texts.__getitem__, map(id, values))


def _strict(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else value
    if isinstance(value, np.ndarray | np.generic):
        return _strict(value.tolist())
    if is_dataclass(value):
        return {field.name: _strict(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        if any(isinstance(key, tuple) for key in value):
            return _strict([*value.items()])
        return {key: _strict(entry) for key, entry in value.items()}
    return [*map(_strict, value)] if isinstance(value, list | tuple) else value


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(entry) for key, entry in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


@cache
def stored_as(hint: Any) -> Any:
    """The type with which pydantic turns the JSON of such a value into that value."""
    if hint in _PLAIN:
        return _PLAIN[hint]
    if isinstance(hint, type) and is_dataclass(hint):
        return record_of(hint, {})
    origin, parts = get_origin(hint), get_args(hint)
    if origin is None or origin is Literal:
        return hint
    inner = tuple(part if part is ... else stored_as(part) for part in parts)
    if origin in (Union, UnionType):
        if str in parts:  # then "inf" is a label
            inner = tuple(_Finite if part is _Number else part for part in inner)
        return Union[inner]  # noqa: UP007
    if origin is tuple and ... not in parts:
        return origin[inner]
    if not issubclass(origin, Mapping):
        return listed_as(inner[0], tuple if origin is tuple else list)
    if get_origin(parts[0]) is tuple:
        return listed_as(get_origin(parts[0])[inner], dict)
    return dict.__class_getitem__(inner)


def listed_as(entry: Any, collect: Any) -> Any:
    return Annotated[list[entry], Field(fail_fast=True), AfterValidator(lambda x: collect(x))]


def record_of(kind: type, absent: Mapping[str, Any]) -> Any:
    """The same for a dataclass, which gets the values in `absent` for those fields."""
    hints = get_type_hints(kind)
    names = (field.name for field in fields(kind) if field.name not in absent)
    keys: dict[str, Any] = {name: (stored_as(hints[name]), ...) for name in names}
    record = create_model(kind.__name__, __config__={"extra": "forbid"}, **keys)
    return Annotated[record, AfterValidator(lambda given: kind(**absent, **vars(given)))]
