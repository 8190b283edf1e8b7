"""Phrases that the page's sentences and its first table share."""

from collections.abc import Iterable

from leakgauge.page.candidates import Candidate
from leakgauge.page.findings import Findings
from leakgauge.results.digits import chance, rounded
from leakgauge.results.plots.charts import counted
from leakgauge.results.rows import CompareRow

_MOST_NAMED = 6


def joined(texts: Iterable[str]) -> str:
    *others, last = texts
    if len(others) >= _MOST_NAMED:
        others, last = others[: _MOST_NAMED - 1], f"{len(others) + 2 - _MOST_NAMED} more"
    return f"{', '.join(others)} and {last}" if others else last


def named(candidate: Candidate) -> str:
    return f"“{candidate.protocol}” with {counted(candidate.measurements)}"


def with_leaks(findings: Findings, candidates: Iterable[Candidate]) -> str:
    about = f" about {findings.request.secrets[0]}" * (len(findings.request.secrets) == 1)
    return joined(
        f"{named(c)} ({leak_amount(findings, c).removesuffix(about)})" for c in candidates
    )


def as_typed(share: float) -> str:
    return f"{100 * share:.12g}%"


def percent(candidate: Candidate, row: CompareRow, field: str) -> str:
    """With the digits that tell it from what is required."""
    required = candidate.required
    bar = 1 - required.false_alarm if field == "completeness" else required.detection
    value, error = getattr(row, field), row.stderr.get(field, 0.0)
    if value is not None and 0 < value < min(1e-4, bar) - 2 * error:
        return "<0.01%"
    if value == 1 and not error and bar < 0.999999:  # a sum may reach 1 by rounding alone
        return ">99.9999%"
    return chance(value, error, bars=[bar], percent=True)


def leak_number(findings: Findings, candidate: Candidate) -> str:
    """With the digits that tell it from the limit, and from the others' leaks."""
    if (leak := candidate.leak).value is None:
        return "undefined"
    limit, rivals = findings.required.limit, (other.leak.rank for other in findings.candidates)
    return rounded(leak.value, leak.error, rivals, [] if limit is None else [limit])


def leak_amount(findings: Findings, candidate: Candidate) -> str:
    """What follows "it leaks"."""
    row, text = candidate.assessed, leak_number(findings, candidate)
    if candidate.leak.value is None:
        return "an amount that the utility leaves undefined"
    text += " by the utility" if findings.by_utility else f" {findings.request.unit}"
    text += f" about {row.secret}" * (not findings.by_utility)
    return (
        "at least " * candidate.leak.is_misled
        + text
        + f" over {row.items:,} items" * (row.items > 1)
    )
