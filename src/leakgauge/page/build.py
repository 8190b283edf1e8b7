"""`report`: lay the findings out as one page."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from jinja2 import Environment, PackageLoader, StrictUndefined

from leakgauge import limits
from leakgauge.analysis.request import Counts, Options, StudyLike, opened
from leakgauge.caller import checked_number
from leakgauge.errors import InputError
from leakgauge.files.disk import check_writable, write_whole
from leakgauge.model.outline import outline
from leakgauge.page.findings import Findings, find
from leakgauge.page.summary import sentences
from leakgauge.parallel.progress import tracked
from leakgauge.results.plots import Panel
from leakgauge.results.plots.canvas import figure_of, rendered, styled
from leakgauge.results.plots.inspections import draw_distributions
from leakgauge.results.result import Result
from leakgauge.results.table import TextTable, printable
from leakgauge.version import __version__


def report(
    study: StudyLike,
    output: str | os.PathLike[str] | None = None,
    *,
    measurements: Counts = None,
    items: Counts = None,
    doubt: float = 0.1,
    false_alarm: float = 0.01,
    **options: Unpack[Options],
) -> str:
    """One HTML page that opens offline; it is returned, and written to `output` if that is given.

    The page holds the owner's true distributions, and is as sensitive as they are.
    """
    doubt = checked_number("doubt", doubt, 0, 1)
    false_alarm = checked_number("false_alarm", false_alarm, 0, 1)
    if output is not None:
        if Path(output).suffix.lower() not in (".html", ".htm"):
            raise InputError(output, "is not the name of a page. End it in .html.")
        check_writable(Path(output))
    with opened(study, options, measurements=measurements, items=items) as request:
        findings = find(request, doubt, false_alarm, options)
    asked: dict[str, Any] = {"measurements": measurements, "items": items, "doubt": doubt}
    asked |= {"false_alarm": false_alarm, "method": "auto", "tolerance": 0.005, **options}
    given = {
        name: value
        for name, value in asked.items()
        if name not in ("jobs", "executor", "seed") and str(value) not in ("None", "[]", "{}")
    }
    page = _render(findings, given)
    if output is not None:
        write_whole(Path(output), page.encode())
    return page


@styled("default")
def _section(panels: Sequence[Panel], table: str = "") -> dict[str, Any]:
    """For the template. A picture is its description, and its SVG in base 64."""
    drawn = panels[: limits.PANELS]
    pictures = [
        (panel.title, base64.b64encode(rendered(figure_of([panel]), "svg")).decode())
        for panel in tracked(drawn, len(drawn), "drawing")
    ]
    return (
        {"pictures": pictures, "more": len(panels) - len(drawn), "table": table} if panels else {}
    )


def _joined(results: Sequence[Result[Any]]) -> list[Result[Any]]:
    rows = tuple(row for result in results for row in result.rows)
    return [replace(results[0], rows=rows)] if results else []


def _render(findings: Findings, options: Mapping[str, Any]) -> str:
    rows = (row for result in findings.results for row in result.rows)
    warnings = list(dict.fromkeys([*(w for row in rows for w in row.warnings), *findings.left_out]))

    def section(results: Sequence[Result[Any]], tabled: bool = True) -> dict[str, Any]:
        panels = [panel for result in results for panel in result._panels()]
        tables = (TextTable.of(result.rows, result.omitted, warnings) for result in results)
        return _section(panels, "".join(table.as_html(notes=False) for table in tables if tabled))

    assumptions = [
        Panel(f"{name}: the truth and the prior", partial(draw_distributions, name, found))
        for name, found in findings.distributions.items()
    ]
    environment = Environment(
        loader=PackageLoader("leakgauge.page", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["printable"] = lambda text: "\n".join(
        map(printable, str(text).replace("\r\n", "\n").expandtabs(4).split("\n"))
    )
    return environment.get_template("report.html").render(
        study=findings.request.study,
        outline=outline(findings.request.study),
        unit=findings.request.unit,
        seed=findings.assessed.seed,
        version=__version__,
        options=options,
        cases=findings.cases,
        answer=sentences(findings),
        warnings=warnings,
        assumptions=_section(assumptions),
        learning=section([findings.assessed]),
        policies=section(_joined(findings.policies)),
        trees=[result.trees for result in findings.policies],
        by_value=section(findings.by_value, tabled=False),
        bounds=section(_joined(findings.bounded)),
        detection=section(findings.compared),
        simulated=section(findings.simulated, tabled=False),
    )
