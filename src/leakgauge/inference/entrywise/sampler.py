"""Draw one world's outcomes, and score them as they come. Each block has its own random stream."""

from collections.abc import Iterator

import numpy as np

from leakgauge.inference.entrywise.tilt import Tilt
from leakgauge.inference.entrywise.trial import Trial
from leakgauge.inference.entrywise.workload import Workload
from leakgauge.inference.measure import Weights
from leakgauge.inference.monte_carlo import Sampler
from leakgauge.inference.scored import Scored
from leakgauge.inference.strata import Strata
from leakgauge.model.scenario import Role
from leakgauge.numerics import BLOCK, Floats
from leakgauge.parallel.streams import Seed, generator, probe

_FIRST_TERMS = 1e8
_IF_WORSE = (
    "If the inspector's model is far worse at a few of them, the standard error is too small."
)


class EntrywiseSampler(Sampler):
    def __init__(
        self, trial: Trial, role: Role, workload: Workload, favoured: Floats | None, is_wary: bool
    ) -> None:
        """`favoured` is the log of how much more often each lasting shared state is drawn."""
        self.trial, self.drawing, self.is_wary = trial, trial.drawing(role), is_wary
        (terms, held), shared = workload, trial.compiled.shared[role]
        self.block = 2 ** int(np.log2(np.clip(2 * BLOCK / held, min(2**21 / held, 32), 1024) + 2))
        self.held = self.block * held
        logs = shared.log_lasting[..., None] + shared.log_measurement
        chances, possible = np.exp(logs).ravel(), np.flatnonzero(logs > -np.inf)
        wanted = chances if favoured is None else np.exp(logs + favoured[..., None]).ravel()
        self.strata = Strata(chances, 7 * wanted / wanted.sum() + 1 / len(possible), possible)
        counting = Tilt(probe(), 1, 0)
        trial.run(probe(), self.drawing.tilted(counting), possible[:1])
        self.occasions, self._rarity = counting.met, counting.rarity
        everything = 32 * len(possible) * max(self._rarity, 1) * is_wary
        self.first_round = 256 * int(
            np.clip(_FIRST_TERMS / terms, 256, max(2048, everything + 255)) / 256
        )

    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[Scored, Weights]:
        rng = generator(*seed, block.start)
        first, of_strata = self.strata.draw(rng, draws, block)
        tilt = Tilt(rng, len(first), self.occasions)
        scored = self.trial.run(rng, self.drawing.tilted(tilt), first)
        return scored, Weights(first, of_strata, tilt.weights, 1)

    def caveats(self, rounds: list[int]) -> Iterator[str]:
        count, probability = self.strata.missed(max(rounds))
        if self.is_wary and probability > 1e-9:
            yield (
                f"{count:,} true states of what the entries share, of probability "
                f"{probability:.2g} together, were not certain to be drawn. {_IF_WORSE}"
            )
        if (
            self.is_wary
            and self._rarity
            and self.strata.missed(sum(rounds) / self._rarity)[1] > 1e-9
        ):
            yield f"There are too many rare states and readings for each to be drawn. {_IF_WORSE}"
