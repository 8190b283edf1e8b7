"""Show a result in the form that was asked for."""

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
        if self.plot is not None:
            from leakgauge.results.plots.canvas import check_target

            check_target(self.plot)

    def __call__(self, result: Result[Any]) -> None:
        if self.as_csv:
            sys.stdout.write(result.to_csv())
        else:
            print(result.to_json() if self.as_json else result)
        if self.plot is not None:
            result.plot(self.plot)
