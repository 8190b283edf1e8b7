"""The measures of one model at one number of measurements and items, ready to report."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leakgauge.engine.channel_error import roughly_simulated
from leakgauge.engine.method import average
from leakgauge.engine.model import BLUR_WORTH_SAYING, Model, Secret
from leakgauge.engine.nodes import DEPTH
from leakgauge.engine.reduce import TERMS, Learning
from leakgauge.engine.settings import Settings
from leakgauge.engine.tails import MOST_STEPS, contradiction_scores, tail_scores
from leakgauge.engine.tally import EXACT, Estimate, Tally
from leakgauge.errors import TooLargeError
from leakgauge.numerics import Array, divergence, finite_or_zero
from leakgauge.results.result import defined
from leakgauge.results.rows import AssessRow

_TOTAL, _NATURAL, _CORRECTIVE, _MISMATCH, _REMAINING = range(5)
_WITNESS_TERMS = 2e7
REFUTED = (
    "The data can refute the true value: the inspector's model says that it could not have given "
    "them. So mismatch is inf and total is -inf. Check 'assumed', the scopes and the priors."
)
IMPOSSIBLE = (
    "The data can be impossible under the inspector's model, which then has no posterior. So "
    "corrective and mismatch are inf and total is undefined. Check 'assumed', "
    "the scopes and the priors."
)


def measure(model: Model, n: int, items: int, settings: Settings) -> Estimate:
    """The `TERMS` of each secret in turn, in nats."""
    linked = items if model.has_classes else 1
    question = Learning(copies=items // linked)
    estimate = average(model, n, linked, question, settings)
    terms = estimate.mean.reshape(-1, len(TERMS)).copy()
    terms[:, [_CORRECTIVE, _MISMATCH]] += items * sum(factor.scatter(n) for factor in model.factors)
    if estimate.method != EXACT:
        terms += _infinities(model, n, linked, question, settings)
    floors = np.repeat(
        [_floor(s, t, estimate.method) for s, t in zip(model.secrets, terms, strict=True)],
        len(TERMS),
    )
    signless = [_NATURAL, _REMAINING] + [_CORRECTIVE, _MISMATCH] * (estimate.method == EXACT)
    terms[:, signless] = np.maximum(terms[:, signless], 0)
    noisy = estimate.stderr > floors
    covariance = estimate.covariance * (
        noisy if estimate.covariance.ndim == 1 else np.outer(noisy, noisy)
    )
    mean = np.where(np.abs(terms.ravel()) < floors, 0.0, terms.ravel())
    return _with_caveats(model, n, replace(estimate, mean=mean, covariance=covariance))


def _floor(secret: Secret, terms: Array, method: str) -> float:
    """The rounding noise: a result below it is 0."""
    size = 20 + secret.prior_surprise + abs(finite_or_zero(terms[_CORRECTIVE]))
    return float(size * (2e-15 if method == EXACT else 1e-12))


def _infinities(model: Model, n: int, items: int, question: Learning, settings: Settings) -> Array:
    """Draws may miss a rare, impossible outcome. If a few readings can give it, so can many."""
    if model.allows_truth or (
        model.shares_likelihood and items == 1 and all(s.always_possible for s in model.secrets)
    ):
        return 0.0
    if (key := ("infinities", min(n, MOST_STEPS), min(items, MOST_STEPS))) not in model.cache:
        model.cache[key] = sum(_witnessed(model, n, items, question, settings))
    return np.reshape(model.cache[key], (-1, len(TERMS)))


def _witnessed(
    model: Model, n: int, items: int, question: Learning, settings: Settings
) -> Iterator[Array]:
    fitted = roughly_simulated(model, settings)
    for scores in (tail_scores(fitted, DEPTH), contradiction_scores(fitted, n, items)):
        yield Tally.of(question.ask(scores), np.zeros(1)).infinite
    small = {(min(n, 2), 1): 0.1, (1, min(items, 2)): 0.1, (1, 1): 1.0}
    for counts, share in () if model.simulated else small.items():
        summing = replace(settings, method=EXACT, exact_terms=share * _WITNESS_TERMS)
        with suppress(TooLargeError):
            mean = average(model, *counts, question, summing).mean
            yield mean - finite_or_zero(mean)


def _with_caveats(model: Model, n: int, estimate: Estimate) -> Estimate:
    depth = min((factor.channels[-1].depth for factor in model.factors), default=np.inf)
    if depth < np.inf and not np.isfinite(estimate.mean).all():
        estimate = estimate.warn(
            f"Hidden outputs were followed to probabilities of exp(-{depth:.0f}). Data that the "
            "inspector finds rarer than that count as impossible."
        )
    if (blur := model.blur(n)) > BLUR_WORTH_SAYING:
        estimate = estimate.widened(min(blur, 1.0))
    return estimate


def infinity_warnings(total: float) -> tuple[str, ...]:
    return (IMPOSSIBLE,) if np.isnan(total) else (REFUTED,) if total == -np.inf else ()


def fields_of(
    terms: Array, errors: Array, initial: float, nats: float
) -> tuple[dict[str, float | None], dict[str, float]]:
    """One secret's fields and their standard errors, in the unit."""
    values = dict(zip(TERMS, terms, strict=True))
    stderr = dict(zip(TERMS, errors, strict=True))
    values |= {"initial_inaccuracy": initial, "final_inaccuracy": initial - values["total"]}
    stderr |= {"initial_inaccuracy": 0.0, "final_inaccuracy": stderr["total"]}
    scaled = {name: defined(value / nats) for name, value in values.items()}
    return scaled, {name: float(error / nats) for name, error in stderr.items()}


def rows_of(
    model: Model, estimate: Estimate, protocol: str, n: int, items: int, nats: float
) -> list[AssessRow]:
    rows = []
    shape = (len(model.secrets), len(TERMS))
    for secret, terms, errors in zip(
        model.secrets, estimate.mean.reshape(shape), estimate.stderr.reshape(shape), strict=True
    ):
        values, stderr = fields_of(terms, errors, divergence(*secret.logs), nats)
        warnings = (
            *model.warnings_at(n, items),
            *estimate.warnings,
            *infinity_warnings(terms[_TOTAL]),
        )
        rows.append(
            AssessRow(
                protocol=protocol,
                secret=secret.name,
                measurements=n,
                items=items,
                method=estimate.method,
                stderr=stderr,
                warnings=warnings,
                **values,
            )
        )
    return rows
