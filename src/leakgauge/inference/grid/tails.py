"""What happens far out in the tails, where no draw goes."""

from collections.abc import Collection

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Ratio
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.evidence import Evidence, Sequences, Unread
from leakgauge.inference.grid.filter import Filter
from leakgauge.inference.grid.mixture import Mixture
from leakgauge.inference.grid.particles import NUMBERS
from leakgauge.inference.grid.scores import Scores
from leakgauge.model.families import Arguments
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.model.stages import LATER_ITEM
from leakgauge.numerics import Floats, Ints, Rng
from leakgauge.parallel.streams import probe


def _affordable(compiled: Compiled, items: int) -> float:
    """The readings that may be scored."""
    terms = compiled.breadth(items) + sum(factor.cost(1).terms for factor in compiled.factors)
    return limits.WITNESS_TERMS / 2 / terms


def _extremes(
    compiled: Compiled,
    rng: Rng,
    kernels: Ints,
    depth: float,
    high: Floats,
    taken: Collection[str] = (),
) -> list[Evidence]:
    """`high` [factors, outcomes, n] is the chance that an entry is at its top, not its bottom."""
    evidence, counts = list[Evidence](), compiled.counts(high.shape[2], (*taken, "verdict"))
    for (factor, count), inputs, own in zip(counts, compiled.inputs[TRUTH], high, strict=True):
        if not (n := min(count, high.shape[2])):
            evidence.append(Unread(factor.sizes, len(kernels)))
            continue
        reach = depth if factor.tails_are_valid else 0.0
        repeated = np.repeat(inputs[kernels], n)
        readings = factor.instruments[TRUTH].extreme(rng, repeated, own[:, :n].ravel(), reach)
        evidence.append(Sequences.of(factor.instruments, n, readings))
    return evidence


def tail_scores(compiled: Compiled, depth: float) -> Scores:
    """One measurement in each of some true kernels, at both ends of what it can give."""
    rng, kernels = probe(), np.unique(compiled.populations[TRUTH].kernel_of_variant)
    count = int(np.clip(_affordable(compiled, 1), 1, 128))
    if depth > limits.HIDDEN_DEPTH:  # so far out, no matrix product keeps the digits
        width = sum(leaf.width for f in compiled.factors for leaf in f.instruments[TRUTH].leaves)
        count = int(np.clip(_affordable(compiled, 1) / max(width, 1), min(count, 4), count))
    kernels = np.tile(np.resize(rng.permutation(kernels), count), 2)
    high = np.broadcast_to(np.repeat([0, 1], count)[:, None], (len(compiled.factors), 2 * count, 1))
    return Scores.of(compiled, _extremes(compiled, rng, kernels, depth, high), 2 * count)


def contradiction_scores(compiled: Compiled, schedule: Schedule) -> Scores:
    """Inspections made of rare states and rare readings, which may be impossible only together."""
    rng, truth, room = probe(), compiled.populations[TRUTH], _affordable(compiled, schedule.items)
    n, items = schedule.at_most(int(np.clip(np.sqrt(room / 256), 2, limits.WITNESS_STEPS)))
    count = int(np.clip(room / (n * items), 4, 2048))
    variants = np.resize(rng.permutation(truth.variants), count)

    def measured(kernels: Ints, taken: Collection[str] = ()) -> list[Evidence]:
        high = rng.choice([0, 0.5, 1], (len(compiled.factors), count, n))
        return _extremes(compiled, rng, kernels, limits.DEPTH, high, taken)

    others = Filter(compiled, count)
    classes, evenly = truth.class_of_variant[variants], np.ones(count, bool)
    for _ in range(items - 1):
        kernels, _ = truth.within_class.draw(rng.random(count), classes, evenly)
        others.add_items(Scores.of(compiled, measured(kernels, LATER_ITEM), count))
    first = Scores.of(compiled, measured(truth.kernel_of_variant[variants]), count)
    return first.among(others.finished)


def _tails_differ(compiled: Compiled) -> bool:
    """Whether one reading has a heavier tail for one of the secret's values than for another.

    A mixture's tail is that of its heaviest part, and more readings never lower the largest ratio.
    """
    if not compiled.populations[TRUTH].frame.columns.keys().isdisjoint(NUMBERS.values()):
        return False  # particles do not reach the heaviest part
    mixture = compiled.secrets[0].over_kernels[TRUTH]
    for factor, inputs in zip(compiled.factors, compiled.inputs[TRUTH], strict=True):
        instrument = factor.instruments[TRUTH]
        for leaf in instrument.leaves if instrument.depth == np.inf else ():
            if not (isinstance(leaf, Direct) and leaf.is_held and leaf.name in factor.kinds):
                continue
            for keys in leaf.law.family.tail_orders(leaf.arguments(slice(None))):
                ranks = _ranks(keys, (leaf.frame.size, leaf.width))
                for stage in reversed(instrument.stages):
                    ranks = _highest(stage, ranks)
                if np.ptp(_highest(mixture, ranks[inputs])[mixture.rows], axis=0).any():
                    return True
    return False


def _ranks(keys: Arguments, shape: tuple[int, int]) -> Ints:
    """In the order of these keys. Those that differ only by rounding are equal."""
    ranks = np.zeros(shape, int)
    for key in keys:
        values, index = np.unique(key, return_inverse=True)
        is_new = np.diff(values) > 1e-12 * np.abs(values[1:])
        ranks = ranks * len(values) + np.append(0, is_new.cumsum())[index.reshape(key.shape)]
    return ranks


def _highest(mixture: Mixture, ranks: Ints) -> Ints:
    found = np.full((mixture.shape[0], ranks.shape[1]), -1)
    np.maximum.at(found, mixture.rows, ranks[mixture.columns])
    return found


def log_ratio(compiled: Compiled, schedule: Schedule) -> Ratio:
    """Where the secret fixes the kernel, the measurements of one item are independent."""
    mixture = compiled.secrets[0].over_kernels[TRUTH]
    if _tails_differ(compiled):
        return Ratio.UNBOUNDED
    if schedule.items > 1 or compiled.simulated or not np.diff(mixture.rows).all():
        return Ratio.UNKNOWN
    sums = [
        (factor.sums.true, inputs[mixture.columns])
        for factor, inputs in zip(compiled.factors, compiled.inputs[TRUTH], strict=True)
        if factor.sums
    ]
    is_alike = all(factor.stage.is_repeated for factor in compiled.factors)
    if schedule.measurements > 1 and is_alike and all(leaf.law.is_random for leaf, _ in sums):
        return Ratio.ADDS_OVER_MEASUREMENTS
    if len(np.unique(mixture.columns)) == 1:
        return Ratio.ZERO
    for leaf, inputs in sums:  # is it a sloping line over readings that have no end?
        some = np.unique(inputs)[:: 1 + len(inputs) // 256]
        if leaf.law.family.unbounded and np.ptp(leaf.slopes(some)[0], axis=0).max() > 1e-14:
            return Ratio.UNBOUNDED
    return Ratio.UNKNOWN
