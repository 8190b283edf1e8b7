"""The leak as what the inspector can guess, for those who do not think in bits."""

import math
from collections.abc import Iterator

import numpy as np

from leakgauge.analysis.guess import guess
from leakgauge.page.findings import Findings
from leakgauge.page.leaks import Leak
from leakgauge.results.arrays import ContinuousDistributions, Distributions
from leakgauge.results.guesses import in_words
from leakgauge.results.rows import AssessRow


def guessed(findings: Findings, row: AssessRow) -> Iterator[str]:
    """For one row's protocol, secret and counts."""
    own = {name: getattr(row, name) for name in ("protocol", "secret", "measurements", "items")}
    own["within"] = _distance(findings, row)
    results = findings.attempt(f"The guess at {row.secret}", guess, **{**findings.options, **own})
    findings.guessed += results
    for text in filter(None, (in_words(result[0]) for result in results)):
        text += " With a mended model, they could do better." * Leak.of(row).is_misled
        yield f"Under “{row.protocol}”, suppose that the inspector guesses {row.secret}. {text}"


def _distance(findings: Findings, row: AssessRow) -> float | None:
    """The one that was asked for, or a round one near a tenth of the prior's standard deviation."""
    found = findings.distributions[row.secret]
    if isinstance(found, ContinuousDistributions) and len(found.entries) == 1:
        spread, step = float(found.prior.std()), 0.0
    elif isinstance(found, Distributions) and not isinstance(found.values[0], str):
        values = np.array(found.values, float)
        spread = math.sqrt(found.prior @ (values - found.prior @ values) ** 2)
        step = np.diff(values).min(initial=math.inf)
    else:
        return None
    if findings.within is not None or not spread:
        return findings.within
    power = math.floor(math.log10(spread / 10))
    distance = max(x for digit in (0.5, 1, 2, 5) if (x := float(f"{digit}e{power}")) <= spread / 10)
    if distance < step * (1 - 1e-9):
        return None
    (secret,) = findings.request.for_inspections(row.protocol, [row.secret]).secrets
    return None if secret.is_row_number else distance
