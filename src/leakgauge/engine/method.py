"""Choose between summing and sampling, and carry the error of a simulated channel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from leakgauge import limits
from leakgauge.caller import option
from leakgauge.engine.draws import Sampler
from leakgauge.engine.exact import converged, summed
from leakgauge.engine.model import TRUTH, Model
from leakgauge.engine.nodes import Resolution
from leakgauge.engine.reduce import Question
from leakgauge.engine.sampling import sampled
from leakgauge.engine.score import Skipping
from leakgauge.engine.tally import EXACT, MONTE_CARLO, Estimate, products
from leakgauge.engine.workers import Workers, generator
from leakgauge.errors import InputError, TooLargeError
from leakgauge.numerics import Array, finite_or_zero, quiet

METHODS = ("auto", EXACT, MONTE_CARLO)
_FIRST_CHANNEL_DRAWS = 2**14


@dataclass(frozen=True)
class Settings:
    """`tolerance` is in the unit of the averages: nats, or probability."""

    method: str
    tolerance: float
    seed: tuple[int, ...]
    workers: Workers
    auto_terms: float = limits.AUTO_TERMS
    exact_terms: float = limits.EXACT_TERMS

    @property
    def most_terms(self) -> float:
        return self.exact_terms if self.method == EXACT else self.auto_terms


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

    def compute(model: Model, settings: Settings) -> Estimate:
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

    return with_channel_error(model, compute, settings, question.watched)


def _simulated(model: Model, draws: int, settings: Settings) -> Model:
    """The model with each channel that has no closed form estimated from draws in each state."""
    if not model.simulated:
        return model
    draws = min(draws, _most_channel_draws(model))
    if (key := ("simulated", draws, settings.seed)) not in model.cache:
        streams = count()
        model.cache[key] = model.with_simulated(
            lambda leaf: leaf.estimated(
                draws, (*settings.seed, 1, draws, next(streams)), settings.workers
            )
        )
    found: Model = model.cache[key]
    return found


def perturbed(model: Model, seed: tuple[int, ...]) -> Model:
    """The model with simulated channels that the same draws could have come from."""
    rng = generator(*seed)
    return model.with_simulated(lambda leaf: leaf.perturbed(rng))


def fixed_channel(model: Model, settings: Settings) -> Model:
    """For following single inspections, where there is no tolerance to meet."""
    if not model.simulated:
        return model
    fitted = _simulated(model, 8 * _FIRST_CHANNEL_DRAWS, settings)
    leaf = fitted.simulated[0]
    note = (
        f"The chances of {leaf.names[0]} were estimated from {leaf.draws:,} simulated measurements "
        f"in each state, to ±{0.5 / leaf.draws**0.5:.1g} or better."
    )
    return replace(fitted, warnings=(*model.warnings, note, *_channel_warnings(fitted, met=True)))


def _most_channel_draws(model: Model) -> int:
    """Tallying a draw costs as much as a dozen numbers in it."""
    numbers = sum(leaf.chain.frame.size * (leaf.chain.width + 12) for leaf in model.simulated)
    if (most := int(limits.SIMULATED_NUMBERS / numbers)) < 64:
        raise TooLargeError(
            model.where,
            f"simulating each state once takes {numbers:.2g} numbers, and the limit for all draws "
            f"is {limits.SIMULATED_NUMBERS:.2g}. Use fewer values or shorter vectors.",
        )
    return most


@quiet
def with_channel_error(
    model: Model,
    compute: Callable[[Model, Settings], Estimate],
    settings: Settings,
    watched: Callable[[int], Array],
) -> Estimate:
    """Compute once; or, with a simulated channel, again on perturbed copies for the error."""
    if not model.simulated:
        return compute(model, settings)
    if settings.method == EXACT:
        raise InputError(
            model.where,
            f"{model.simulated[0].names[0]} is computed from hidden outputs that cannot be summed "
            f"over, so its channel must be simulated. Use {option('method', 'auto')}.",
        )
    inner = replace(
        settings, tolerance=0.7 * settings.tolerance, auto_terms=settings.auto_terms / 32
    )
    draws, most = _FIRST_CHANNEL_DRAWS, _most_channel_draws(model)
    while True:
        fitted = _simulated(model, draws, settings)
        estimate = compute(fitted, inner)
        channel = _channel_covariance(fitted, compute, inner, estimate)
        error = Estimate(estimate.mean, channel, MONTE_CARLO).stderr[watched(len(channel))].max()
        allowed = settings.tolerance * (1 if estimate.method == EXACT else 0.7)
        if error <= allowed or draws >= most:
            break
        draws *= 2 ** int(np.ceil(np.log2(min(1.2 * (error / allowed) ** 2, 256))))
    own = 0 if estimate.method == EXACT else estimate.covariance
    estimate = Estimate(estimate.mean, channel + own, MONTE_CARLO, estimate.warnings)
    return estimate.warn(*_channel_warnings(fitted, met=error <= allowed))


def _channel_covariance(
    model: Model,
    compute: Callable[[Model, Settings], Estimate],
    settings: Settings,
    estimate: Estimate,
) -> Array:
    """The mean square change under a Bayesian bootstrap, which includes the plug-in bias."""
    changes, noise = [], 0.0
    for replicate in range(96 if estimate.method == EXACT else 24):
        seed = (*settings.seed, 2, replicate)
        other = compute(perturbed(model, seed), replace(settings, seed=seed))
        changes.append(finite_or_zero(other.mean - estimate.mean))
        noise += other.stderr**2
    deviations = np.transpose(changes)
    if estimate.method == EXACT:
        return products(deviations, deviations) / len(changes)
    squares = deviations.var(axis=1, ddof=1) - noise / len(changes)
    bias = deviations.mean(axis=1) ** 2 - estimate.stderr**2
    variance = np.maximum(squares, 0) + np.maximum(bias, 0)
    return np.diag(variance) if estimate.covariance.ndim == 2 else variance


def _channel_warnings(model: Model, met: bool) -> list[str]:
    warnings = []
    for leaf in model.simulated:
        if leaf.counts.shape[1] == 1:
            warnings.append(
                f"{leaf.names[0]} took one value in all {leaf.draws:,} simulated measurements of "
                "each state. What its rarer values reveal is not counted."
            )
        elif not leaf.counts.all() and not model.shares_likelihood:
            warnings.append(
                f"Some values of {leaf.names[0]} never came up in a state's {leaf.draws:,} "
                "simulated measurements. They count as rare; if they are far rarer, their effect "
                "is understated."
            )
    if not met:
        warnings.append(
            "Simulating the channel stopped at its cap on work before it met the tolerance. "
            "The standard error is the one that was reached."
        )
    return warnings
