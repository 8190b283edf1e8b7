"""What the protocols leak, in sentences, whatever they detect."""

import math
from collections.abc import Sequence

from leakgauge.analysis.request import Request
from leakgauge.page.candidates import by_leak
from leakgauge.page.findings import Findings
from leakgauge.page.guessed import guessed
from leakgauge.page.leaks import Leak
from leakgauge.page.words import joined, leak_number
from leakgauge.results.digits import rounded
from leakgauge.results.plots.charts import counted
from leakgauge.results.rows import AssessRow


def ranking_by_leak(findings: Findings) -> list[str]:
    """Each protocol is judged at its largest counts."""
    request = findings.request
    ranked = [
        sorted((findings.campaign(name, secret) for name in request.protocols), key=_rank)
        for secret in request.secrets
    ]
    found, chosen = [_verdict(rows, request.unit) for rows in ranked], ranked[0][0]
    found += caveats(findings)
    if len({(row.measurements, row.items) for row in ranked[0]}) > 1:
        found.append(
            "The protocols do not all measure equally often. Each is judged at its largest count."
        )
    last = {(row.protocol, row.measurements) for row in ranked[0]}
    rivals = by_leak(findings.candidates, lambda c: (c.protocol, c.measurements) in last)
    is_sure = all(c.leak.value is not None and not c.leak.is_misled for c in rivals)
    if findings.by_utility and len(rivals) > 1 and is_sure:
        tied = [f"“{c.protocol}”" for c in rivals if c.leak.ties(rivals[0].leak)]
        found.append(
            f"By the owner's utility, which weighs the secrets together, {joined(tied)} "
            f"{'is' if len(tied) == 1 else 'tie as'} the most private, at "
            f"{leak_number(findings, rivals[0])}."
        )
        chosen = findings.campaign(rivals[0].protocol, chosen.secret)
    return [*found, *guessed(findings, chosen), meaning(chosen, request)]


def caveats(findings: Findings) -> list[str]:
    """For each protocol and secret, at the largest counts at which the inspector is misled."""
    rows = sorted(findings.assessed.rows, key=lambda row: (row.items, row.measurements))
    misled = {(row.protocol, row.secret): row for row in rows if _is_below_natural(row)}
    return [_caveat(row, findings.request.unit) for row in misled.values()]


def _rank(row: AssessRow) -> tuple[float, bool]:
    return Leak.of(row).rank, _is_below_natural(row)


def _is_below_natural(row: AssessRow) -> bool:
    return Leak.of(row).is_misled


def _amount(row: AssessRow, unit: str, rivals: Sequence[AssessRow] = ()) -> str:
    value, error, _ = Leak.of(row)
    number = rounded(value, error, (Leak.of(other).rank for other in rivals))
    return f"{number} {unit} after {counted(row.measurements, row.items)}"


def _verdict(rows: list[AssessRow], unit: str) -> str:
    """`rows` are in order of leak. Misleading the inspector does not make a protocol the winner."""
    least, amount = rows[0], _amount(rows[0], unit, rows)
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
    text = f"“{least.protocol}” leaks least about {least.secret}: {_amount(least, unit, rows)}."
    tied = [row for row in rows if Leak.of(row).ties(Leak.of(least))]
    if others := [f"“{row.protocol}”" for row in tied[1:] if not _is_below_natural(row)]:
        text += f" Within the error, so does {' and '.join(others)}."
    if most not in tied:
        text += f" “{most.protocol}” leaks most: {_amount(most, unit, rows)}."
    return text


def _caveat(row: AssessRow, unit: str) -> str:
    total = f"only {rounded(row.total, row.stderr['total'], [row.natural or 0])} {unit}"
    return (
        f"Under “{row.protocol}” the inspector's model is wrong, and the total for {row.secret} is "
        f"{'undefined' if row.total is None else total}. Its leak is counted as "
        f"{_amount(row, unit)}, its natural learning: the least that an "
        "inspector with a mended model would learn."
    )


def meaning(row: AssessRow, request: Request) -> str:
    unit, leak = request.unit, Leak.of(row).rank
    one = "One bit doubles" if unit == "bits" else "One nat multiplies by 2.72"
    text = (
        f"{one} the probability that the inspector gives to the true value of {row.secret}, "
        "on a geometric average."
    )
    where = f"Under “{row.protocol}”"
    if _is_below_natural(row):
        where += ", for an inspector whose model and prior are both true"
    if leak == 0:
        return f"{text} {where}, that probability does not rise at all."
    power = leak * request.nats / math.log(10)
    factor = (
        f"10 to the power {power:,.0f}"
        if power > 6
        else f"{10**power:,.{0 if power > 2 else 2 if power > 0.01 else 5}f}"
    )
    text += f" {where}, it grows by a factor of {factor}."
    if _is_below_natural(row):  # `remaining` is the misled inspector's, not this one's
        return text
    if row.total is not None and row.remaining is not None and math.isfinite(row.total):
        text += f" Knowing the value exactly would be {rounded(row.total + row.remaining)} {unit}."
    return text
