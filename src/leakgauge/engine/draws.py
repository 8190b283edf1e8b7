"""Draw outcomes in stratified pairs.

The cells lie along a line, each as long as its proposal probability. A round cuts the line into
equal strata and draws two cells from each, so the pairs give an unbiased variance, and every cell
that spans a stratum is certain to be met. Each block has its own random stream.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from leakgauge import limits
from leakgauge.engine.evidence import Evidence
from leakgauge.engine.mixture import Logs
from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.score import Scores, Skipping, class_logs, kernel_logs
from leakgauge.engine.tilting import events_among, mean_ratio, shared_out, some_tilted, weight_of
from leakgauge.errors import TooLargeError
from leakgauge.numerics import BLOCK, Array, finite_or_zero, quiet, slices
from leakgauge.parallel.streams import generator


def draw_evidence(
    model: Model,
    rng: Generator,
    side: int,
    kernels: Array,
    n: int,
    tilted: Array | None = None,
    mirrored: bool = False,
) -> tuple[list[Evidence], Array]:
    """What n measurements show of an item in each kernel, and how much likelier if `tilted`."""
    counts = [0 if tilted is None else factor.rare_events(side) for factor in model.factors]
    parts = zip(model.factors, model.units[side], shared_out(rng, tilted, counts), strict=True)
    drawn = [f.draw(rng, side, units[kernels], n, own, mirrored) for f, units, own in parts]
    return [evidence for evidence, _ in drawn], mean_ratio([ratio for _, ratio in drawn])


@dataclass(frozen=True, eq=False)
class Sampler:
    model: Model
    world: int
    n: int
    items: int
    seed: tuple[int, ...]
    skipping: Skipping | None
    cells: Array
    chances: Array
    edges: Array
    block: int
    held: float
    """The numbers that one block holds at a time."""
    terms: float
    """The work in one draw."""
    _lines: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)

    @staticmethod
    @quiet
    def of(
        model: Model,
        world: int,
        n: int,
        items: int,
        seed: tuple[int, ...],
        skipping: Skipping | None,
    ) -> "Sampler":
        population = model.worlds[world]
        cells = np.arange(len(population.log_cells))
        screen = skipping.screen if skipping and items == 1 else None
        if screen:
            rank = np.argsort(screen.neighbourly_order())
            cells = np.argsort(rank[population.kernel_of_cell], kind="stable")
        chances = np.exp(population.log_cells[cells])
        proposal = _proposal(model, world)[cells]
        numbers, terms = np.sum([(1, 1), *(factor.cost(n) for factor in model.factors)], axis=0)
        if numbers > limits.NUMBERS_PER_DRAW:
            raise TooLargeError(
                model.where,
                f"{n:,} measurements give {numbers:.2g} numbers that no sum can replace, and the "
                f"limit is {limits.NUMBERS_PER_DRAW:.2g}. Use fewer measurements.",
            )
        breadth = max(
            [model.breadth(items), *(c.breadth for f in model.factors for c in f.channels)]
        )
        terms = items * terms + breadth * len(model.secrets)
        if screen:
            block, terms = (256 if screen.leaf.is_held else 32), terms / 16
        else:  # wide readings want many draws in each matrix product
            block = int(np.clip(BLOCK // (breadth + numbers), 256 if numbers >= 8 else 64, 4096))
        block = max(2, min(block, 2 ** int(np.log2(2**25 / (breadth + numbers)))))
        block = 2 ** int(np.log2(block))
        edges, held = np.cumsum(proposal), block * (breadth + numbers)
        return Sampler(
            model,
            world,
            n,
            items,
            seed,
            skipping,
            cells,
            chances,
            edges / edges[-1],
            block,
            held,
            terms,
        )

    @property
    def twins(self) -> int:
        """The outcomes in one draw. A wrong likelihood's error grows in proportion to the noise in
        the readings, which an antithetic twin cancels."""
        listed = any(factor.lists_letters(self.n) for factor in self.model.factors)
        return 2 if listed and self.n > 1 and not self.model.shares_likelihood else 1

    @property
    def rare_events(self) -> int:
        """One over the least share of the tilted draws that goes to any rare event."""
        population = self.model.worlds[self.world]
        own = events_among([factor.rare_events(population.side) for factor in self.model.factors])
        return own if self.items == 1 else 4 * max(own, population.within_class.rare_entries)

    def missed(self, draws: int) -> tuple[int, float]:
        """The cells that a round of this size is not certain to meet, and their probability."""
        uncertain = np.diff(self.edges, prepend=0) * draws < 4
        return int(uncertain.sum()), float(self.chances[uncertain].sum())

    def _line(self, strata: int) -> tuple[Array, Array]:
        """The cells' far ends, counted in strata, and their importance weights.

        A long cell ends where a stratum does. Otherwise one pair of draws would have to measure
        the step between two cells, and would mostly miss it.
        """
        if strata not in self._lines:
            ends = self.edges * strata
            is_long = np.diff(ends, prepend=0) >= 2
            before, after = is_long, np.append(is_long[1:], False)
            rounded = [np.round(ends), np.floor(ends), np.ceil(ends)]
            ends = np.select([before & after, before, after], rounded, ends)
            self._lines[strata] = ends, self.chances * strata / np.diff(ends, prepend=0)
        return self._lines[strata]

    @quiet
    def scored(self, round_number: int, draws: int, block: slice) -> tuple[Scores, Array, Array]:
        """One block of a round: its scores, and the weights from the cells and the tilts."""
        model, population = self.model, self.model.worlds[self.world]
        rng = generator(*self.seed, round_number, block.start)
        count = block.stop - block.start
        ends, cell_weights = self._line(draws // 2)
        points = np.arange(block.start, block.stop) // 2 + rng.random(count)
        places = np.minimum(np.searchsorted(ends, points, side="right"), len(self.cells) - 1)
        places = np.repeat(places, self.twins)
        cells, count = self.cells[places], len(places)
        kernels = population.kernel_of_cell[cells]
        tilted = np.repeat(some_tilted(rng, count // self.twins), self.twins)
        first, later = shared_out(rng, tilted, [1, self.items - 1])
        evidence, ratio = draw_evidence(
            model, rng, population.side, kernels, self.n, first, self.twins > 1
        )
        others, of_others = None, None
        if later is not None:
            others, of_others = self._others(rng, population.class_of_cell[cells], later)
        scores = Scores.of(
            model,
            evidence,
            count,
            others,
            relative=model.shares_likelihood,
            skipping=self.skipping,
            near=kernels,
        )
        return (
            scores,
            cell_weights[places],
            np.broadcast_to(weight_of(mean_ratio([ratio, of_others])), count),
        )

    def _others(self, rng: Generator, classes: Array, tilted: Array) -> tuple[list[Array], Array]:
        """The other items' log-likelihood in each world, and how much likelier they are tilted."""
        model, population = self.model, self.model.worlds[self.world]
        totals = [np.zeros((world.classes, len(classes))) for world in model.worlds]
        breadth = max(world.kernels + world.classes for world in model.worlds)
        numbers = sum(factor.cost(self.n)[0] for factor in model.factors)
        ratios = np.zeros(len(classes))
        for part in slices(self.items - 1, int(BLOCK // (len(classes) * (breadth + numbers)))):
            tiled = np.tile(classes, part.stop - part.start)
            one_item = np.pad(tilted & (part.start == 0), (0, len(tiled) - len(tilted)))
            flat, in_readings = shared_out(rng, one_item, [1, 1])
            kernels, log_ratio = population.within_class.draw(rng.random(len(tiled)), tiled, flat)
            evidence, ratio = draw_evidence(
                model, rng, population.side, kernels, self.n, in_readings
            )
            ratios += mean_ratio([np.exp(log_ratio), ratio]).reshape(-1, len(classes)).sum(axis=0)
            logs = [
                Logs(kernel_logs(model, evidence, len(kernels), model.shares_likelihood, side))
                for side in range(len(model.units))
            ]
            for world in (TRUTH, BELIEF):
                each = class_logs(model, logs[model.worlds[world].side], world)
                totals[world] += each.reshape(len(each), -1, len(classes)).sum(axis=1)
        return totals, ratios / (self.items - 1)


def _proposal(model: Model, world: int) -> Array:
    """Mostly the truth; the rest goes evenly to all cells, and to the most surprising."""
    population = model.worlds[world]
    chances, surprise = np.exp(population.log_cells), 1 - population.log_cells
    if world == TRUTH:
        for secret in model.secrets:
            doubt = -finite_or_zero(secret.logs[BELIEF])[secret.of_state[TRUTH]]
            np.maximum.at(surprise, population.cell_of_state, doubt)
    if model.shares_likelihood:
        doubt = -finite_or_zero(model.worlds[BELIEF].log_kernels)[population.kernel_of_cell]
        surprise = np.maximum(surprise, doubt)
    even = 1 / 32 if model.shares_likelihood else 1 / 8
    return (
        (7 / 8 - even) * chances
        + chances * surprise / (8 * chances @ surprise)
        + even / len(chances)
    )
