"""A protocol's own `accept` rule: how often it rejects, and how well any rule could do."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.engine.compile import Cover, compile_model
from leakgauge.engine.model import Model
from leakgauge.engine.nodes import DEPTH
from leakgauge.engine.settings import Settings
from leakgauge.engine.soundness import Rejection, Roc, rejection_rate
from leakgauge.engine.tally import EXACT, Estimate
from leakgauge.errors import InputError, TooLargeError
from leakgauge.model.spans import smooth_names
from leakgauge.model.study import Protocol
from leakgauge.model.syntax import Expression, is_condition, literal, parse
from leakgauge.model.world import World
from leakgauge.results.rows import CompareRow

NO_SECRET = {"": [literal(0, "")]}
_DEEPEST = 690.0
"""A probability of exp(-690) is about the least that floating point holds."""
_NO_CONDITION = (
    "'accept' takes a number as a condition, so any mean but 0 counts as true. "
    "Compare it with something, as in green > 0.5."
)
_OPEN_CEILING = (
    "The rule's false alarms are too rare to measure well, so rule_ceiling is uncertain. It is at "
    "least detection, and its error reaches to the most that it could be."
)


@dataclass(frozen=True, eq=False)
class FalseAlarms(Estimate):
    left_out: float = 0.0
    """The most probability that lies beyond the outcomes that were summed."""


@dataclass(frozen=True)
class Rule:
    where: str
    revealed: Sequence[str]
    accept: Expression
    settings: Settings

    @staticmethod
    def of(where: str, protocol: Protocol, settings: Settings) -> "Rule":
        return Rule(
            where, protocol.revealed, parse(protocol.accept or "", f"{where}.accept"), settings
        )

    def rejections(
        self, world: World, counts: Sequence[int], depth: float = DEPTH
    ) -> list[Estimate]:
        """How often it rejects an item of this world, after each count of measurements."""
        model = self._model(world, "truth" if depth == DEPTH else "anything")
        if max(counts) > 1:
            self._check_means(model, world)
        continuous = smooth_names(world.space, world.space.continuous)
        question = Rejection(self.accept, replace(world.base, continuous=continuous))
        warnings = (*model.warnings, *[_NO_CONDITION] * (not is_condition(self.accept.tree)))
        return [
            rejection_rate(model, n, question, self.settings, depth).warn(*warnings) for n in counts
        ]

    def false_alarms(self, truth: World, counts: Sequence[int]) -> list[FalseAlarms]:
        """A tiny rate is summed further into the tails, since the ceiling depends on its log."""
        found = []
        for n, rate in zip(counts, self.rejections(truth, counts), strict=True):
            left_out = math.exp(-DEPTH)
            if rate.method == EXACT and rate.mean[0] < 1e8 * left_out:
                summing = replace(self.settings, method=EXACT, exact_terms=self.settings.auto_terms)
                with suppress(TooLargeError):
                    (rate,) = replace(self, settings=summing).rejections(truth, [n], _DEEPEST)
                    left_out = math.exp(-_DEEPEST)
            found.append(
                FalseAlarms(rate.mean, rate.covariance, rate.method, rate.warnings, left_out)
            )
        return found

    def _model(self, world: World, cover: Cover) -> Model:
        def seeing(names: Collection[str]) -> Model:
            seen = [name for name in self.revealed if name in names]
            return compile_model(self.where, (world, world), seen, NO_SECRET, cover, keep=seen)

        model = seeing(self.accept.names)
        # Its sources may be revealed, and then nothing needs estimating.
        return seeing(world.ancestors(self.accept.names)) if model.simulated else model

    def _check_means(self, model: Model, world: World) -> None:
        for name, kind in model.kinds.items():
            is_redrawn = world.ancestors([name]) & set(world.redrawn)
            if kind.text and name in self.accept.names and is_redrawn:
                raise InputError(
                    self.accept.where,
                    f"{name} is a label, which has no mean over several measurements. "
                    f"Add an output such as \"{name} == 'LABEL'\", and use that.",
                )


def with_rule(
    row: CompareRow, alarm: FalseAlarms, caught: Estimate, best: Estimate, roc: Roc
) -> CompareRow:
    """The row with the rule's fields. The rule is itself a test, so no ceiling lies below it."""
    rate, error = float(np.clip(alarm.mean[0], 0, 1)), float(alarm.stderr[0])
    detection = min(float(caught.mean[0]), 1.0)
    ceiling = max(float(best.mean[1]), detection)
    rates = np.clip([rate - error, rate + error + alarm.left_out], 0, 1)
    spread = float(np.abs(np.maximum(roc.at(rates)[0], detection) - ceiling).max())
    own = float(caught.stderr[0] if ceiling == detection else best.stderr[1])
    is_open = spread > max(20 * error, 1e-6) and rate < 10 * (error + alarm.left_out)
    stderr = {
        "completeness": error,
        "detection": float(caught.stderr[0]),
        "rule_ceiling": math.hypot(own, spread) if error or is_open else own,
    }
    return replace(
        row,
        completeness=1 - rate,
        detection=detection,
        rule_ceiling=ceiling,
        stderr={**row.stderr, **stderr},
        warnings=(*row.warnings, *[_OPEN_CEILING] * is_open),
    )
