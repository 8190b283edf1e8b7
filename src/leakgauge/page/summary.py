"""The answer, in sentences made from the results."""

import math

from leakgauge.measures.leak import leak_of
from leakgauge.page.findings import Findings
from leakgauge.results.plots.averages import counted
from leakgauge.results.rows import AssessRow, CompareRow
from leakgauge.results.digits import rounded


def sentences(findings: Findings) -> list[str]:
    request, found = findings.request, []
    quietest, is_misled = {}, False
    for secret in request.secrets:
        rows = sorted((findings.campaign(name, secret) for name in request.protocols), key=_rank)
        found.append(_verdict(rows, request.unit))
        found += [_caveat(row, request.unit) for row in rows if _is_below_natural(row)]
        quietest[secret] = rows[0]
        is_misled |= any(map(_is_below_natural, rows))
    chosen = quietest[request.secrets[0]]
    rivals = [findings.campaign(name, chosen.secret) for name in request.protocols]
    if len({(row.measurements, row.items) for row in rivals}) > 1:
        found.append(
            "The protocols do not all measure equally often. Each is judged at its largest count."
        )
    if len(rivals) > 1 and not is_misled and all(row.utility is not None for row in rivals):
        chosen = min(rivals, key=lambda row: row.utility or 0.0)
        found.append(
            f"By the owner's utility, which weighs the secrets together, “{chosen.protocol}” is "
            f"the most private, at {rounded(chosen.utility, chosen.stderr['utility'])}."
        )
    found += _detects(findings, chosen.protocol)
    return [*found, _meaning(chosen, request.unit, request.nats)]


def _rank(row: AssessRow) -> tuple[float, bool]:
    return round(_leak(row), 10), _is_below_natural(row)


def _leak(row: AssessRow) -> float:
    return leak_of(row.total, row.natural).value


def _error(row: AssessRow) -> float:
    return row.stderr[leak_of(row.total, row.natural).term.field]


def _is_below_natural(row: AssessRow) -> bool:
    return leak_of(row.total, row.natural, row.stderr["total"]).is_misled


def _amount(row: AssessRow, unit: str) -> str:
    return f"{rounded(_leak(row), _error(row))} {unit} after {counted(row.measurements, row.items)}"


def _verdict(rows: list[AssessRow], unit: str) -> str:
    """`rows` are in order of leak. Misleading the inspector does not make a protocol the winner."""
    least, amount = rows[0], _amount(rows[0], unit)
    if len(rows) == 1:
        return f"About {least.secret}, the protocol “{least.protocol}” leaks {amount}."
    if not _is_below_natural(least):
        return f"The protocol {_ranking(rows, unit)}"
    text = (
        f"The lowest figure for {least.secret} is that of “{least.protocol}”, {amount}, but it "
        "misleads the inspector, who could learn more with a mended model."
    )
    if sound := [row for row in rows if not _is_below_natural(row)]:
        text += f" Of the protocols that do not, {_ranking(sound, unit)}"
    return text


def _ranking(rows: list[AssessRow], unit: str) -> str:
    least, most = rows[0], rows[-1]
    text = f"“{least.protocol}” leaks least about {least.secret}: {_amount(least, unit)}."
    tied = [
        row
        for row in rows
        if _leak(row) - _leak(least) <= 1e-10 + 2 * math.hypot(_error(row), _error(least))
    ]
    if others := [f"“{row.protocol}”" for row in tied[1:] if not _is_below_natural(row)]:
        text += f" Within the error, so does {' and '.join(others)}."
    if most not in tied:
        text += f" “{most.protocol}” leaks most: {_amount(most, unit)}."
    return text


def _caveat(row: AssessRow, unit: str) -> str:
    total = f"only {rounded(row.total, row.stderr['total'])} {unit}"
    return (
        f"Under “{row.protocol}” the inspector's model is wrong, and the total for {row.secret} is "
        f"{'undefined' if row.total is None else total}. Its leak is counted as "
        f"{rounded(_leak(row), _error(row))} {unit}, its natural learning: the least that an "
        "inspector with a mended model would learn."
    )


def _percent(row: CompareRow, name: str) -> str:
    share, error = getattr(row, name), row.stderr[name]
    if error >= 0.0005:
        return f"{100 * share:.1f} ± {100 * error:.1f}%"
    if 0.9995 <= share < 1 or 0 < share < 0.0005:
        return "over 99.9%" if share > 0.5 else "under 0.1%"
    return f"{100 * share:.1f}%"


def _detects(findings: Findings, protocol: str) -> list[str]:
    if not findings.compared:
        cause = (
            "Detection could not be computed"
            if findings.request.study.hoaxes
            else "The study describes no hoax"
        )
        return [f"{cause}, so this page does not say whether a protocol can catch a cheat."]
    rows = [row for row in findings.compared[0].rows if row.protocol == protocol]
    found = []
    for row in (row for row in rows if row.measurements == max(r.measurements for r in rows)):
        text = (
            f"After {counted(row.measurements, 1)} of one item, “{protocol}” can catch the hoax "
            f"“{row.hoax}” at best {_percent(row, 'best_detection')} "
            f"of the time, if {100 * row.false_alarm:g}% of genuine items may be rejected."
        )
        if row.detection is not None and row.completeness is not None:
            text += (
                f" Its own rule catches {_percent(row, 'detection')}, "
                f"and passes {_percent(row, 'completeness')} of genuine items."
            )
        found.append(text)
    return found


def _meaning(row: AssessRow, unit: str, nats: float) -> str:
    one = "One bit doubles" if unit == "bits" else "One nat multiplies by 2.72"
    text = (
        f"{one} the probability that the inspector gives to the true value of {row.secret}, "
        "on a geometric average."
    )
    where = f"Under “{row.protocol}”"
    if _is_below_natural(row):
        where += ", for an inspector whose model and prior are both true"
    if _leak(row) == 0:
        return f"{text} {where}, that probability does not rise at all."
    power = _leak(row) * nats / math.log(10)
    factor = (
        f"10 to the power {power:,.0f}"
        if power > 6
        else f"{10**power:,.{0 if power > 2 else 2 if power > 0.01 else 5}f}"
    )
    text += f" {where}, it grows by a factor of {factor}."
    if _is_below_natural(row):  # `remaining` is the misled inspector's, not this one's
        return text
    if row.total is not None and row.remaining is not None and math.isfinite(row.total):
        text += f" Knowing the value exactly would be {row.total + row.remaining:.2f} {unit}."
    return text
