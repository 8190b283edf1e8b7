"""Score a block of outcomes: from evidence to log p(o | s) and log q(o | s).

Exact sums, Monte Carlo, `simulate` and `observe` all come through `Scores.given`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from leakgauge.engine.direct import Direct
from leakgauge.engine.evidence import Evidence, Sums
from leakgauge.engine.mixture import Logs, Mixture
from leakgauge.engine.model import BELIEF, TRUTH, Model, Secret
from leakgauge.engine.screen import Screen
from leakgauge.numerics import BLOCK, Array, logsumexp_by, quiet, slices
from leakgauge.parallel.workers import Workers

_NEGLIGIBLE = 1e-13
"""The most posterior mass that the kernels skipped for an outcome can hold together."""
_NEGLIGIBLE_IN_A_DRAW = 1e-8


@dataclass(frozen=True, eq=False)
class Skipping:
    """Which kernels can matter to an outcome.

    `least` never exceeds a kernel's log weight in either world. `most` is at least its weight in
    both, and also covers its share of q(o | s) for each s, weighted by the true posterior.
    """

    least: Array
    most: Array
    screen: Screen | None

    @staticmethod
    @quiet
    def of(model: Model, workers: Workers) -> "Skipping | None":
        if "skipping" not in model.cache:
            model.cache["skipping"] = Skipping._build(model, workers)
        found: Skipping | None = model.cache["skipping"]
        return found

    @staticmethod
    def _build(model: Model, workers: Workers) -> "Skipping | None":
        log_p, log_q = (world.log_kernels for world in model.worlds)
        if not model.shares_likelihood or len(log_p) < 64:
            return None
        most = np.maximum(log_p, log_q)
        for secret in model.secrets:
            true, believed = secret.over_kernels
            if true is believed:
                continue
            if ((match := believed.find(true)) < 0).any():
                return None  # the data can refute a true value, and any kernel may be the witness
            excess = np.zeros(secret.size)
            np.maximum.at(excess, true.rows, true.logs - believed.logs[match])
            shares = (secret.logs[TRUTH] + excess)[believed.rows] + believed.logs
            most = np.maximum(most, logsumexp_by(believed.columns, shares, len(most)))
        leaf = _lone_spectrum(model)
        screen = Screen.of(leaf, workers) if leaf and len(most) >= 512 else None
        return Skipping(np.minimum(log_p, log_q), most - np.log(_NEGLIGIBLE / len(most)), screen)

    def before_scoring(self, evidence: Evidence, near: Array) -> Array | None:
        if self.screen is None or not isinstance(evidence, Sums):
            return None
        most = self.most + np.log(_NEGLIGIBLE / _NEGLIGIBLE_IN_A_DRAW)
        return self.screen.contenders(evidence.values, evidence.n, near, self.least, most)

    def after_scoring(self, logs: Array) -> Array:
        shifted = logs + self.least[:, None]
        top = shifted.max(axis=0)
        if np.isneginf(top).any():
            top = np.where(np.isneginf(logs.max(axis=0)), np.inf, top)
        margin = np.subtract(logs, top, out=shifted).max(axis=1)
        return np.flatnonzero(~(margin + self.most < 0))


def _lone_spectrum(model: Model) -> Direct | None:
    sufficient = model.factors[0].sufficient if len(model.factors) == 1 else None
    return sufficient[0][0] if sufficient and sufficient[0][0].is_linear else None


def kernel_logs(
    model: Model, evidence: Sequence[Evidence], count: int, relative: bool, side: int
) -> Array:
    """One item's log-likelihood [kernels, outcomes]: the sum over its independent factors."""
    if len(evidence) == 1:  # its units are the kernels
        return evidence[0].score(side, relative)
    total = np.zeros((model.worlds[side].kernels, count))
    for part, units in zip(evidence, model.units[side], strict=True):
        total += part.score(side, relative)[units]
    return total


def class_logs(model: Model, logs: Logs, world: int) -> Array:
    """An item's log-likelihood [classes, outcomes], with its own variables summed out."""
    return model.worlds[world].within_class.apply(logs)


