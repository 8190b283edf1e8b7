"""A secret's truth, prior and posterior, ready to plot."""

import numpy as np

from leakgauge.analysis.request import Request
from leakgauge.inference import Secret
from leakgauge.numerics import Floats, Ints
from leakgauge.results.arrays import AnyDistributions, Distributions, PatternDistributions


def distributions_of(
    request: Request, secret: Secret, posterior: Floats | None = None, actual: Ints | None = None
) -> AnyDistributions:
    if (pattern := secret.pattern) is None:
        truth, prior = np.exp(secret.logs)
        value = None if actual is None else secret.values[int(actual)]
        return Distributions(secret.values, truth, prior, posterior, value)
    truth, prior = np.exp(pattern.logs)
    entries = None if actual is None else pattern.at(pattern.of_actual(actual))
    names = [name for part in request.parts(secret.name) for name in part.names]
    shape = request.shape(request.protocols[0], names, len(truth))
    return PatternDistributions(pattern.values, truth, prior, posterior, entries, shape)
