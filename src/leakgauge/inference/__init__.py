"""Sums hidden variables out. Measures and analyses see only the names below.

Scenario -> `backend_for` -> Backend; Query -> `answer` -> Plan -> Scored blocks -> Estimate
"""

from leakgauge.inference.backend import (
    Backend,
    Decision,
    Effort,
    Forecast,
    Inspections,
    Kind,
    Query,
    Ratio,
)
from leakgauge.inference.bootstrap import fitted, fitted_for_inspections, inspection_errors, reruns
from leakgauge.inference.choose import Forecaster, answer, attempt, backend_for, seconds_to_compile
from leakgauge.inference.density import ContinuousSecret
from leakgauge.inference.estimate import (
    EXACT,
    MONTE_CARLO,
    UNBOUNDED,
    UNSEEN,
    UNTRUSTED,
    Estimate,
    Joined,
    Refusal,
    method_of,
)
from leakgauge.inference.independence import strands_of
from leakgauge.inference.mean import Contribution, Mean, Tally
from leakgauge.inference.measure import Answer, Measure, Weights
from leakgauge.inference.pairs import variance_of_sum
from leakgauge.inference.pattern import Pattern
from leakgauge.inference.posterior import Atoms, Posterior
from leakgauge.inference.scored import DensityPosterior, PatternPosterior, Readings, Scored, Secret
from leakgauge.inference.strand import Chances, Strand
