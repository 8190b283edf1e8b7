"""Score a block of outcomes: from evidence to log p(o | s) and log q(o | s)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Evidence
from leakgauge.inference.grid.mixture import Logs, Mixture
from leakgauge.inference.grid.skipping import Skipping
from leakgauge.inference.grid.statistics import statistics_of
from leakgauge.inference.posterior import Atoms
from leakgauge.inference.scored import Readings, Scored
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import BLOCK, Floats, Ints, slices

Source = Callable[[Role], Floats]
"""One item's log-likelihood [kernels, outcomes] under a likelihood."""


@dataclass(eq=False)
class Scores(Scored):
    """Log-likelihoods of a block, computed for a world when first asked for.

    `others` holds, for each world, the other items' log-likelihood [classes, outcomes].
    `kept` lists the kernels that `source` has rows for, where some were skipped.
    """

    compiled: Compiled
    count: int
    source: Source
    others: Mapping[Role, Floats]
    kept: Ints | None = None
    evidence: Sequence[Evidence] = ()
    relative: bool = False
    _mixtures: dict[int, tuple[Ints, tuple[Mixture, ...]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.secrets = self.compiled.secrets
        self._by_kernel: dict[Role, Logs] = {}
        self._by_variant: dict[Role, Logs] = {}

    @staticmethod
    def of(
        compiled: Compiled, evidence: Sequence[Evidence], count: int, relative: bool = False
    ) -> "Scores":
        """For one item: the sum over its independent factors."""

        def source(likelihood: Role) -> Floats:
            if len(evidence) == 1:  # its inputs are the kernels
                return evidence[0].score(likelihood, relative)
            total = np.zeros((compiled.populations[likelihood].kernels, count))
            for part, inputs in zip(evidence, compiled.inputs[likelihood], strict=True):
                total += part.score(likelihood, relative)[inputs]
            return total

        return Scores(compiled, count, source, {}, None, evidence, relative)

    def among(self, others: Mapping[Role, Floats]) -> "Scores":
        return replace(self, others=others)

    def after(self, skipping: Skipping | None, near: Ints | None = None) -> "Scores":
        """`near` names, for each outcome, a kernel that explains it well."""
        if skipping is None:
            return self
        screened = skipping.screened(self.evidence, near) if self.relative else None
        kept, logs = screened or skipping.thinned(self.source(TRUTH))
        return replace(self, source=lambda _: logs, kept=kept)

    def _logs(self, role: Role) -> Logs:
        """[kernels, outcomes] for one item; [variants, outcomes] where there are others."""
        population = self.compiled.populations[role]
        if (likelihood := population.likelihood) not in self._by_kernel:
            self._by_kernel[likelihood] = Logs(self.source(likelihood))
        if not self.others:
            return self._by_kernel[likelihood]
        if role not in self._by_variant:
            logs = self._by_kernel[likelihood].values[population.kernel_of_variant]
            logs += self.others[role][population.class_of_variant]
            self._by_variant[role] = Logs(logs)
        return self._by_variant[role]

    def _weights(self, place: int) -> tuple[Ints, tuple[Mixture, ...]]:
        """A secret's values that matter, and each world's mixture from them to the `_logs`."""
        if place not in self._mixtures:
            secret = self.compiled.secrets[place]
            true, believed = secret.over_variants if self.others else secret.over_kernels
            if self.kept is None:
                self._mixtures[place] = np.arange(secret.size), (true, believed)
            else:
                values = believed.rows_using(self.kept)
                second = believed.restricted(values, self.kept)
                first = second if true is believed else true.restricted(values, self.kept)
                self._mixtures[place] = values, (first, second)
        return self._mixtures[place]

    def _atoms(self, place: int, role: Role, log_likelihood: Floats) -> Atoms:
        values, prior = self._weights(place)[0], self.secrets[place].logs[role]
        return Atoms(values, prior if self.kept is None else prior[values], log_likelihood)

    def atoms(self, place: int, role: Role) -> Atoms:
        return self._atoms(place, role, self._weights(place)[1][role].apply(self._logs(role)))

    def both(self, place: int) -> tuple[Atoms, Atoms]:
        true, believed = self._weights(place)[1]
        if true is not believed:
            return super().both(place)
        first = self.atoms(place, TRUTH)
        return first, self._atoms(place, BELIEF, first.log_likelihood)

    def means(self) -> Readings:
        return {name: x for part in self.evidence for name, x in part.means().items()}

    def statistics(self) -> Readings:
        return {name: x for part in self.evidence for name, x in statistics_of(part).items()}

    def log_widths(self) -> Floats | float:
        return sum((part.log_widths() for part in self.evidence), 0.0)

    def pieces(self) -> Iterator["Scores"]:
        items = 2 if self.others else 1
        breadth = self.compiled.breadth(items) if self.kept is None else len(self.kept)
        if breadth * self.count <= 8 * BLOCK:
            yield self
            return
        likelihoods = {population.likelihood for population in self.compiled.populations}
        whole = {likelihood: self.source(likelihood) for likelihood in likelihoods}
        for part in slices(self.count, max(4, 2 * BLOCK // breadth)):
            logs = {role: np.ascontiguousarray(x[:, part]) for role, x in whole.items()}
            others = {role: x[:, part] for role, x in self.others.items()}
            count = part.stop - part.start
            yield replace(self, count=count, source=logs.__getitem__, others=others)
