"""The studies from which version 1.0.0 wrote format1/sweeps/, on Python 3.11."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.stats import norm
from studies import study_of

GAIN = 2.0
VARY = {"a": [1, 2]}


def counted(truth="uniform()", f=None):
    output, functions = ("poisson(a * f(s))", {"f": f}) if f else ("poisson(a * s)", {})
    return study_of(output, [0, 1, 2], truth, constants={"a": 1}, functions=functions)


def scaled(gains):
    return lambda s, offset=0.5: gains.sum() * np.exp(-s) + abs(offset) + norm.cdf(s)


SOUND = {
    "frozen": counted(stats.binom(np.int64(2), p=0.3)),
    "ufunc": counted(f=np.exp),
    "partial": counted(f=partial(np.power, 2.0)),
    "closure": counted(f=scaled(np.array([1.0, 2.0]))),
}
UNSOUND = {
    "listed": counted(stats.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5]))()),
    "global": counted(f=lambda s: GAIN * s),
    "keyword": counted(f=lambda s, *, gain=2: gain * s),
    "nested": counted(f=lambda s: sum(3 * s for _ in range(2))),
}
CORRECTED = {
    "sampled": (counted(), {"method": "monte-carlo"}),
    "integrated": (study_of("normal(a * s, 1)", constants={"a": 1}), {}),
}
