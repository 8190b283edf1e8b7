"""Two worlds as arrays: everything that scoring, summing and sampling need.

A kernel is a set of states that give the same distribution of outputs. A cell is a kernel within
one class. World 0 is the truth; world 1 is the inspector's belief, or a hoax.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from leakgauge.engine.channel import Kind
from leakgauge.engine.coarseness import Coarseness, too_coarse
from leakgauge.engine.factors import Factor
from leakgauge.engine.indirect import Simulated
from leakgauge.engine.mixture import Mixture
from leakgauge.model.frame import Frame
from leakgauge.model.own_functions import OwnFunction
from leakgauge.numerics import (
    Array,
    cell_edges,
    distinct,
    entropy,
    finite_or_zero,
    is_text,
    label_of,
    logsumexp_by,
)

TRUTH, BELIEF = 0, 1
BLUR_WORTH_SAYING = 1e-5
_BLURRED = (
    "A reading's noise is so small beside its mean that floating point blurs it, which can change "
    "these numbers. Subtract a constant from the mean."
)


@dataclass(frozen=True, eq=False)
class Population:
    """One world's states. `side` says which likelihood it uses."""

    side: int
    frame: Frame
    logs: Array
    cell_of_state: Array
    class_of_cell: Array
    kernel_of_cell: Array
    within_class: Mixture
    """How the kernels of the items after the first are drawn, in each class."""

    @staticmethod
    def of(
        side: int, frame: Frame, logs: Array, classes: Array, kernels: Array, count: int
    ) -> "Population":
        classes = np.unique(classes, return_inverse=True)[1]
        first, cells = distinct([classes * count + kernels], frame.size)
        within = Mixture.of(classes, kernels, logs, (int(classes[-1]) + 1, count))
        return Population(side, frame, logs, cells, classes[first], kernels[first], within)

    def with_other_items(self, logs: Array) -> "Population":
        """The items after the first are drawn by these log weights of the states."""
        cells, shape = self.cell_of_state[logs > -np.inf], self.within_class.shape
        rows, columns = self.class_of_cell[cells], self.kernel_of_cell[cells]
        return replace(self, within_class=Mixture.of(rows, columns, logs[logs > -np.inf], shape))

    @property
    def classes(self) -> int:
        return self.within_class.shape[0]

    @property
    def kernels(self) -> int:
        return self.within_class.shape[1]

    @cached_property
    def log_cells(self) -> Array:
        return logsumexp_by(self.cell_of_state, self.logs, len(self.kernel_of_cell))

    @cached_property
    def log_kernels(self) -> Array:
        return logsumexp_by(self.kernel_of_cell, self.log_cells, self.kernels)


