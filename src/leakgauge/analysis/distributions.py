"""A secret's truth, prior and posterior, ready to plot."""

import numpy as np

from leakgauge.analysis.request import Request
from leakgauge.inference import ContinuousSecret, Secret
from leakgauge.measures.density_conclusion import Belief
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, Values
from leakgauge.results.arrays import (
    AnyDistributions,
    ContinuousDistributions,
    Distributions,
    PatternDistributions,
)

_DRAWS = 1000


def distributions_of(
    request: Request,
    secret: Secret,
    posterior: Floats | Belief | None = None,
    actual: Values | None = None,
) -> AnyDistributions:
    if isinstance(secret, ContinuousSecret):
        return _continuous(secret, posterior if isinstance(posterior, Belief) else None, actual)
    assert not isinstance(posterior, Belief)
    if (pattern := secret.pattern) is None:
        truth, prior = np.exp(secret.logs)
        value = None if actual is None else secret.values[int(actual)]
        return Distributions(secret.values, truth, prior, posterior, value)
    truth, prior = np.exp(pattern.logs)
    entries = None if actual is None else pattern.at(pattern.of_actual(actual))
    names = [name for part in request.parts(secret.name) for name in part.names]
    shape = request.shape(request.protocols[0], names, len(truth))
    return PatternDistributions(pattern.values, truth, prior, posterior, entries, shape)


def _continuous(
    secret: ContinuousSecret, posterior: Belief | None, actual: Floats | None
) -> ContinuousDistributions:
    draws, densities = [secret.drawn(role, _DRAWS) for role in (TRUTH, BELIEF)], {}
    for name, role in (("truth", TRUTH), ("prior", BELIEF)) if secret.is_one_number else ():
        low, high = np.quantile(draws[role], [0.01, 0.99])
        values = np.linspace(low - (high - low) / 6, high + (high - low) / 6, 201)
        if (logs := secret.log_density(role, values[:, None])) is not None:
            densities[name] = values, np.exp(logs)
    densities |= {"posterior": posterior.curve} if posterior and posterior.curve else {}
    believed = posterior.draws if posterior else None
    return ContinuousDistributions(
        secret.entries, draws[TRUTH], draws[BELIEF], believed, actual, densities
    )