@dataclass(frozen=True, eq=False)
class Scores:
    """Log-likelihoods of a block, computed for a side when first asked for.

    `others` holds, for each world, the other items' log-likelihood [classes, outcomes].
    `kept` lists the kernels that `source` has rows for, where some were skipped.
    """

    model: Model
    count: int
    source: Callable[[int], Array]
    others: Sequence[Array] | None = None
    kept: Array | None = None
    evidence: Sequence[Evidence] = ()
    _logs: dict[tuple[str, int], Logs] = field(default_factory=dict, init=False)
    _mixtures: dict[Secret, tuple[Array, tuple[Mixture, ...]]] = field(default_factory=dict)

    @staticmethod
    @quiet
    def of(
        model: Model,
        evidence: Sequence[Evidence],
        count: int,
        others: Sequence[Array] | None = None,
        *,
        relative: bool = False,
        skipping: Skipping | None = None,
        near: Array | None = None,
    ) -> "Scores":
        """`near` names, for each outcome, a kernel that explains it well."""
        source: Callable[[int], Array] = partial(kernel_logs, model, evidence, count, relative)
        if skipping is None or others is not None:
            return Scores(model, count, source, others, None, evidence)
        if near is not None and (kept := skipping.before_scoring(evidence[0], near)) is not None:
            (sums,) = evidence
            assert isinstance(sums, Sums)
            logs = sums.leaves[0].score(sums.values, sums.n, relative, kept)
        else:
            logs = source(0)
            kept = skipping.after_scoring(logs)
            kept = kept if len(kept) else np.arange(1)
            logs = logs[kept]
        return Scores(model, count, lambda side: logs, None, kept, evidence)

    @staticmethod
    def from_logs(model: Model, logs: Array, others: Array | None = None) -> "Scores":
        """Scores for one world, from its log-likelihood [kernels, outcomes] and its `others`."""
        return Scores(
            model, logs.shape[1], lambda side: logs, None if others is None else [others] * 2
        )

    def logs(self, world: int) -> Logs:
        """[kernels, outcomes] for one item; [cells, outcomes] where there are others."""
        population = self.model.worlds[world]
        if (key := ("side", population.side)) not in self._logs:
            self._logs[key] = Logs(self.source(population.side))
        if self.others is None:
            return self._logs[key]
        if ("world", world) not in self._logs:
            cells = self._logs[key].values[population.kernel_of_cell]
            cells += self.others[world][population.class_of_cell]
            self._logs["world", world] = Logs(cells)
        return self._logs["world", world]

    def _restricted(self, secret: Secret) -> tuple[Array, tuple[Mixture, ...]]:
        if secret not in self._mixtures:
            mixtures = secret.over_kernels if self.others is None else secret.over_cells
            rows: Array = slice(None)
            if self.kept is not None:
                true, believed = mixtures
                rows = believed.rows_using(self.kept)
                restricted = believed.restricted(rows, self.kept)
                agree = true is believed
                mixtures = restricted if agree else true.restricted(rows, self.kept), restricted
            self._mixtures[secret] = rows, mixtures
        return self._mixtures[secret]

    def rows(self, secret: Secret) -> Array:
        """Which of the secret's values `given` has rows for: an index or a slice."""
        return self._restricted(secret)[0]

    def given(self, secret: Secret, world: int) -> Array:
        """log P(o | s) [values, outcomes] in one world. It may be shared: do not write to it."""
        return self._restricted(secret)[1][world].apply(self.logs(world))

    def both(self, secret: Secret) -> tuple[Array, Array]:
        """log p(o | s) and log q(o | s): one array if they are equal by construction."""
        true, believed = self._restricted(secret)[1]
        log_p = self.given(secret, TRUTH)
        return log_p, log_p if true is believed else self.given(secret, BELIEF)

    def means(self) -> Mapping[str, Array]:
        """Each revealed name's mean over the first item's measurements."""
        return {name: x for part in self.evidence for name, x in part.means().items()}

    def pieces(self) -> Iterator["Scores"]:
        """The block in pieces whose temporaries stay small."""
        items = 1 if self.others is None else 2
        breadth = self.model.breadth(items) if self.kept is None else len(self.kept)
        if breadth * self.count <= 8 * BLOCK:
            yield self
            return
        whole = [self.source(side) for side in range(len(self.model.units))]
        for part in slices(self.count, max(4, 2 * BLOCK // breadth)):
            logs = [np.ascontiguousarray(values[:, part]) for values in whole]
            others = self.others and [values[:, part] for values in self.others]
            count = part.stop - part.start
            yield Scores(self.model, count, logs.__getitem__, others, self.kept, (), self._mixtures)
