"""A sweep's finished rows on disk: its JSON result, with a fingerprint of what made it."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from leakgauge import limits
from leakgauge.caller import in_terminal
from leakgauge.errors import InputError
from leakgauge.files.disk import check_writable, read_bytes, write_whole
from leakgauge.model.study import Loaded, Study
from leakgauge.model.table import Table
from leakgauge.model.values import Grid, Rows
from leakgauge.results.result import RESULT_FORMAT, Result
from leakgauge.results.rows import SweepRow

_TEXT_FIELDS = ("protocol", "secret", "error")


def fingerprint(identity: object) -> str:
    """A hash of what a study means, not of its comments or paths. Stored files depend on it."""
    return hashlib.sha256(json.dumps(identity, default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    match value:
        case np.ndarray():
            return value.tolist()
        case Table():
            return [
                hashlib.sha256(value.values.astype("<f8").tobytes()).hexdigest(),
                value.values.shape,
                value.rows,
                value.columns,
            ]
        case Loaded():
            return value.value
        case Grid():
            return [str(value.low), str(value.step), value.count, value.cells]
        case Rows():
            return value.name
    if isinstance(value, BaseModel):  # keys at their default are left out: new ones change nothing
        defaults = {name: field.default for name, field in type(value).model_fields.items()}
        skipped = ("text", "title", "format") if isinstance(value, Study) else ()
        return {
            k: v
            for k, v in value
            if k not in skipped and not (type(v) is type(defaults[k]) and v == defaults[k])
        }
    if code := getattr(value, "__code__", None):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [code.co_code.hex(), code.co_names, code.co_consts, value.__defaults__, cells]
    if hasattr(value, "dist"):
        return [value.dist.name, value.args, value.kwds]
    return value.co_code.hex() if hasattr(value, "co_code") else repr(value)


class Checkpoint:
    """The file is replaced whole, and seldom enough that writing takes a twentieth of the time."""

    def __init__(self, path: Path | None, identity: str) -> None:
        self.path, self.identity, self.due = path, identity, 0.0
        if path is not None:
            if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
                table = "--csv" if in_terminal() else "the result's to_csv()"
                raise InputError(
                    str(path), f"would hold JSON. End it in .json; {table} gives a table."
                )
            check_writable(path)

    def rows(self) -> list[SweepRow]:
        if self.path is None or not self.path.exists():
            return []
        data = read_bytes(self.path, limits.DATA_BYTES)
        advice = "Name another file, or remove this one."
        try:
            stored = json.loads(data)
            if stored["format"] > RESULT_FORMAT:
                fault = "was made by a newer leakgauge"
            elif stored["fingerprint"] != self.identity:
                fault = "was made from another study or with other options"
            else:
                return list(map(_row, stored["results"]))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            fault = "exists, and is not the file of a sweep"
        raise InputError(str(self.path), f"{fault}. {advice}")

    def save_if_due(self, result: Callable[[], Result[SweepRow]]) -> None:
        if (start := time.monotonic()) >= self.due:
            self.save(result)
            self.due = time.monotonic() + 20 * (time.monotonic() - start)

    def save(self, result: Callable[[], Result[SweepRow]]) -> None:
        if self.path is not None:
            text = f'{{"fingerprint": "{self.identity}", {result().to_json()[1:]}\n'
            write_whole(self.path, text.encode())


def _row(record: Mapping[str, Any]) -> SweepRow:
    infinite = {
        k: float(v) for k, v in record.items() if v in ("inf", "-inf") and k not in _TEXT_FIELDS
    }
    return SweepRow(**{**record, **infinite, "warnings": tuple(record["warnings"])})
