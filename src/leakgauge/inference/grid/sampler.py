"""Draw one world's outcomes, and score them. Each block has its own random stream."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Evidence
from leakgauge.inference.grid.filter import Filter
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.grid.skipping import Skipping
from leakgauge.inference.grid.steering import Steering
from leakgauge.inference.grid.strata import strata_of
from leakgauge.inference.grid.tilting import TILTED, Order, events_among, mean_ratio, shared_out
from leakgauge.inference.measure import Weights
from leakgauge.inference.monte_carlo import Sampler
from leakgauge.inference.steering import RUN
from leakgauge.model.scenario import Role, Schedule
from leakgauge.model.stages import LATER_ITEM
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Rng, slices
from leakgauge.parallel.streams import Seed, generator

_IF_WORSE = "If the inspector's model is far worse {}, the standard error is too small."


def draw_item(compiled: Compiled, rng: Rng, order: Order) -> tuple[list[Evidence], Floats]:
    """What each factor shows, where the order's inputs are kernels; and the ratio of the tilt."""
    counts, (likelihood, kernels, _, tilted, *_) = compiled.counts(order.n, order.taken), order
    events = [f.rare_events(likelihood) if n and tilted is not None else 0 for f, n in counts]
    parts = zip(counts, compiled.inputs[likelihood], shared_out(rng, tilted, events), strict=True)
    evidence, ratios = list[Evidence](), []
    for (factor, n), inputs, own in parts:
        found, ratio = factor.draw(
            rng, order._replace(inputs=inputs[kernels], n=n, tilted=own), evidence
        )
        evidence.append(found)
        ratios.append(ratio)
    return evidence, mean_ratio(ratios)


