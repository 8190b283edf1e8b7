"""How well a hoax can be told from a genuine item: by the protocol's rule, and by the best one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from leakgauge import limits
from leakgauge.caller import option
from leakgauge.engine.channel_error import with_channel_error
from leakgauge.engine.direct import Direct
from leakgauge.engine.draws import Sampler
from leakgauge.engine.exact import Outcomes, converged
from leakgauge.engine.method import average, either
from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.nodes import DEPTH, Resolution, Windows, too_many
from leakgauge.engine.reduce import Question, Terms
from leakgauge.engine.sampling import Batch, Rounds, batches
from leakgauge.engine.score import Scores
from leakgauge.engine.settings import Settings
from leakgauge.engine.tally import EXACT, MONTE_CARLO, Estimate, pair_differences
from leakgauge.errors import InputError
from leakgauge.model.frame import Frame
from leakgauge.model.namespace import Namespace
from leakgauge.model.steps import steps_of
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Array, finite_or_zero, is_text, quiet

ROC_RATES = np.unique(np.concatenate([np.geomspace(1e-4, 1, 81), np.linspace(0, 1, 51)]))
_MOST_DRAWS = 4_000_000
_MOST_JUMPS = 2**14
_SCANNED = (
    "Where 'accept' flips was found by trying a million readings. A window narrower than a "
    "thousandth of the noise could be missed."
)

Breaks = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Rejection(Question):
    """Whether the `accept` rule rejects the item."""

    rule: Expression
    space: Namespace

    def rejects(self, means: dict[str, Array], count: int) -> Array:
        frame = Frame(self.space, means, count)
        passed = frame.spread(frame.value(self.rule))
        if passed.ndim > 1 or is_text(passed):
            raise InputError(self.rule.where, "must give one true or false. Use sum() on a vector.")
        return passed == 0

    def ask(self, scores: Scores, drawn: bool = False) -> Terms:
        (anything,) = scores.model.secrets
        kinds = scores.model.kinds
        means = {n: x if kinds[n].length else x[:, 0] for n, x in scores.means().items()}
        log_mass = np.zeros(scores.count) if drawn else scores.given(anything, TRUTH)[0]
        possible = np.flatnonzero(log_mass > -np.inf)
        rejected = np.zeros((1, scores.count))
        if len(possible):
            rejected[0, possible] = self.rejects(
                {n: x[possible] for n, x in means.items()}, len(possible)
            )
        return Terms(log_mass, rejected)

    def jumps(self, model: Model, n: int, depth: float) -> tuple[Breaks | None, tuple[str, ...]]:
        """Where the verdict flips, for quadrature, or None if that is unknown; and any warning."""
        kinds = model.kinds
        smooth = [name for name in kinds if kinds[name].continuous and name in self.rule.names]
        if not smooth:
            return {}, ()
        name, factor = smooth[0], model.factors[0]
        channel, leaf = factor.channels[TRUTH], factor.channels[TRUTH].leaves[0]
        if len(kinds) > 1 or kinds[name].length or not (n == 1 or factor.sufficient):
            return None, ()
        assert isinstance(leaf, Direct)
        windows = leaf.windows(name, channel.reached(factor.covered[TRUTH], depth), n, depth)
        assert isinstance(windows, Windows)
        ends = np.array([[windows.low.min()], [windows.high.max()]]) / n
        ends[1] = np.nextafter(ends[1], np.inf)
        steps = steps_of(Frame(self.space, {}), name, [self.rule], ends[0], ends[1], _MOST_JUMPS)
        if steps is not None:
            return {name: steps[1]}, ()
        if np.ptp(ends) * n > 2e3 * windows.scale.min():
            return None, ()
        return {name: self._scanned(name, np.linspace(ends.min(), ends.max(), 2**20))}, (_SCANNED,)

    def _scanned(self, name: str, points: Array) -> Array:
        verdicts = self.rejects({name: points}, len(points))
        flips = np.flatnonzero(verdicts[1:] != verdicts[:-1])
        low, high = points[flips], points[flips + 1]
        for _ in range(40 * bool(len(flips))):
            middle = (low + high) / 2
            unchanged = self.rejects({name: middle}, len(middle)) == verdicts[flips]
            low = np.where(unchanged, middle, low)
            high = np.where(unchanged, high, middle)
        return low


def rejection_rate(
    model: Model, n: int, question: Rejection, settings: Settings, depth: float = DEPTH
) -> Estimate:
    jumps, warnings = question.jumps(model, n, depth)
    if jumps is None and settings.method == EXACT:
        raise InputError(
            question.rule.where,
            f"has no exact sum over these continuous readings. Use {option('method', 'auto')}.",
        )
    if jumps is None:
        settings = replace(settings, method=MONTE_CARLO)
    resolution = Resolution(literal=True, depth=depth, breaks=jumps or {})
    estimate = average(model, n, 1, question, settings, resolution)
    if estimate.method == EXACT:
        return estimate.warn(*warnings)
    # If every draw had the same verdict, the other one is rare, not impossible.
    return replace(
        estimate, covariance=np.maximum(estimate.covariance, min(settings.tolerance, 1 / 2048) ** 2)
    )


class Roc:
    """The Neyman-Pearson test: reject the outcomes in order of their likelihood ratio."""

    def __init__(self, log_ratios: Array, genuine: Array, hoax: Array) -> None:
        order = np.argsort(-log_ratios)
        self.log_ratios = log_ratios[order]
        self.alarms, self.detections = (np.append(0, np.cumsum(x[order])) for x in (genuine, hoax))

    @quiet
    def at(self, rates: Array) -> tuple[Array, Array]:
        """The power at each false-alarm rate, and the curve's slope there."""
        last = len(self.log_ratios) - 1
        index = np.minimum(np.searchsorted(self.alarms, rates, side="right") - 1, last)
        index = np.where(rates > 0, index, min(np.isposinf(self.log_ratios).sum(), last))
        share = (rates - self.alarms[index]) / np.diff(self.alarms)[index]
        power = (
            self.detections[index]
            + np.clip(np.nan_to_num(share), 0, 1) * np.diff(self.detections)[index]
        )
        return np.clip(power, rates, 1), np.exp(np.minimum(self.log_ratios[index], 700))


