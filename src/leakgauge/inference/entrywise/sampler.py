"""Draw one world's outcomes, and score them as they come. Each block has its own random stream."""

from collections.abc import Iterator, Sequence

import numpy as np

from leakgauge.inference.entrywise.trial import Trial
from leakgauge.inference.entrywise.workload import Workload
from leakgauge.inference.measure import Weights
from leakgauge.inference.monte_carlo import Sampler
from leakgauge.inference.scored import Scored
from leakgauge.inference.strata import Strata
from leakgauge.model.scenario import Role
from leakgauge.numerics import BLOCK, Floats
from leakgauge.parallel.streams import Seed, generator

_FIRST_TERMS = 1e8


class EntrywiseSampler(Sampler):
    def __init__(
        self,
        trial: Trial,
        role: Role,
        workload: Workload,
        favoured: Floats | None,
        warnings: Sequence[str],
    ) -> None:
        """`favoured` is the log of how much more often each lasting shared state is drawn."""
        self.trial, self.drawing, self.warnings = trial, trial.drawing(role), warnings
        terms, held = workload
        self.first_round = 256 * int(np.clip(_FIRST_TERMS / terms / 256, 1, 8))
        self.block = 2 ** int(np.log2(np.clip(2 * BLOCK / held, min(2**21 / held, 32), 1024) + 2))
        self.held, shared = self.block * held, trial.compiled.shared[role]
        logs = shared.log_lasting[..., None] + shared.log_measurement
        chances, possible = np.exp(logs).ravel(), np.flatnonzero(logs > -np.inf)
        wanted = chances if favoured is None else np.exp(logs + favoured[..., None]).ravel()
        self.strata = Strata(chances, 15 * wanted / wanted.sum() + 1 / len(possible), possible)

    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[Scored, Weights]:
        rng = generator(*seed, block.start)
        first, of_strata = self.strata.draw(rng, draws, block)
        return self.trial.run(rng, self.drawing, first), Weights(of_strata, np.ones(len(first)), 1)

    def caveats(self, rounds: list[int]) -> Iterator[str]:
        yield from self.warnings
