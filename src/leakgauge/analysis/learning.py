"""`learning`: the measures of a channel that is given as a plain array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leakgauge.analysis.labels import aligned
from leakgauge.analysis.terms import fields_of, infinity_warnings
from leakgauge.caller import checked_choice
from leakgauge.errors import InputError, listed
from leakgauge.inference import EXACT
from leakgauge.measures.dense import dense_terms
from leakgauge.numerics import NATS_PER, Floats, Values, divergence, quiet
from leakgauge.parallel.workers import Workers
from leakgauge.results.rows import AssessRow

_Numbers = ArrayLike | Mapping[Any, Any] | Sequence[Mapping[Any, Any]]


@quiet
def learning(
    channel: _Numbers,
    truth: _Numbers,
    prior: _Numbers | None = None,
    assumed: _Numbers | None = None,
    unit: str = "bits",
) -> AssessRow:
    """What one observation through `channel` [secrets, outcomes] teaches the inspector.

    `prior` defaults to `truth`, and `assumed`, the inspector's channel, to `channel`.
    Series, DataFrames and dicts are matched by label, and plain arrays follow the channel's order.
    """
    nats = NATS_PER[checked_choice("unit", unit, NATS_PER)]
    (channel, assumed, truth, prior), labels, warnings = aligned(channel, assumed, truth, prior)
    true = _array("channel", channel, None)
    believed = None if assumed is None else _array("assumed", assumed, true.shape)
    p = _distribution("truth", truth, len(true))
    q = p if prior is None else _distribution("prior", prior, len(true))
    if len(ruled_out := np.flatnonzero((q == 0) & (p > 0))):
        raise InputError(
            "prior",
            f"rules out the secrets {listed(labels[i] if labels else i for i in ruled_out)}, "
            "which the truth allows with probability "
            f"{p[ruled_out].sum():.3g}, so the learning is 0/0. Give them some weight.",
        )
    with Workers() as workers:
        terms = dense_terms(true, believed, p, q, workers)
    values, stderr = fields_of(terms, np.zeros(len(terms)), divergence(np.log(p), np.log(q)), nats)
    return AssessRow(
        protocol="channel",
        secret="row",
        measurements=1,
        items=1,
        method=EXACT,
        stderr=stderr,
        warnings=(*warnings, *infinity_warnings(terms[0])),
        **values,
    )


def _array(name: str, given: Any, shape: tuple[int, ...] | None) -> Values:
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(name, "has rows of different lengths. Give a rectangular array.") from None
    fits = values.ndim == 2 and values.size if shape is None else values.shape == shape
    if values.dtype.kind not in "biuf" or not fits:
        raise InputError(
            name,
            f"has the shape {values.shape} and the type {values.dtype}. "
            f"Give numbers in the shape {shape or '(secrets, outcomes)'}.",
        )
    return values


def _distribution(name: str, given: Any, size: int) -> Floats:
    values = _array(name, given, (size,)).astype(float)
    if not (values.min() >= 0 and abs(values.sum() - 1) <= 0.01 + 1e-12):
        raise InputError(
            name,
            f"has the least entry {values.min():g} and the sum {values.sum():g}. "
            "Give probabilities: none negative, and divided by their sum.",
        )
    return np.asarray(values / values.sum())