@dataclass(frozen=True)
class Workload:
    """What drawing costs, known before anything is drawn."""

    numbers: float
    """In the readings of one item."""
    terms: float
    """For one outcome."""
    twins: int
    """The outcomes in one draw. A wrong likelihood's error grows in proportion to the noise in the
    readings, which an antithetic twin cancels."""
    block: int
    held: float

    @staticmethod
    def of(compiled: Compiled, schedule: Schedule, skipping: Skipping | None) -> "Workload":
        n, items = schedule
        numbers, terms = np.sum([(1, 1), *(f.cost(k) for f, k in compiled.counts(n))], axis=0)
        breadth = max(compiled.breadth(items), compiled.widest_stage)
        terms, size = items * terms + breadth * len(compiled.secrets), breadth + numbers
        if skipping and skipping.spectrum:
            terms, block = terms / 16, 256 if skipping.spectrum.is_held else 64
        else:  # wide readings want many draws in each matrix product
            block = np.clip(BLOCK // size, 256 if numbers >= 8 else 64, 4096)
        block = 2 ** max(1, int(np.log2(min(block, 2**25 / size))))
        is_listed = any(k > 1 and factor.lists_letters(k) for factor, k in compiled.counts(n))
        twins = 2 if is_listed and not compiled.shares_likelihood else 1
        return Workload(numbers, terms, twins, block, block * size)


@dataclass
class GridSampler(Sampler):
    compiled: Compiled
    role: Role
    schedule: Schedule
    skipping: Skipping | None
    is_wary: bool
    """Whether the second likelihood is a wrong inspector's, whom a rare draw may cost dearly."""
    steering: Steering | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        compiled, skipping = self.compiled, self.skipping
        self.population = compiled.populations[self.role]
        screen = skipping.screen if skipping else None
        self.strata = strata_of(compiled, self.role, screen, bool(self.steering))
        workload = Workload.of(compiled, self.schedule, skipping)
        self.twins, self.block, self.held = workload.twins, workload.block, workload.held
        self.run = RUN if self.steering else 1
        if self.is_wary:  # anything may hide a large effect: meet it all
            everything = max(32 * self.population.variants, 16 * self._rare_events() / TILTED)
            self.first_round = int(np.clip(everything, 2 * self.first_round, 2**17))

    def _rare_events(self) -> int:
        """One over the least share of the tilted draws that goes to any rare event."""
        likelihood, of_items = self.population.likelihood, self.population.within_class
        own = events_among([factor.rare_events(likelihood) for factor in self.compiled.factors])
        return own if self.schedule.items == 1 else 4 * max(own, of_items.rare_entries)

    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[Scores, Weights]:
        compiled, (n, items), rng = self.compiled, self.schedule, generator(*seed, block.start)
        variants, of_strata = self.strata.draw(rng, draws, block)
        if self.steering:  # of one item, with nothing rare
            (evidence, weights), count = self.steering.draw(rng, variants), len(variants)
            scores = Scores.of(compiled, evidence, count, compiled.shares_likelihood)
            scores = scores.after(self.skipping, self.population.kernel_of_variant[variants])
            return scores, Weights(variants, of_strata * weights, np.ones(count), 1, self.run)
        tilted = np.repeat(rng.random(len(variants)) < TILTED, self.twins)
        variants, count = np.repeat(variants, self.twins), len(tilted)
        kernels = self.population.kernel_of_variant[variants]
        first, later = shared_out(rng, tilted, [1, items - 1])
        order = Order(self.population.likelihood, kernels, n, first, self.twins > 1)
        evidence, ratio = draw_item(compiled, rng, order)
        others = Filter(compiled, count)
        of_rest = None if later is None else self._draw_others(rng, others, variants, later)
        scores = Scores.of(compiled, evidence, count, compiled.shares_likelihood)
        scores = scores.among(others.finished).after(self.skipping, near=kernels)
        of_tilts = np.broadcast_to(1 / (1 - TILTED + TILTED * mean_ratio([ratio, of_rest])), count)
        return scores, Weights(variants, np.repeat(of_strata, self.twins), of_tilts, self.twins)

    def _draw_others(self, rng: Rng, others: Filter, variants: Ints, tilted: Mask) -> Floats:
        """Put the items after the first into the filter. Gives the ratio of their tilt."""
        compiled, (n, items), count = self.compiled, self.schedule, len(variants)
        breadth = max(each.kernels + each.classes for each in compiled.populations)
        numbers = sum(factor.cost(k).numbers for factor, k in compiled.counts(n))
        ratios = np.zeros(count)
        for part in slices(items - 1, int(BLOCK // (count * (breadth + numbers)))):
            classes = np.tile(self.population.class_of_variant[variants], part.stop - part.start)
            one_item = np.pad(tilted & (part.start == 0), (0, len(classes) - count))
            flat, in_readings = shared_out(rng, one_item, [1, 1])
            shares = rng.random(len(classes))
            kernels, log_ratio = self.population.within_class.draw(shares, classes, flat)
            order = Order(self.population.likelihood, kernels, n, in_readings, taken=LATER_ITEM)
            evidence, ratio = draw_item(compiled, rng, order)
            ratios += mean_ratio([np.exp(log_ratio), ratio]).reshape(-1, count).sum(axis=0)
            others.add_items(
                Scores.of(compiled, evidence, len(kernels), compiled.shares_likelihood)
            )
        return ratios / (items - 1)

    def caveats(self, rounds: list[int]) -> Iterator[str]:
        if not self.is_wary:
            return
        yield from self.compiled.heavy_tails
        count, probability = self.strata.missed(max(rounds))
        if probability > 1e-9:
            yield (
                f"{count:,} true states, of probability {probability:.2g} together, were not "
                f"certain to be drawn. {_IF_WORSE.format('in a few of them')} A lower tolerance "
                "draws more."
            )
        if TILTED * sum(rounds) < 4 * self._rare_events():
            yield (
                "There are too many rare readings for each to be drawn. "
                f"{_IF_WORSE.format('at a few of them')} A lower tolerance draws more."
            )
        if not all(factor.tails_are_valid for factor in self.compiled.factors):
            yield (
                "An argument turns invalid far in the tail of an earlier output, so rare readings "
                f"were not sought out. {_IF_WORSE.format('at some')} Keep the argument in range "
                "with max() or clip()."
            )
