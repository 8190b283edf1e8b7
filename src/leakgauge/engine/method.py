"""Choose between summing and sampling."""

from collections.abc import Callable
from functools import partial

from leakgauge.caller import option
from leakgauge.engine.channel_error import with_channel_error
from leakgauge.engine.draws import Sampler
from leakgauge.engine.exact import converged, summed
from leakgauge.engine.model import TRUTH, Model
from leakgauge.engine.nodes import Resolution
from leakgauge.engine.reduce import Question
from leakgauge.engine.sampling import sampled
from leakgauge.engine.score import Skipping
from leakgauge.engine.settings import Settings
from leakgauge.engine.tally import EXACT, MONTE_CARLO, Estimate
from leakgauge.errors import TooLargeError


def either(
    model: Model, settings: Settings, exact: Callable[[], Estimate], drawn: Callable[[], Estimate]
) -> Estimate:
    """The exact result wherever it is allowed and affordable."""
    if settings.method != MONTE_CARLO:
        try:
            return exact()
        except TooLargeError as error:
            if error.where:
                raise
            if settings.method == EXACT:
                advice = (
                    f"Use {option('method', 'auto')}, which samples, or fewer measurements, "
                    "items or values."
                )
                raise TooLargeError(model.where, f"{error.message} {advice}") from None
    return drawn()


def average(
    model: Model,
    n: int,
    items: int,
    question: Question,
    settings: Settings,
    resolution: Resolution | None = None,
) -> Estimate:
    """The mean of a question over the truth's outcomes."""

    def compute(model: Model, n: int, items: int, settings: Settings) -> Estimate:
        def exact() -> Estimate:
            total = partial(summed, question=question, workers=settings.workers)
            return converged(
                model, n, items, total, settings.most_terms, resolution or Resolution()
            )

        def drawn() -> Estimate:
            skipping = Skipping.of(model, settings.workers) if question.may_skip else None
            sampler = Sampler.of(model, TRUTH, n, items, settings.seed, skipping)
            return sampled(sampler, question, settings.tolerance, settings.workers)

        return either(model, settings, exact, drawn)

    return with_channel_error(model, n, items, compute, settings, question)
