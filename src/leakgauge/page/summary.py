"""The answer, in sentences made from the results."""

import math

from leakgauge.page.findings import Findings
from leakgauge.results.plots.averages import counted
from leakgauge.results.rows import AssessRow
from leakgauge.results.table import rounded


def sentences(findings: Findings) -> list[str]:
    request, found = findings.request, []
    quietest = {}
    for secret in request.secrets:
        rows = sorted((findings.campaign(name, secret) for name in request.protocols), key=_leak)
        found.append(_least(rows, request.unit))
        found += [_caveat(row, request.unit) for row in rows if _is_below_natural(row)]
        quietest[secret] = rows[0]
    first = quietest[request.secrets[0]]
    protocol = first.protocol
    by_utility = [findings.campaign(name, first.secret) for name in request.protocols]
    if len(by_utility) > 1 and all(
        row.utility is not None and not _is_misled(findings, row.protocol) for row in by_utility
    ):
        best = min(by_utility, key=lambda row: row.utility or 0.0)
        value = rounded(best.utility, best.stderr["utility"])
        protocol = best.protocol
        found.append(
            "By the owner's utility, which weighs the secrets together, "
            f"“{protocol}” is the most private, at {value}."
        )
    found += _detects(findings, protocol)
    return [*found, _meaning(first, request.unit, request.nats)]


def _leak(row: AssessRow) -> float:
    return max(row.natural or 0.0, -math.inf if row.total is None else row.total)


def _error(row: AssessRow) -> float:
    return row.stderr["total" if _leak(row) == row.total else "natural"]


def _is_below_natural(row: AssessRow) -> bool:
    return row.total is None or row.total < _leak(row) - 1e-10


def _is_misled(findings: Findings, protocol: str) -> bool:
    return any(_is_below_natural(findings.campaign(protocol, s)) for s in findings.request.secrets)


def _amount(row: AssessRow, unit: str) -> str:
    return f"{rounded(_leak(row), _error(row))} {unit} after {counted(row.measurements, row.items)}"


def _least(rows: list[AssessRow], unit: str) -> str:
    least, most = rows[0], rows[-1]
    if len(rows) == 1:
        text = (
            f"About {least.secret}, the protocol “{least.protocol}” leaks {_amount(least, unit)}."
        )
    else:
        text = (
            f"The protocol “{least.protocol}” leaks least about {least.secret}: "
            f"{_amount(least, unit)}."
        )
        tied = [
            r
            for r in rows[1:]
            if _leak(r) - _leak(least) <= 1e-10 + 2 * math.hypot(_error(r), _error(least))
        ]
        if tied:
            text += (
                f" Within the error, so does {' and '.join(f'“{row.protocol}”' for row in tied)}."
            )
        if most not in tied:
            text += f" “{most.protocol}” leaks most: {_amount(most, unit)}."
    return text


def _caveat(row: AssessRow, unit: str) -> str:
    total = f"only {rounded(row.total, row.stderr['total'])} {unit}"
    return (
        f"Under “{row.protocol}” the inspector's model is wrong, and the total for {row.secret} is "
        f"{'undefined' if row.total is None else total}. The leak above is its natural learning, "
        "since the inspector may mend the model."
    )


def _percent(share: float) -> str:
    if 0.9995 <= share < 1 or 0 < share < 0.0005:
        return "over 99.9%" if share > 0.5 else "under 0.1%"
    return f"{100 * share:.1f}%"


def _detects(findings: Findings, protocol: str) -> list[str]:
    if findings.compared is None:
        cause = (
            "Detection could not be computed"
            if findings.request.study.hoaxes
            else "The study describes no hoax"
        )
        return [f"{cause}, so this page does not say whether a protocol can catch a cheat."]
    rows = [row for row in findings.compared.rows if row.protocol == protocol]
    found = []
    for row in (row for row in rows if row.measurements == max(r.measurements for r in rows)):
        text = (
            f"On one item, “{protocol}” can catch the hoax “{row.hoax}” at best "
            f"{_percent(row.best_detection)} "
            f"of the time, if {100 * row.false_alarm:g}% of genuine items may be rejected."
        )
        if row.detection is not None and row.completeness is not None:
            text += (
                f" Its own rule catches {_percent(row.detection)}, "
                f"and passes {_percent(row.completeness)} of genuine items."
            )
        found.append(text)
    return found


def _meaning(row: AssessRow, unit: str, nats: float) -> str:
    one = "One bit doubles" if unit == "bits" else "One nat multiplies by 2.72"
    text = (
        f"{one} the probability that the inspector gives to the true value of {row.secret}, "
        "on a geometric average."
    )
    if _leak(row) == 0:
        return f"{text} Under “{row.protocol}”, that probability does not rise at all."
    power = _leak(row) * nats / math.log(10)
    factor = (
        f"10 to the power {power:,.0f}"
        if power > 6
        else f"{10**power:,.{0 if power > 2 else 2 if power > 0.01 else 5}f}"
    )
    mended = ", for an inspector who knows the true model" * _is_below_natural(row)
    text += f" Under “{row.protocol}”{mended}, it grows by a factor of {factor}."
    if row.total is not None and row.remaining is not None and math.isfinite(row.total):
        text += f" Knowing the value exactly would be {row.total + row.remaining:.2f} {unit}."
    return text
