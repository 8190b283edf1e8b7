"""Tests for a leak that hold at any size of sample, and need far fewer rows than a learner does."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln

from leakgauge.learners.features import Features
from leakgauge.numerics import Ints, Rng, Values


def explained(values: Values, secrets: Ints) -> float:
    """The sum of squares between the secrets' means."""
    sums = np.bincount(secrets, values - values.mean())
    return float((sums**2 / np.maximum(np.bincount(secrets), 1)).sum())


def least_rank_p(columns: Values, secrets: Ints, rng: Rng) -> float:
    """Bell and Doksum's test of each of the columns [columns, rows], with Bonferroni's correction.

    Normal draws are dealt out in the order of a column's values. With no leak they stay independent
    Normals whatever the values, so the F test is exact. Tied rows must be in random order.
    """
    draws, most = np.sort(rng.standard_normal(len(secrets))), 0.0
    for column in columns:
        order = np.argsort(column, kind="stable")
        ties = np.cumsum(np.append(0, np.diff(column[order]) > 0))
        evened = (np.bincount(ties, draws) / np.bincount(ties))[ties]
        # The lesser of the two, so that the luck of a tie is never the evidence.
        most = max(most, min(explained(scores, secrets[order]) for scores in (draws, evened)))
    size, unexplained = secrets.max() + 1, max(0.0, 1 - most / (len(draws) * draws.var()))
    return float(len(columns) * betainc((len(secrets) - size) / 2, (size - 1) / 2, unexplained))


def least_split_p(columns: Values, secrets: Ints) -> float:
    """The same for one value against the rest, which is the stronger test where a value is rare.

    Of all ways to pick its rows, those with so extreme a sum number at most 1 / the likelihood of
    any logistic fit. That is Chernoff's bound.
    """
    n, counts = len(secrets), np.bincount(secrets)
    spreads = np.maximum(columns.std(axis=1), 1e-9)
    sums = np.array([np.bincount(secrets, column - column.mean()) for column in columns])
    shifts = np.abs(sums) / spreads[:, None] / np.sqrt(counts * (n - counts))
    best, value = np.unravel_index(shifts.argmax(), shifts.shape)
    scores = (columns[best].astype(float) - columns[best].mean()) / spreads[best]
    signs = np.where(secrets == value, -1, 1)
    loss = minimize(lambda w: np.logaddexp(0, signs * (w[0] + w[1] * scores)).mean(), [0, 0]).fun
    log_ways = -np.log(n + 1) - betaln(counts[value] + 1, n - counts[value] + 1)
    tails = len(columns) * (2 if len(counts) == 2 else 2 * len(counts))
    return float(tails * np.exp(min(n * loss - log_ways, 0)))


def no_leak_p(x: Features, secrets: Ints, rng: Rng) -> float:
    """Does the secret move a column, its spread, or a principal component of the columns?

    `secrets` may be [groupings, rows]: several ways to sort the rows by their secret.
    """
    directions = np.linalg.eigh((x.standard.T @ x.standard).astype(float))[1][:, -len(x) :]
    # One order of summing for all rows, so that equal rows stay tied.
    components = np.einsum("ij,jk->ki", x.standard, directions.astype(np.float32))
    shares = ((x.ranks.T, 0.4), (np.abs(x.ranks.T - 0.5), 0.1), (components, 0.1))
    groupings, found = np.atleast_2d(secrets), []
    for groups in groupings:
        found += [least_rank_p(columns, groups, rng) / share for columns, share in shares]
        found.append(least_split_p(x.ranks.T, groups) / 0.4)
    return len(groupings) * min(found)