@dataclass(frozen=True, eq=False)
class Secret:
    """A secret's values, in `parts` where it is joint, and its value in each world's states."""

    name: str
    parts: tuple[Array, ...]
    grid: Array
    """All values of the first part, with those that neither world allows."""
    of_state: tuple[Array, ...]
    worlds: tuple[Population, ...]
    is_row_number: bool = False

    @property
    def size(self) -> int:
        return len(self.parts[0])

    @property
    def numbers(self) -> Array | None:
        """The values, in rising order, if the secret is one quantity."""
        is_quantity = len(self.parts) == 1 and not (is_text(self.parts[0]) or self.is_row_number)
        return self.parts[0] if is_quantity else None

    @cached_property
    def values(self) -> list[float | str]:
        """The values as users see them: a joint one is its parts with commas between."""
        parts = [part.tolist() for part in self.parts]
        return (
            [", ".join(map(label_of, row)) for row in zip(*parts, strict=True)]
            if parts[1:]
            else parts[0]
        )

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The left and right edges of each number's cell."""
        grid = np.sort(self.grid)
        edges, places = cell_edges(grid), np.searchsorted(grid, self.parts[0])
        return edges[places], edges[places + 1]

    @cached_property
    def logs(self) -> tuple[Array, ...]:
        """log p(s) and log q(s)."""
        pairs = zip(self.of_state, self.worlds, strict=True)
        return tuple(logsumexp_by(values, world.logs, self.size) for values, world in pairs)

    @property
    def prior_surprise(self) -> float:
        """The mean of -log q(s) under the truth, without the values that the belief rules out."""
        return float(-np.exp(self.logs[TRUTH]) @ finite_or_zero(self.logs[BELIEF]))

    @cached_property
    def prior_entropy(self) -> float:
        return entropy(self.logs[BELIEF])

    @cached_property
    def over_kernels(self) -> tuple[Mixture, ...]:
        """Each world's distribution of the kernel given the secret: one object if they agree."""
        true, believed = (
            Mixture.of(values, w.kernel_of_cell[w.cell_of_state], w.logs, (self.size, w.kernels))
            for values, w in zip(self.of_state, self.worlds, strict=True)
        )
        agree = self.worlds[TRUTH].side == self.worlds[BELIEF].side and true.equals(believed)
        return true, true if agree else believed

    @property
    def always_possible(self) -> bool:
        """With one likelihood: whether the inspector allows every true pair of value and kernel."""
        true, believed = self.over_kernels
        return true is believed or bool((believed.find(true) >= 0).all())

    @cached_property
    def over_cells(self) -> tuple[Mixture, ...]:
        return tuple(
            Mixture.of(values, w.cell_of_state, w.logs, (self.size, len(w.kernel_of_cell)))
            for values, w in zip(self.of_state, self.worlds, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Model:
    where: str
    factors: tuple[Factor, ...]
    units: tuple[tuple[Array, ...], ...]
    """For each likelihood and each factor, every kernel's unit."""
    worlds: tuple[Population, ...]
    secrets: tuple[Secret, ...]
    warnings: tuple[str, ...] = ()
    allows_truth: bool = False
    """Whether the second world has the truth's likelihood, and allows all of its states."""
    coarseness: tuple[Coarseness, ...] = ()
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def shares_likelihood(self) -> bool:
        return len(self.units) == 1

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: kind for f in self.factors for name, kind in f.channels[TRUTH].kinds.items()}

    @property
    def has_classes(self) -> bool:
        """Whether one item can tell anything about another."""
        return any(world.classes > 1 for world in self.worlds)

    @property
    def functions(self) -> Mapping[str, OwnFunction]:
        return self.worlds[TRUTH].frame.space.functions

    @property
    def has_surprises(self) -> bool:
        """Whether an outcome too rare to be drawn could teach far more than those that are.

        It cannot where the log-likelihood is a straight line in readings that vary in every draw.
        """
        return any(not f.sufficient or f.rare_events(TRUTH) for f in self.factors)

    @cached_property
    def _blurs(self) -> list[tuple[float, bool]]:
        return [(f.channels[TRUTH].blur, bool(f.sufficient)) for f in self.factors]

    def blur(self, n: int) -> float:
        """The largest gap between floating-point numbers near a reading or sum, over its noise."""
        return max((blur * (n**0.5 if summed else 1) for blur, summed in self._blurs), default=0.0)

    def warnings_at(self, n: int, items: int) -> tuple[str, ...]:
        """All that a row for these counts must say of the model."""
        found = [*self.warnings, *(w for own in self.functions.values() for w in own.warnings)]
        found += too_coarse(self.coarseness, n, items)
        return (*found, _BLURRED) if self.blur(n) > BLUR_WORTH_SAYING else tuple(found)

    def breadth(self, items: int) -> int:
        """The most states or secret values that one outcome is scored against."""
        states = (len(w.kernel_of_cell) if items > 1 else w.kernels for w in self.worlds)
        return max([*states, *(secret.size for secret in self.secrets)])

    @property
    def simulated(self) -> list[Simulated]:
        channels = (channel for factor in self.factors for channel in factor.channels)
        return [leaf for c in channels for leaf in c.leaves if isinstance(leaf, Simulated)]

    def with_simulated(self, change: Callable[[Simulated], Simulated]) -> "Model":
        def changed(factor: Factor) -> Factor:
            channels = tuple(
                replace(
                    c, leaves=tuple(change(x) if isinstance(x, Simulated) else x for x in c.leaves)
                )
                for c in factor.channels
            )
            return replace(factor, channels=channels)

        return replace(self, factors=tuple(map(changed, self.factors)))

    def flattened(self, secret: Secret) -> "Model":
        """The model for one secret, with each of its possible true values equally likely."""
        log_p, truth = secret.logs[TRUTH], self.worlds[TRUTH]
        logs = truth.logs - log_p[secret.of_state[TRUTH]] - np.log(np.isfinite(log_p).sum())
        return self.reweighted(secret, (replace(truth, logs=logs), self.worlds[BELIEF]))

    def reweighted(self, secret: Secret, worlds: tuple[Population, ...]) -> "Model":
        """The model for one secret, with other weights on the same states."""
        return replace(self, worlds=worlds, secrets=(replace(secret, worlds=worlds),))
