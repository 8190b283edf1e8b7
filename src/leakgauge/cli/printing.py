"""Show a result in the form that was asked for."""

import io
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakgauge.errors import InputError
from leakgauge.results.result import Result


@dataclass(frozen=True)
class Printer:
    """Made before the work starts, so that a wrong flag costs no time."""

    as_json: bool
    as_csv: bool
    plot: Path | None

    def __post_init__(self) -> None:
        if self.as_json and self.as_csv:
            raise InputError("--json", "cannot go with --csv. Choose one.")
        if sys.stdout is None:
            raise InputError("standard output", "is closed. Send it to a terminal or a file.")
        if self.plot is not None:
            from leakgauge.results.plots.canvas import check_target

            check_target(self.plot)

    def __call__(self, result: Result[Any]) -> None:
        if (self.as_csv or self.as_json) and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            if self.as_csv:
                print(result.to_csv().removesuffix("\n"))
            else:
                print(result.to_json() if self.as_json else result)
        finally:  # a reader that stops early, such as head, must not cost the plot
            if self.plot is not None:
                result.plot(self.plot)
