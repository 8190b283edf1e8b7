"""The owner's formula over the secrets' totals (Eq. 39)."""

from collections.abc import Sequence

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference import Estimate, Secret
from leakgauge.model.frame import Frame
from leakgauge.model.procedure import namespace_of
from leakgauge.model.study import Study
from leakgauge.model.syntax import normalised, parse
from leakgauge.numerics import NATS_PER, Ints, finite_or_zero, is_text

UNDEFINED = "The utility is undefined here: its formula has no value at these totals."


def secrets_in_utility(study: Study) -> list[str]:
    names = parse(study.utility, "utility").names if study.utility is not None else frozenset()
    return [secret for secret in study.all_secrets if normalised(secret) in names]


def utility_of(
    study: Study, secrets: Sequence[Secret], estimate: Estimate, places: Ints
) -> tuple[float, float]:
    """The utility and its standard error, with the averages at `places` as the totals.

    The formula always sees the study's own unit, since it need not be linear.
    """
    assert study.utility is not None
    totals, errors = estimate.mean[places], estimate.stderr[places]
    shifted = totals[:, None] + np.hstack([0 * errors[:, None], np.diag(errors), -np.diag(errors)])
    names = [normalised(secret.name) for secret in secrets]
    columns = dict(zip(names, shifted / NATS_PER[study.unit], strict=True))
    frame = Frame(namespace_of(study, names), columns, shifted.shape[1])
    values = frame.spread(frame.raw(parse(study.utility, "utility")))
    if values.ndim > 1 or is_text(values):
        raise InputError("utility", "must give one number. Combine the secrets' totals into one.")
    above, below = values[1:].reshape(2, -1)
    gradient = np.zeros(len(estimate.mean))
    gradient[places] = finite_or_zero((above - below) / (2 * errors))
    return float(values[0]), estimate.stderr_of(gradient) if np.isfinite(values[0]) else 0.0
