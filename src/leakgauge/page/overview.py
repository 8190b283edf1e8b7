"""The one table and the one figure that compare the protocols."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leakgauge.numerics import Floats
from leakgauge.page.candidates import Candidate, Shortlist, Standing
from leakgauge.page.findings import Findings
from leakgauge.page.words import as_typed, leak_number, percent
from leakgauge.results.plots import BLACK, GREY, column, errors, grouped
from leakgauge.results.plots.charts import ZERO, Axis, Chart, Level, Look, Series, counted


class Line(NamedTuple):
    protocol: str
    counts: str
    verdict: str
    is_good: bool
    cells: list[tuple[str, str]]
    """A number, and a remark below it."""


def leak_name(findings: Findings) -> str:
    request = findings.request
    if findings.by_utility:
        return "leak, by the utility"
    about = request.secrets[0] if len(request.secrets) == 1 else "the secret that leaks most"
    return f"leak about {about} ({request.unit})"


def header(findings: Findings) -> list[str]:
    leak = "utility" if findings.by_utility else findings.request.unit
    rates = ["rule passes genuine", "rule catches hardest hoax", "best test catches"]
    return [f"leak ({leak})", *(rates if findings.compared else [])]


def lines(findings: Findings) -> list[Line]:
    """The shortlist first, and then the rest by leak."""
    shortlist = Shortlist.of(findings.candidates)
    ranked = [*shortlist.qualified, *shortlist.borderline, *shortlist.mendable]
    ranked += sorted((c for c in findings.candidates if c not in ranked), key=lambda c: c.leak.rank)
    return [
        Line(
            c.protocol,
            counted(c.measurements, c.assessed.items),
            _verdict(c),
            c in shortlist.qualified,
            [_leak_cell(findings, c), *_rate_cells(c)],
        )
        for c in ranked
    ]


def _verdict(candidate: Candidate) -> str:
    if not candidate.hoaxes:
        words = "over the limit", "borderline", "within the limit"
        return "" if candidate.required.limit is None else words[candidate.hiding]
    if candidate.as_it_stands:
        return "qualifies" if candidate.as_it_stands is Standing.MEETS else "borderline"
    if candidate.with_best_rule:
        doubt = ", and is then borderline" * (candidate.with_best_rule is Standing.BORDERLINE)
        return f"needs a {'better ' * candidate.has_rule}rule{doubt}"
    faults = {"over the limit": not candidate.hiding}
    if candidate.has_rule:
        faults |= {"misses hoaxes": not candidate.catching, "false alarms": not candidate.passing}
    else:
        is_blind = candidate.joint is not None and not candidate.telling
        faults |= {"no rule would do" if is_blind else "no rule": True}
    return "fails: " + ", ".join(fault for fault, applies in faults.items() if applies)


def _leak_cell(findings: Findings, candidate: Candidate) -> tuple[str, str]:
    is_of_one = len(findings.request.secrets) > 1 and not findings.by_utility
    remarks = [candidate.assessed.secret] * is_of_one + ["misleads"] * candidate.leak.is_misled
    return "≥ " * candidate.leak.is_misled + leak_number(findings, candidate), ", ".join(remarks)


def _rate_cells(candidate: Candidate) -> list[tuple[str, str]]:
    if not candidate.hoaxes:
        return []
    row = candidate.hardest
    is_named = candidate.has_rule and len(candidate.hoaxes) > 1
    return [
        (percent(candidate, row, "completeness"), ""),
        (percent(candidate, row, "detection"), row.hoax * is_named),
        (percent(candidate, row, "joint_detection"), ""),
    ]


def figure(findings: Findings) -> Chart:
    required, x = findings.required, Axis(leak_name(findings))
    groups = [*grouped(findings.candidates, "protocol").values()]
    marks: list[Series | Level] = [Level(0, ZERO.look, axis="x")]
    is_numbered = len(findings.candidates) > len(groups)
    if findings.compared:
        title = "Detection against leak: the top left is best"
        y = Axis("detection of the hardest hoax", "chance")
        for index, group in enumerate(groups):
            marks += _detections(group, index, is_numbered)
        marks.append(Series.key(Look(GREY, "", "o", size=8, is_hollow=True), "the best test"))
        if any(candidate.has_rule for candidate in findings.candidates):
            label = "its own rule, if false alarms are few enough"
            marks.append(Series.key(Look(GREY, "", "o", size=5), label))
        label = f"{as_typed(required.detection)} required"
        marks.append(Level(required.detection, Look(BLACK, "--", width=1), label))
    else:
        title, y = "The leak of each protocol", Axis("", names=tuple(g[0].protocol for g in groups))
        for index, group in enumerate(groups):
            leaks, half = _leaks(group)
            tags = [f"{c.measurements}" for c in group if is_numbered]
            look = Look.nth(index, dashes="", size=7)
            marks.append(
                Series(leaks, np.full(len(group), 1.0 * index), look, "", None, half, tags)
            )
    if required.limit is not None:
        marks.append(Level(required.limit, Look(BLACK, "-.", width=1), "leak limit", "x"))
    if not findings.by_utility and len(findings.request.secrets) == 1:  # the floor's own axis
        for candidate, least, *_ in findings.floors:
            index = [group[0].protocol for group in groups].index(candidate.protocol)
            look = Look.nth(index, dashes=":", marker="")
            marks.append(Level(least, look, f"floor for {candidate.protocol}", "x"))
    return Chart(title + ". Numbers count measurements." * is_numbered, x, y, marks)


def _leaks(group: Sequence[Candidate]) -> tuple[Floats, Floats]:
    leaks = [candidate.leak for candidate in group]
    return column(leaks, "value"), 1.96 * column(leaks, "error")


def _detections(group: Sequence[Candidate], index: int, is_numbered: bool) -> list[Series]:
    """A rule with too many false alarms would look better than it is, so it has no mark."""
    (x, half), rows = _leaks(group), [candidate.hardest for candidate in group]
    best, spread = column(rows, "joint_detection"), errors(rows, "joint_detection")
    own = np.where([bool(c.passing) for c in group], column(rows, "detection"), np.nan)
    tags = [f"{c.measurements}" for c in group if is_numbered]
    ring = Look.nth(index, dashes="", size=8, is_hollow=True)
    return [
        Series(x, best, ring, group[0].protocol, (best - spread, best + spread), half, tags),
        Series(x, own, Look.nth(index, dashes="", size=5)),
    ]
