"""Measures that range over every prior or every truth, from the whole channel of one secret."""

from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.engine.exact import Outcomes, converged
from leakgauge.engine.factors import Factor
from leakgauge.engine.model import TRUTH, Model
from leakgauge.engine.nodes import DEPTH, Resolution, too_many
from leakgauge.engine.reduce import Question, Terms
from leakgauge.engine.score import Scores
from leakgauge.engine.settings import Settings
from leakgauge.engine.simplex import BestMixture, Capacity, maximise
from leakgauge.engine.tails import tail_scores
from leakgauge.errors import TooLargeError
from leakgauge.numerics import Array, finite_or_zero, logsumexp, quiet


@quiet
def _columns(outcomes: Outcomes, block: slice) -> Array:
    scores, log_weights = outcomes.scored(block)
    logs = np.array(scores.both(outcomes.model.secrets[0])) + log_weights
    return logs[:, :, logs[TRUTH].max(axis=0) > -np.inf]


@dataclass(frozen=True, eq=False)
class Channels:
    """log p(o | s) and log q(o | s) [values, outcomes], with log p(s) and log q(s)."""

    true: Array
    believed: Array
    log_p: Array
    log_q: Array

    @staticmethod
    def of(
        model: Model, n: int, items: int, log_p: Array, log_q: Array, settings: Settings
    ) -> "Channels":
        found: list[Channels] = []

        @quiet
        def compute(outcomes: Outcomes) -> Array:
            if (cells := outcomes.size * model.secrets[0].size) > limits.CHANNEL_CELLS:
                raise too_many(np.log10(cells), "entries in its channel")
            blocks = settings.workers.here(_columns, outcomes, outcomes.blocks(), "summing")
            true, believed = np.concatenate(list(blocks), axis=2)
            found[:] = [Channels(true, believed, log_p, log_q)]
            mixed = [logsumexp(true), logsumexp(believed + log_q[:, None])]
            return np.hstack([(np.exp(true) * finite_or_zero(true - m)).sum(axis=1) for m in mixed])

        converged(model, n, items, compute, settings.most_terms, Resolution())
        return found[0]

    @quiet
    def over_priors(self, doubt: float, candidates: Array) -> tuple[float, float, float, int]:
        """The least total and its gap, the most, and the value of the prior that gives the most."""
        joint = self.true + self.log_p[:, None]
        log_mass = logsumexp(joint)
        seen = log_mass > -np.inf
        joint, mass = joint[:, seen], np.exp(log_mass[seen])
        ratios = self.believed[:, seen] - log_mass[seen]
        if np.isneginf(ratios[joint > -np.inf]).any():
            refuted = np.nan if np.isneginf(ratios.max(axis=0)).any() else -np.inf
            return refuted, 0.0, refuted, -1
        fit = float((np.exp(joint) * finite_or_zero(ratios)).sum())
        kept = np.log1p(-doubt) + logsumexp(ratios + self.log_q[:, None])
        mixed = np.logaddexp(kept, np.log(doubt) + ratios[candidates])
        totals = np.where(
            np.isneginf(mixed).any(axis=1), np.inf, fit - finite_or_zero(mixed) @ mass
        )
        best = int(np.argmax(totals >= totals.max() - 1e-12))
        top, heavy = mixed.max(axis=0), mass > 1e-22
        value, gap = maximise(BestMixture(_linear(mixed[:, heavy] - top[heavy]), mass[heavy]))
        return fit - top @ mass - value, gap, float(totals[best]), int(candidates[best])

    @quiet
    def capacity(self) -> tuple[float, float]:
        rows = self.true[self.true.max(axis=1) > -np.inf]
        channel = _linear(rows[:, rows.max(axis=0) > -50])
        value, gap = maximise(Capacity.of(channel / channel.sum(axis=1, keepdims=True)))
        return max(value, 0.0), gap


def _linear(logs: Array) -> Array:
    return np.exp(logs, where=logs > -150, out=np.zeros(logs.shape))  # denormal products are slow


