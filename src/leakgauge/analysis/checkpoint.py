"""The finished work of `sweep` or `design` on disk: JSON, with a fingerprint of what made it."""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from leakgauge import limits
from leakgauge.analysis import revision1
from leakgauge.analysis.contents import OpaqueError
from leakgauge.analysis.fingerprint import fingerprint
from leakgauge.caller import in_terminal
from leakgauge.errors import InputError
from leakgauge.files.disk import check_writable, read_bytes, write_whole
from leakgauge.model.study import Study
from leakgauge.results.result import RESULT_FORMAT
from leakgauge.results.rows import SweepRow
from leakgauge.results.saved import DamageError, rows_of

_T = TypeVar("_T")
_REVISION = 2
"""Of the fingerprint and of the engine's results. Files of revision 1 do not state theirs."""


class Checkpoint:
    """The file is replaced whole, and seldom enough that writing takes a twentieth of the time."""

    def __init__(
        self, output: str | os.PathLike[str] | None, kind: str, study: Study, options: list[Any]
    ) -> None:
        self.path = path = None if output is None else Path(output)
        self.kind, self.study, self.identity, self.due = kind, study, [study, *options], 0.0
        self.fingerprint: str | None = None
        self.warnings: tuple[str, ...] = ()
        if path is not None:
            if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
                table = "--csv" if in_terminal() else "the result's to_csv()"
                raise InputError(path, f"would hold JSON. End it in .json; {table} gives a table.")
            check_writable(path)
            try:
                self.fingerprint = fingerprint(self.identity)
            except OpaqueError as error:
                self.warnings = (
                    f"This {kind} cannot be resumed: the study holds {error}, so a change to it "
                    "would go unseen. Give its functions plain numbers and arrays to work from.",
                )

    def sweep_rows(self) -> list[SweepRow]:
        def rows(stored: Mapping[str, Any]) -> Iterable[SweepRow]:
            found = rows_of(stored["results"], SweepRow)
            is_current = stored.get("revision", 1) == _REVISION
            return found if is_current else revision1.reviewed(found, self.study)

        return self.kept(rows)

    def kept(self, read: Callable[[Mapping[str, Any]], Iterable[_T]]) -> list[_T]:
        if self.path is None or not self.path.is_file():
            return []
        data = read_bytes(self.path, limits.DATA_BYTES)
        try:
            stored = json.loads(data)
            if not (fault := self._fault(stored, stored.get("revision", 1))):
                return list(read(stored))
        except DamageError as error:
            fault = f"is damaged ({error})."
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            fault = f"exists, and is not the file of a {self.kind}."
        raise InputError(self.path, f"{fault} Name another file, or remove this one.")

    def _fault(self, stored: Mapping[str, Any], revision: int) -> str:
        found, wanted = stored["fingerprint"], self.fingerprint
        if stored["format"] > RESULT_FORMAT or revision > _REVISION:
            return "was made by a newer leakgauge."
        if wanted is None:
            return f"is left as it is. {self.warnings[0]}"
        if revision == 1:
            try:
                wanted = fingerprint(self.identity, revision1.described)
            except OpaqueError as error:
                return (
                    f"was made by an earlier leakgauge, which did not record all of {error}, "
                    "so its rows may be those of another study."
                )
        also = " A value that a function reads counts as part of it." * bool(self.study.functions)
        return f"was made from another study or with other options.{also}" * bool(found != wanted)

    def save_if_due(self, text: Callable[[], str]) -> None:
        if (start := time.monotonic()) >= self.due:
            self.save(text)
            self.due = time.monotonic() + 20 * (time.monotonic() - start)

    def save(self, text: Callable[[], str]) -> None:
        """`text` gives a JSON object."""
        if self.path is not None:
            head = json.dumps({"fingerprint": self.fingerprint, "revision": _REVISION})
            write_whole(self.path, f"{head[:-1]}, {text()[1:]}\n".encode())
