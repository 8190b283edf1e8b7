"""Two worlds as arrays: all that scoring, summing and sampling need, and all that workers are sent.

A kernel is a set of states that give the same distribution of outputs. A variant is a kernel within
one class.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leakgauge.inference.backend import Kind
from leakgauge.inference.grid.factors import Factor
from leakgauge.inference.grid.mixture import Mixture
from leakgauge.inference.grid.simulated import Simulated
from leakgauge.inference.scored import Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Ints, distinct, logsumexp_by


@dataclass(frozen=True, eq=False)
class Population:
    """One world's states. `likelihood` is the truth's where the two worlds agree on it."""

    likelihood: Role
    frame: Frame
    logs: Floats
    variant_of_state: Ints
    class_of_variant: Ints
    kernel_of_variant: Ints
    kernels: int
    later_logs: Floats
    """The states' weights for the items after the first."""

    @staticmethod
    def of(
        likelihood: Role, frame: Frame, logs: Floats, classes: Ints, kernels: Ints, count: int
    ) -> "Population":
        classes = np.unique(classes, return_inverse=True)[1]
        first, variants = distinct([classes * count + kernels], frame.size)
        of_variants = classes[first], kernels[first]
        return Population(likelihood, frame, logs, variants, *of_variants, count, logs)

    @property
    def classes(self) -> int:
        return int(self.class_of_variant[-1]) + 1

    @cached_property
    def within_class(self) -> Mixture:
        """How the kernels of the items after the first are drawn, in each class."""
        variants = self.variant_of_state[possible := self.later_logs > -np.inf]
        rows, columns = self.class_of_variant[variants], self.kernel_of_variant[variants]
        return Mixture.of(rows, columns, self.later_logs[possible], (self.classes, self.kernels))

    @property
    def variants(self) -> int:
        return len(self.kernel_of_variant)

    @cached_property
    def log_variants(self) -> Floats:
        return logsumexp_by(self.variant_of_state, self.logs, self.variants)

    @cached_property
    def log_kernels(self) -> Floats:
        return logsumexp_by(self.kernel_of_variant, self.log_variants, self.kernels)


@dataclass(frozen=True, eq=False, kw_only=True)
class GridSecret(Secret):
    """With its value in each state. It has chances once it is `within` the populations."""

    of_state: tuple[Ints, ...]
    populations: tuple[Population, ...] = ()
    logs: tuple[Floats, ...] = ()

    def within(self, populations: tuple[Population, ...]) -> "GridSecret":
        pairs = zip(self.of_state, populations, strict=True)
        logs = tuple(logsumexp_by(values, p.logs, self.size) for values, p in pairs)
        return replace(self, logs=logs, populations=populations)

    @cached_property
    def over_kernels(self) -> tuple[Mixture, ...]:
        """Each world's distribution of the kernel given the secret: one object if they agree."""
        true, believed = (
            Mixture.of(s, p.kernel_of_variant[p.variant_of_state], p.logs, (self.size, p.kernels))
            for s, p in zip(self.of_state, self.populations, strict=True)
        )
        agree = self.populations[BELIEF].likelihood == TRUTH and true.equals(believed)
        return true, true if agree else believed

    @property
    def always_possible(self) -> bool:
        """With one likelihood: whether the inspector allows every true pair of value and kernel."""
        true, believed = self.over_kernels
        return true is believed or bool((believed.find(true) >= 0).all())

    @cached_property
    def over_variants(self) -> tuple[Mixture, ...]:
        return tuple(
            Mixture.of(values, p.variant_of_state, p.logs, (self.size, p.variants))
            for values, p in zip(self.of_state, self.populations, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Compiled:
    factors: tuple[Factor, ...]
    inputs: tuple[tuple[Ints, ...], ...]
    """For each likelihood and each factor, every kernel's input to the instrument."""
    populations: tuple[Population, ...]
    secrets: tuple[GridSecret, ...]
    heavy_tails: tuple[str, ...] = ()
    """The warnings of them, for sampled results."""

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: kind for factor in self.factors for name, kind in factor.kinds.items()}

    @property
    def shares_likelihood(self) -> bool:
        return len(self.inputs) == 1

    @property
    def has_classes(self) -> bool:
        is_shared = any(factor.stage.scope == "class" for factor in self.factors)
        return is_shared or any(population.classes > 1 for population in self.populations)

    @property
    def seems_independent(self) -> bool:
        """That of `Backend`: to the inspector, the first secret fixes the kernel."""
        is_alike = all(f.stage.is_repeated and not f.is_judged for f in self.factors)
        return is_alike and bool(np.diff(self.secrets[0].over_kernels[BELIEF].rows).all())

    def counts(self, n: int, taken: Collection[str] = ()) -> list[tuple[Factor, int]]:
        """Each factor, with its readings in n measurements."""
        return [(factor, factor.stage.count(n, taken)) for factor in self.factors]

    def breadth(self, items: int) -> int:
        """The most states or secret values that one outcome is scored against."""
        states = (p.variants if items > 1 else p.kernels for p in self.populations)
        return max([*states, *(secret.size for secret in self.secrets)])

    @property
    def widest_stage(self) -> int:
        return max((i.breadth for factor in self.factors for i in factor.instruments), default=0)

    @property
    def simulated(self) -> list[Simulated]:
        instruments = (each for factor in self.factors for each in factor.instruments)
        return [leaf for i in instruments for leaf in i.leaves if isinstance(leaf, Simulated)]

    def with_simulated(self, change: Callable[[Simulated], Simulated]) -> "Compiled":
        factors = (
            replace(factor, instruments=tuple(i.with_simulated(change) for i in factor.instruments))
            for factor in self.factors
        )
        return replace(self, factors=tuple(factors))

    def on_nodes(self, n: int) -> "Compiled":
        """With each factor as `Factor.on_nodes` has it for n measurements."""
        factors = tuple(factor.on_nodes(count) for factor, count in self.counts(n))
        return self if factors == self.factors else replace(self, factors=factors)

    def reweighted(self, change: Callable[[Frame], Floats]) -> "Compiled":
        """With these logs added to the states' weights in both worlds."""
        pairs = ((each, change(each.frame)) for each in self.populations)
        changed = tuple(replace(p, logs=p.logs + x, later_logs=p.later_logs + x) for p, x in pairs)
        return replace(
            self, populations=changed, secrets=tuple(s.within(changed) for s in self.secrets)
        )

    def evened(self, secret: GridSecret) -> "Compiled":
        log_p, truth = secret.logs[TRUTH], self.populations[TRUTH]
        logs = truth.logs - log_p[secret.of_state[TRUTH]] - np.log(np.isfinite(log_p).sum())
        populations = (replace(truth, logs=logs), self.populations[BELIEF])
        return replace(self, populations=populations, secrets=(secret.within(populations),))
