"""The terms of Eq. 27 for one backend and schedule, ready to report."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leakgauge import inference, limits
from leakgauge.inference import (
    EXACT,
    UNBOUNDED,
    UNTRUSTED,
    Backend,
    ContinuousSecret,
    Effort,
    Estimate,
    Joined,
    Query,
    Refusal,
    Secret,
    Tally,
)
from leakgauge.measures.learning import NEVER_NEGATIVE, Learning, Term
from leakgauge.model.scenario import BELIEF, Schedule
from leakgauge.numerics import Floats, finite_or_zero
from leakgauge.parallel.streams import Stream
from leakgauge.results.result import defined
from leakgauge.results.rows import AssessRow

REFUTED = (
    "The data can refute the true value: the inspector's model says that it could not have given "
    "them. So mismatch is inf and total is -inf. Check 'assumed', the scopes and the priors."
)
IMPOSSIBLE = (
    "The data can be impossible under the inspector's model, which then has no posterior. So "
    "corrective and mismatch are inf and total is undefined. Check 'assumed', "
    "the scopes and the priors."
)
NO_ENTROPY = (
    "entropy_drop is not known for this secret: its entries share a variable, so their entropies "
    "do not add up, and their joint values are too many to list."
)
NO_MODE = (
    "map and span are null: they need a continuous secret that is one number. Add a secret for "
    "each entry that matters."
)
NO_REMAINING = "remaining is null: to know a continuous secret exactly takes infinitely much."


def terms_of(backend: Backend, schedule: Schedule, effort: Effort) -> Estimate:
    """Each `Term` of each secret in turn, in nats."""
    if len(groups := backend.apart()) == 1:
        follower, own = backend.following(schedule)
        return (_together if follower is backend else terms_of)(follower, own, effort)
    found = [
        (places, terms_of(own, schedule, replace(effort, seed=(*effort.seed, Stream.APART, n))))
        for n, (places, own) in enumerate(groups)
    ]
    return Joined.of(found, len(Term))


def _together(backend: Backend, schedule: Schedule, effort: Effort) -> Estimate:
    linked = backend.linked(schedule)
    learning = Learning(schedule.items // linked.items, backend.shares_likelihood)
    estimate = inference.answer(backend, query := Query(learning, linked, effort))
    terms = estimate.mean.reshape(-1, len(Term)).copy()
    terms += learning.of_scatter(backend.scatter(linked))
    if estimate.method != EXACT and backend.may_refute(linked):
        key = (_infinities, linked.at_most(limits.WITNESS_STEPS))
        found = backend.remembered(
            key, lambda: sum(_infinities(backend, learning, query), np.zeros(terms.size))
        )
        terms += np.reshape(found, terms.shape)
    clipped = NEVER_NEGATIVE if estimate.method == EXACT else [Term.NATURAL, Term.REMAINING]
    floors = [_floor(*pair, estimate.method) for pair in zip(backend.secrets, terms, strict=True)]
    terms[:, clipped] = np.maximum(terms[:, clipped], 0)
    estimate = replace(estimate, mean=terms.ravel()).floored(np.repeat(floors, len(Term)))
    if (depth := backend.depths[BELIEF]) < np.inf and not np.isfinite(estimate.mean).all():
        estimate = estimate.warn(
            f"Hidden outputs were followed to probabilities of exp(-{depth:.0f}). Data that the "
            "inspector finds rarer than that count as impossible."
        )
    return estimate.widened(min(backend.blur(schedule), 1.0))


def _floor(secret: Secret, terms: Floats, method: str) -> float:
    """The rounding noise: a result below it is 0."""
    size = 20 + secret.prior_surprise + abs(finite_or_zero(terms[Term.CORRECTIVE]))
    return float(size * (2e-15 if method == EXACT else 1e-12))


def _infinities(backend: Backend, learning: Learning, query: Query[Estimate]) -> Iterator[Floats]:
    """Draws may miss a rare, impossible outcome. If a few readings can give it, so can many."""
    for scored in inference.fitted(backend, query.effort).witnesses(query.schedule):
        yield Tally.of(learning.of_block(scored, are_drawn=False), np.zeros(1)).infinite
    n, items = query.schedule.at_most(2)
    for few, share in {Schedule(n): 0.1, Schedule(1, items): 0.1, Schedule(1): 1.0}.items():
        summing = query.effort.summing(share * limits.WITNESS_TERMS)
        if not isinstance(
            found := inference.attempt(backend, Query(learning, few, summing)), Refusal
        ):
            yield found.mean - finite_or_zero(found.mean)


def inner_bias(nats: float) -> tuple[str, ...]:
    """The warning for single inspections whose scores have such a bound on their bias."""
    return (UNBOUNDED,) * bool(nats > UNTRUSTED)


def infinity_warnings(total: float) -> tuple[str, ...]:
    return (IMPOSSIBLE,) if np.isnan(total) else (REFUTED,) if total == -np.inf else ()


def fields_of(
    terms: Floats, errors: Floats, initial: float, nats: float
) -> tuple[dict[str, float | None], dict[str, float]]:
    """One secret's fields and their standard errors, in the unit."""
    values, stderr = ({term.field: x[term] for term in Term} for x in (terms, errors))
    values |= {"initial_inaccuracy": initial, "final_inaccuracy": initial - values["total"]}
    stderr |= {"initial_inaccuracy": 0.0, "final_inaccuracy": stderr["total"]}
    scaled = {name: defined(value / nats) for name, value in values.items()}
    return scaled, {name: float(error / nats) for name, error in stderr.items()}


def warnings_of(
    backend: Backend, schedule: Schedule, estimate: Estimate, total: float
) -> tuple[str, ...]:
    found = (*backend.warnings_at(schedule), *estimate.warnings, *infinity_warnings(total))
    return tuple(dict.fromkeys(found))


def rows_of(
    backend: Backend, estimate: Estimate, protocol: str, schedule: Schedule, nats: float
) -> Iterator[AssessRow]:
    by_secret = (x.reshape(-1, len(Term)) for x in (estimate.mean, estimate.stderr))
    common = backend.warnings_at(schedule)
    for place, (secret, terms, errors) in enumerate(zip(backend.secrets, *by_secret, strict=True)):
        values, stderr = fields_of(terms, errors, secret.initial_inaccuracy, nats)
        stderr["initial_inaccuracy"] = error = secret.initial_error / nats
        stderr["final_inaccuracy"] = math.hypot(stderr["total"], error)
        own, total = estimate.about(place), terms[Term.TOTAL]
        has_drop = math.isnan(total) or values["entropy_drop"] is not None
        if own.method != EXACT:
            stderr["entropy_drop"] = math.hypot(stderr["entropy_drop"], secret.entropy_error / nats)
        notes = [NO_ENTROPY] * (not has_drop)
        if isinstance(secret, ContinuousSecret):
            values["remaining"], stderr["remaining"] = None, 0.0
            notes.append(NO_REMAINING)
        yield AssessRow(
            protocol=protocol,
            secret=secret.name,
            measurements=schedule.measurements,
            items=schedule.items,
            method=own.method,
            stderr=stderr,
            warnings=tuple(
                dict.fromkeys([*common, *own.warnings, *infinity_warnings(total), *notes])
            ),
            **values,
        )