@dataclass(frozen=True, eq=False)
class BestGuess(Question):
    """The chance of guessing the secret in one try, over that chance under the prior alone."""

    log_prior: Array

    def stakes(self, model: Model, mean: Array) -> Array:
        rows = model.secrets[0].logs[TRUTH] > -np.inf
        return np.maximum(np.exp(-self.log_prior[rows].max()) - mean, 0)

    @quiet
    def __call__(self, scores: Scores) -> Terms:
        (secret,) = scores.model.secrets
        logs, rows = scores.given(secret, TRUTH), secret.logs[TRUTH] > -np.inf
        log_mass = logsumexp(logs + secret.logs[TRUTH][:, None])
        best = (logs + self.log_prior[:, None]).max(axis=0) - self.log_prior[rows].max()
        return Terms(log_mass, np.exp(best - log_mass)[None])


def _widest_ratio(job: tuple[Outcomes, float], block: slice) -> float:
    outcomes, depth = job
    return _widest_in(outcomes.scored(block)[0], depth)


@quiet
def _widest_in(scores: Scores, depth: float = np.inf) -> float:
    (secret,) = scores.model.secrets
    logs = scores.given(secret, TRUTH)[secret.logs[TRUTH] > -np.inf]
    top = logs.max(axis=0)
    return float((top - logs.min(axis=0)).max(where=top > -depth, initial=0))


def epsilon(model: Model, n: int, items: int, settings: Settings) -> float:
    """The largest log-likelihood ratio. On unbounded outcomes, it is followed into the tails."""
    (secret,), truth = model.secrets, model.worlds[TRUTH]
    rows = secret.over_kernels[TRUTH].rows
    if np.diff(rows).all() and items == 1:  # the secret fixes the kernel, so the ratios add up
        kernels = secret.over_kernels[TRUTH].columns
        if n > 1 and not any(
            f.sufficient and not f.sufficient[0][0].law.is_random for f in model.factors
        ):
            return n * epsilon(model, 1, 1, settings)
        if len(np.unique(kernels)) == 1:
            return 0.0
        if any(
            _is_unbounded(f, u[kernels])
            for f, u in zip(model.factors, model.units[truth.side], strict=True)
        ):
            return np.inf
    hidden = min([np.inf, *(factor.channels[TRUTH].depth for factor in model.factors)])
    found = []
    for depth in (DEPTH, 4 * DEPTH, 16 * DEPTH):
        outcomes = Outcomes(model, n, items, Resolution(literal=True, depth=depth))
        if outcomes.terms > settings.most_terms or hidden < 4 * depth:
            raise too_many(np.log10(outcomes.terms), "terms, and must reach far into the tails")
        job = (outcomes, depth if hidden < np.inf else np.inf)
        found.append(max(settings.workers.here(_widest_ratio, job, outcomes.blocks())))
        if found[-1] == np.inf or (len(found) > 1 and found[-1] - found[-2] < 1e-9):
            return found[-1] if found[-1] > 1e-11 else 0.0
    far, further = (_widest_in(tail_scores(model, depth)) for depth in (1e8, 1e12))
    if further == np.inf and hidden < np.inf:  # the zeros may come from cutting hidden counts off
        far = 0.0
    elif further >= 20 + 10 * far:  # a bounded ratio has levelled off by then
        return np.inf
    if abs(far - found[-1]) < 1e-5:
        return max(far, found[-1])
    raise TooLargeError("", f"it is {max(far, found[-1]):.5g} or more, in the far tails.")


def _is_unbounded(factor: Factor, units: Array) -> bool:
    """Whether the log ratio is a sloping line over readings that have no end."""
    if not factor.sufficient or not (leaf := factor.sufficient[0][0]).law.family.unbounded:
        return False
    some = np.unique(units)[:: 1 + len(units) // 256]
    return bool(np.ptp(leaf.slopes(some)[0], axis=0).max() > 1e-14)
