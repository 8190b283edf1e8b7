"""A result's JSON file, read and checked."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from inspect import get_annotations
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar

from pydantic import TypeAdapter, ValidationError

from leakgauge import limits
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.disk import decode, read_bytes
from leakgauge.results import rows as row_module
from leakgauge.results.json_forms import listed_as, record_of, stored_as
from leakgauge.results.rows import Row

RESULT_FORMAT = 1
_RowT = TypeVar("_RowT", bound=Row)
_SAVE = "Save a result with to_json(path), or with --json."
_HEAD: dict[str, Any] = {"unit": Literal["bits", "nats"], "seed": int, "title": str, "caption": str}
_WITHOUT_METHOD: dict[str, Any] = {"method": None, "stderr": {}}
"""Rows that compute nothing leave both out."""


class DamageError(ValueError):
    """Says what is wrong, and where in the file."""


def damaged(path: Path, fault: object) -> InputError:
    return InputError(path, f"is damaged ({fault}). Restore it, or compute and save it again.")


def read_result(path: Path) -> dict[str, Any]:
    """The file's object, unless it is plainly something else."""
    stored = _parsed(decode(read_bytes(path, limits.DATA_BYTES), path), path)
    if "results" not in stored and {"branches", "by_reading"} <= stored.keys():
        raise InputError(path, "is a light, and not a result. Open it with Light.load.")
    if type(stored.get("format")) is int and stored["format"] > RESULT_FORMAT:
        found = f"has format {shown(stored['format'])}, and this version reads {RESULT_FORMAT}"
        raise InputError(path, f"{found}. Upgrade leakgauge.")
    if stored.keys().isdisjoint(("format", "results")):
        raise InputError(path, f"is JSON, but no result of leakgauge. {_SAVE}")
    return stored


def _parsed(text: str, path: Path) -> dict[str, Any]:
    def refuse(word: str) -> NoReturn:
        raise DamageError(f'strict JSON has no {word}: a result has null, "inf" or "-inf"')

    start = text[:10_000].lstrip()
    if not start:
        raise InputError(path, f"is empty. {_SAVE}")
    if not start.startswith("{"):
        if path.suffix.lower() == ".toml":
            raise InputError(path, "is a study, and not a result. Open it with leakgauge.load.")
        is_csv = "warnings" in start.partition("\n")[0] and not start.startswith("[")
        found = "is a table, which holds only part of a result" if is_csv else "is no saved result"
        raise InputError(path, f"{found}: it starts with {shown(start, 30)}. {_SAVE}")
    try:
        stored: dict[str, Any] = json.loads(text, parse_constant=refuse)
    except json.JSONDecodeError as error:
        is_cut = not text.rstrip().endswith("}") or error.pos >= len(text.rstrip())
        fault = "it is cut short" if is_cut and error.msg != "Extra data" else error.msg.lower()
        raise damaged(path, f"{fault} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise damaged(path, "it nests lists or objects too deeply") from None
    except DamageError as error:
        raise damaged(path, error) from None
    except ValueError:
        raise damaged(path, "it holds a number with thousands of digits") from None
    return stored


def head_of(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that every result has. Older files lack the title and the caption."""
    stored = {"title": "", "caption": "", **stored}
    for name in (name for name in ("format", "results", *_HEAD) if name not in stored):
        raise DamageError(f"'{name}' is missing")
    _checked(Literal[1], stored["format"], "format")
    head = {name: _checked(stored_as(hint), stored[name], name) for name, hint in _HEAD.items()}
    rows = rows_of(stored["results"], Row)
    omitted = _names(type(rows[0])) - stored["results"][0].keys() if rows else ()
    return head | {"rows": tuple(rows), "omitted": frozenset(omitted)}


def arrays_of(stored: Mapping[str, Any], kind: type, names: Sequence[str]) -> dict[str, Any]:
    """Those fields of a kind of result that the file holds for the plot."""
    plot, hints = stored.get("plot", {}), get_annotations(kind)
    if not isinstance(plot, dict):
        raise DamageError("'plot' is no object")
    found = (name for name in names if name in plot)
    return {name: _checked(stored_as(hints[name]), plot[name], f"plot.{name}") for name in found}


def rows_of(records: Any, base: type[_RowT]) -> list[_RowT]:
    """Of the kind whose fields are nearest to the first record's, which all others must have."""
    if not isinstance(records, list) or not all(isinstance(first, dict) for first in records[:1]):
        raise DamageError("'results' is no list of rows")
    if not records:
        return []
    given = records[0].keys()
    kind = min(_kinds(base), key=lambda own: _distance(own, {*given}))
    if unknown := [name for name in given if name not in _names(kind)]:
        upgrade = "upgrade leakgauge if a newer one wrote it"
        raise DamageError(f"row 1 has {listed(unknown, 4)}, which is not known: {upgrade}")
    absent = {name: x for name, x in _defaults(kind).items() if name not in given}
    if given.isdisjoint(_WITHOUT_METHOD) and "protocol" not in given:
        absent |= _WITHOUT_METHOD
    rows: list[_RowT] = _checked(listed_as(record_of(kind, absent), list), records, "")
    for number, row in enumerate(rows, 1):
        for name in (name for name, error in row.stderr.items() if error and error < -1e-9):
            raise DamageError(f"row {number}, stderr of {shown(name, 30)} cannot be negative")
    return rows


def _kinds(base: type[_RowT]) -> Iterator[type[_RowT]]:
    """By the module's own list: slots make each class twice, and both count as subclasses."""
    for name, kind in vars(row_module).items():
        is_row = isinstance(kind, type) and issubclass(kind, base) and kind is not Row
        if is_row and not name.startswith("_"):
            yield kind


def _names(kind: type[Row]) -> set[str]:
    return {field.name for field in fields(kind)}


def _defaults(kind: type[Row]) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind) if field.default is not MISSING}


def _distance(kind: type[Row], given: set[str]) -> tuple[int, int]:
    """The fields that are wrongly there or wrongly lacking; then those that may be lacking."""
    differing = _names(kind) ^ given
    return len(differing - _defaults(kind).keys()), len(differing)


def _checked(form: Any, given: Any, name: str) -> Any:
    """With no name, `given` is the rows."""
    try:
        return TypeAdapter(form).validate_python(given)
    except ValidationError as error:
        fault = error.errors(include_url=False)[0]
    place = [name] if name else []
    for step in fault["loc"]:  # among the steps are the names of a union's members
        is_place = isinstance(step, int) and isinstance(given, list) and step < len(given)
        if is_place or (isinstance(given, dict) and step in given):
            given = given[step]
            place.append(shown(step, 30).strip("'") if place else f"row {int(step) + 1}")
    where = ", ".join(filter(None, [*place[:1], ".".join(place[1:4])]))
    if fault["type"] == "missing":
        raise DamageError(f"{where}: {shown(fault['loc'][-1])} is missing")
    if fault["type"] == "extra_forbidden":
        raise DamageError(f"{where}: the first row has no such field")
    kinds: dict[type, str] = {dict: "such an object", list: "such a list"}
    found = kinds.get(type(given)) or json.dumps(given)[:40]
    raise DamageError(f"{where} cannot be {found}")
