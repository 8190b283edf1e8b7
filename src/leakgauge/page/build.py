"""`report`: lay the findings out as one page."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from jinja2 import Environment, PackageLoader, StrictUndefined

from leakgauge.analysis.request import Counts, Options, StudyLike, opened
from leakgauge.caller import checked_number
from leakgauge.errors import InputError
from leakgauge.files.disk import check_writable, write_whole
from leakgauge.model.outline import outline
from leakgauge.page import overview
from leakgauge.page.candidates import Requirements
from leakgauge.page.chosen import with_only
from leakgauge.page.findings import Findings, find
from leakgauge.page.gallery import gallery
from leakgauge.page.recommendation import recommendation
from leakgauge.results.plots.charts import Chart
from leakgauge.results.plots.charts.averages import policy_charts, term_charts, value_charts
from leakgauge.results.plots.charts.beliefs import belief_chart
from leakgauge.results.plots.charts.decisions import bounds_charts, comparison_charts, range_charts
from leakgauge.results.plots.charts.inspections import spread_charts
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
    detection: float = 0.95,
    limit: float | None = None,
    within: float | None = None,
    **options: Unpack[Options],
) -> str:
    """One HTML page that opens offline; it is returned, and written to `output` if that is given.

    It recommends the protocol that leaks least, of those whose own rule catches every hoax with a
    chance of `detection`, at a `false_alarm` rate or less, and whose leak is within any `limit`.
    It says how often the inspector's guess is `within` some distance of a secret that is a number.
    The page holds the owner's true distributions, and is as sensitive as they are.
    """
    doubt = checked_number("doubt", doubt, 0, 1)
    within = None if within is None else checked_number("within", within, 0)
    required = Requirements(
        checked_number("detection", detection, 0, 1),
        checked_number("false_alarm", false_alarm, 0, 1),
        None if limit is None else checked_number("limit", limit, 0),
    )
    if output is not None:
        if Path(output).suffix.lower() not in (".html", ".htm"):
            raise InputError(output, "is not the name of a page. End it in .html.")
        check_writable(Path(output))
    with opened(study, options, measurements=measurements, items=items) as request:
        findings = find(request, doubt, required, within, options)
    asked: dict[str, Any] = {"measurements": measurements, "items": items, "doubt": doubt}
    asked |= {**vars(required), "within": within, "method": "auto", "tolerance": 0.005, **options}
    given = {
        name: value
        for name, value in asked.items()
        if name not in ("jobs", "executor", "seed") and str(value) not in ("None", "[]", "{}")
    }
    page = _render(findings, given)
    if output is not None:
        write_whole(Path(output), page.encode())
    return page


def _rows(results: Iterable[Result[Any]]) -> list[Any]:
    return [row for result in results for row in result.rows]


def _details(findings: Findings, warnings: Sequence[str]) -> dict[str, Any]:
    """The charts and the table of each folded section, or None where there are none."""

    def section(charts: Sequence[Chart], tabled: Sequence[Result[Any]] = ()) -> Any:
        table = TextTable.of(_rows(tabled), tabled[0].omitted, warnings) if tabled else None
        html = table.as_html(notes=False) if table else ""
        return {"gallery": gallery(charts), "table": html} if charts else None

    unit, assessed = findings.request.unit, findings.assessed
    beliefs = [
        belief_chart(f"{name}: the truth and the prior", name, found)
        for name, found in findings.distributions.items()
    ]
    detection = [
        chart
        for result in findings.compared
        for chart in comparison_charts(result.rows, result.curves, result.leak_name)
        + range_charts(result.ranges)
    ]
    cases = {key: x for result in findings.simulated for key, x in result.trajectories.items()}
    return {
        "beliefs": section(beliefs),
        "learning": section(term_charts(assessed.rows, unit), [assessed]),
        "policies": section(policy_charts(_rows(findings.policies), unit), findings.policies),
        "by_value": section(value_charts(_rows(findings.by_value), unit)),
        "bounds": section(bounds_charts(_rows(findings.bounded), unit), findings.bounded),
        "detection": section(detection, findings.compared),
        "simulated": section(spread_charts(cases, unit)),
    }


def _render(findings: Findings, options: Mapping[str, Any]) -> str:
    request, answer = findings.request, recommendation(findings)  # which may add warnings
    own = (warning for row in _rows(findings.results) for warning in row.warnings)
    warnings = list(dict.fromkeys([*own, *findings.left_out]))
    study = with_only(request.study, request.protocols)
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
        study=study,
        outline=outline(study),
        excluded=len(request.study.protocols) - len(study.protocols),
        digest=request.study.text and hashlib.sha256(request.study.text.encode()).hexdigest(),
        unit=request.unit,
        seed=findings.assessed.seed,
        version=__version__,
        options=options,
        cases=findings.cases,
        answer=answer,
        header=overview.header(findings),
        lines=overview.lines(findings),
        leak_name=overview.leak_name(findings),
        figure=gallery([overview.figure(findings)], height=210),
        warnings=warnings,
        trees=[result.trees for result in findings.policies],
        **_details(findings, warnings),
    )
