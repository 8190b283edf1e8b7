"""The directions in which a state's readings are mistaken for another's, and draws along them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.grid.compiled import Compiled, Population
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.evidence import Evidence
from leakgauge.inference.steering import DIRECTIONS, orthonormal, steered_noise
from leakgauge.model.scenario import Role
from leakgauge.numerics import Floats, Ints, Rng, finite_or_zero
from leakgauge.parallel.streams import probe

_SAMPLE, _FEWEST_ENTRIES = 32, 3
_MOST_VARIABLES = 8
_STRETCH = 1.25
"""A lattice does nothing for outcomes too rare to be met, so the tails get a larger share. With
several variables, the weights would add more noise than that saves."""


def can_steer(compiled: Compiled) -> bool:
    """Fewer numbers can be summed. Whoever samples them wants plain draws, as a check."""
    leaves = [factor.sums and factor.sums.true for factor in compiled.factors]
    widths = [leaf.width if leaf and leaf.law.family.is_steered else 0 for leaf in leaves]
    return all(widths) and sum(widths) >= _FEWEST_ENTRIES


@dataclass(frozen=True, eq=False)
class Steering:
    """For one world, and n measurements of one item."""

    compiled: Compiled
    population: Population
    n: int
    neighbours: Ints
    """[variables, 2, variants]: the kernels a step down and up, most telling variable first."""
    other_world: Floats | None = None
    """Its mean reading, if it is to be told from this one."""

    @staticmethod
    def of(compiled: Compiled, role: Role, n: int, tests_hypotheses: bool) -> "Steering":
        population = compiled.populations[role]
        neighbours = np.array([*_neighbours(population)], int).reshape(-1, 2, population.variants)
        found, some = Steering(compiled, population, n, neighbours), _typical(population)
        sizes = np.square(found._steps(some)[0]).sum(axis=(1, 2))
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        other, mean = compiled.populations[1 - role], None
        if tests_hypotheses:
            kernels = other.kernel_of_variant[_typical(other)]
            mean = found._centres(other.likelihood, kernels)[0].mean(axis=0)
        return Steering(compiled, population, n, neighbours[order[: DIRECTIONS - 2]], mean)

    def _leaves(self, likelihood: Role) -> Iterator[tuple[Direct, Ints, int]]:
        """Each factor's, with the kernels' inputs and its count of readings."""
        pairs = zip(self.compiled.counts(self.n), self.compiled.inputs[likelihood], strict=True)
        for (factor, count), inputs in pairs:
            assert factor.sums
            yield factor.sums.leaves[likelihood], inputs, count

    def _centres(self, likelihood: Role, kernels: Ints) -> tuple[Floats, Floats]:
        """The means and standard deviations [kernels, entries] of all sums, end to end."""
        means, sds = [], []
        for leaf, inputs, count in self._leaves(likelihood):
            family, args = leaf.drawing(inputs[kernels], count)
            means.append(family.centre(args))
            sds.append(family.smoothness(args))
        return (means[0], sds[0]) if len(means) == 1 else (np.hstack(means), np.hstack(sds))

    def _steps(self, variants: Ints) -> tuple[Floats, Floats]:
        """How the means move with each variable, in standard deviations; and further directions."""
        likelihood, own = self.population.likelihood, self.population.kernel_of_variant[variants]
        kernels = np.vstack([own, *self.neighbours[..., variants]])
        means, sds = (
            x.reshape(*kernels.shape, -1) for x in self._centres(likelihood, kernels.ravel())
        )
        moves = (means[1:] - means[0]) / (sds[1:] + (sds[0] + 1e-300))
        further = [moves[1] + moves[0]] if len(moves) else []  # the curvature
        if self.other_world is not None:
            further.append(finite_or_zero((self.other_world - means[0]) / sds[0]))
        return moves[1::2] - moves[::2], np.reshape(further[::-1], (-1, *means[0].shape))

    def draw(self, rng: Rng, variants: Ints) -> tuple[list[Evidence], Floats]:
        """What each factor shows, and the importance weights."""
        distinct, index = np.unique(variants, return_inverse=True)
        basis = orthonormal(np.concatenate(self._steps(distinct)).clip(-1e100, 1e100))
        stretch = _STRETCH if len(self.neighbours) <= 1 else 1
        noise, weights = steered_noise(rng, basis.swapaxes(0, 1)[index], stretch)
        kernels, evidence, start = self.population.kernel_of_variant[variants], [], 0
        leaves = self._leaves(self.population.likelihood)
        for factor, (leaf, inputs, count) in zip(self.compiled.factors, leaves, strict=True):
            family, args = leaf.drawing(inputs[kernels], count)
            sums = family.from_normal(noise[:, start : (start := start + leaf.width)], args)
            evidence.append(factor.evidence_of(count, {leaf.name: sums}))
        return evidence, weights


def _typical(population: Population) -> Ints:
    shares = np.cumsum(np.exp(population.log_variants))
    return np.array(shares.searchsorted(np.arange(0.5, _SAMPLE) / _SAMPLE * shares[-1]))


def _neighbours(population: Population) -> Iterator[list[Ints]]:
    """For each variable. At the end of its range, a state stands in for its own neighbour."""
    states = np.unique(population.variant_of_state, return_index=True)[1]
    columns = [x[states] for x in population.frame.columns.values() if x.ndim == 1]
    ranks = [np.unique(x, return_inverse=True)[1] for x in columns if (x != x[0]).any()]
    ranks, kernels = ranks[:_MOST_VARIABLES], population.kernel_of_variant
    keys = probe().integers(2**58 // len(states), size=len(ranks))
    for place, own in enumerate(ranks):
        # One number stands for all other variables. A clash would only steer less well.
        others = sum((key * x for key, x in zip(keys, ranks, strict=True)), -keys[place] * own)
        order = np.lexsort((own, others))
        adjoins = np.diff(others[order]) == 0
        adjoins |= not adjoins.any()  # the others follow from this one
        below, above = kernels.copy(), kernels.copy()
        below[order[1:][adjoins]] = kernels[order[:-1][adjoins]]
        above[order[:-1][adjoins]] = kernels[order[1:][adjoins]]
        yield [below, above]