def _both(scores: Scores) -> Array:
    (anything,) = scores.model.secrets
    return np.hstack(
        [
            [piece.given(anything, world)[0] for world in (TRUTH, BELIEF)]
            for piece in scores.pieces()
        ]
    )


@quiet
def _masses(outcomes: Outcomes, block: slice) -> Array:
    scores, log_weights = outcomes.scored(block)
    logs = _both(scores) + log_weights
    return logs[:, logs.max(axis=0) > -np.inf]


@quiet
def _ratios(sampler: Sampler, batch: Batch) -> Array:
    drawn = (sampler.scored(batch.round_number, batch.draws, block) for block in batch.blocks)
    return np.hstack(
        [[np.diff(_both(scores), axis=0)[0], weights * tilts] for scores, weights, tilts in drawn]
    )


class BestTest(Question):
    """The best test's power at some false-alarm rates."""

    def __init__(self, n: int, rates: Array) -> None:
        self.n, self.rates = n, rates
        self.rocs: dict[tuple[int, ...], Roc] = {}

    def stakes(self, model: Model, mean: Array) -> Array:
        return 1 - mean

    def power(self, model: Model, settings: Settings) -> tuple[Estimate, Roc]:
        def compute(model: Model, n: int, _: int, settings: Settings) -> Estimate:
            return either(
                model,
                settings,
                lambda: self._summed(model, n, settings),
                lambda: self._drawn(model, n, settings),
            )

        estimate = with_channel_error(model, self.n, 1, compute, settings, self)
        return estimate, self.rocs[settings.seed]

    def _summed(self, model: Model, n: int, settings: Settings) -> Estimate:
        spread = settings.workers.summing(model.functions)

        def compute(outcomes: Outcomes) -> Array:
            if outcomes.size > limits.CHANNEL_CELLS // 2:
                raise too_many(np.log10(outcomes.size), "outcomes to sort")
            genuine, hoax = np.hstack(list(spread(_masses, outcomes, outcomes.blocks(), "summing")))
            self.rocs[settings.seed] = roc = Roc(hoax - genuine, np.exp(genuine), np.exp(hoax))
            return roc.at(self.rates)[0]

        return converged(model, n, 1, compute, settings.most_terms, Resolution(literal=True))

    @quiet
    def _drawn(self, model: Model, n: int, settings: Settings) -> Estimate:
        """Both worlds are drawn from, and each draw counts for both, by its likelihood ratio."""
        samplers = [
            Sampler.of(model, world, n, 1, (*settings.seed, 5, world), None)
            for world in (TRUTH, BELIEF)
        ]
        rounds, found = Rounds(samplers[TRUTH], _MOST_DRAWS), [np.empty((2, 0))] * 2
        for number, draws in rounds:
            for world, sampler in enumerate(samplers):
                parts = settings.workers.map(
                    _ratios, sampler, batches(sampler, number, draws), "sampling", sampler.held
                )
                found[world] = np.hstack([found[world], *parts])
            ratios, weights = np.stack(found, axis=1)
            weights = weights / weights.sum(axis=1, keepdims=True)
            genuine, hoax = expit(-ratios), expit(ratios)
            self.rocs[settings.seed] = roc = Roc(
                ratios.ravel(), (weights * genuine).ravel(), (weights * hoax).ravel()
            )
            power, slopes = roc.at(self.rates)
            variance = np.zeros(len(power))
            # The power is the least, over t, of t * rate + sum of max(hoax - t * genuine, 0).
            for index, (rate, slope) in enumerate(zip(self.rates, slopes, strict=True)):
                gain = np.maximum(hoax - slope * genuine, 0) if rate else 1.0 * (genuine == 0)
                centred = weights * (gain - (weights * gain).sum(axis=1, keepdims=True))
                variance[index] = np.square(pair_differences(centred, samplers[TRUTH].twins)).sum()
            variance += (0.5 / rounds.done) ** 2  # even if all draws agree, the next may not
            rounds.reached(np.sqrt(variance.max()), settings.tolerance)
        return Estimate(power, np.diag(finite_or_zero(variance)), MONTE_CARLO, rounds.shortfall())
