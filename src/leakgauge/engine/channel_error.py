"""Estimate the channels that have no closed form, and carry their error into each result."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from leakgauge import limits
from leakgauge.caller import option
from leakgauge.engine.indirect import Simulated
from leakgauge.engine.model import Model
from leakgauge.engine.reduce import Question
from leakgauge.engine.settings import Settings
from leakgauge.engine.tally import EXACT, MONTE_CARLO, Estimate, products
from leakgauge.engine.tilting import UNSEEN
from leakgauge.errors import InputError, TooLargeError
from leakgauge.numerics import Array, finite_or_zero, quiet
from leakgauge.parallel.streams import generator

_FIRST_CHANNEL_DRAWS = 2**14
_DRAWS_PER_READING = 4
"""With fewer, the noise in the estimated chances tells states apart in every bootstrap copy."""

Compute = Callable[[Model, int, int, Settings], Estimate]
"""An average over the outcomes of some measurements of some items."""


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


def roughly_simulated(model: Model, settings: Settings) -> Model:
    return _simulated(model, _FIRST_CHANNEL_DRAWS, settings)


def perturbed(model: Model, seed: tuple[int, ...]) -> Model:
    """The model with simulated channels that the same draws could have come from."""
    rng = generator(*seed)
    return model.with_simulated(lambda leaf: leaf.perturbed(rng))


def sharpest(model: Model) -> Model:
    """No bootstrap copy makes a chance as tiny as one that never came up may really be."""
    return model.with_simulated(Simulated.at_its_sharpest)


def fixed_channel(model: Model, settings: Settings, readings: int = 1) -> Model:
    """For following single inspections, where there is no tolerance to meet."""
    if not model.simulated:
        return model
    wanted = max(8 * _FIRST_CHANNEL_DRAWS, 8 * _DRAWS_PER_READING * readings)
    fitted = _simulated(model, wanted, settings)
    leaf = fitted.simulated[0]
    note = (
        f"The chances of {leaf.names[0]} were estimated from {leaf.draws:,} simulated measurements "
        f"in each state, to ±{0.5 / leaf.draws**0.5:.1g} or better."
    )
    warnings = _channel_warnings(fitted, readings)
    return replace(fitted, warnings=(*model.warnings, note, *warnings))


def horizon(model: Model) -> int:
    """The most readings over which a bootstrap gives the error of the estimated chances."""
    return model.simulated[0].draws // _DRAWS_PER_READING


def _most_channel_draws(model: Model) -> int:
    numbers = sum(leaf.chain.numbers_per_draw for leaf in model.simulated)
    if (most := int(limits.SIMULATED_NUMBERS / numbers)) < 64:
        raise TooLargeError(
            model.where,
            f"simulating each state once takes {numbers:.2g} numbers, and the limit for all draws "
            f"is {limits.SIMULATED_NUMBERS:.2g}. Use fewer values or shorter vectors.",
        )
    return most


@quiet
def with_channel_error(
    model: Model, n: int, items: int, compute: Compute, settings: Settings, question: Question
) -> Estimate:
    """Compute once; or, with a simulated channel, again on perturbed copies for the error."""
    if not model.simulated:
        return compute(model, n, items, settings)
    if settings.method == EXACT:
        raise InputError(
            model.where,
            f"{model.simulated[0].names[0]} is computed from hidden outputs that cannot be summed "
            f"over, so its channel must be simulated. Use {option('method', 'auto')}.",
        )
    inner = replace(
        settings, tolerance=0.7 * settings.tolerance, auto_terms=settings.auto_terms / 32
    )
    draws, most, readings = _FIRST_CHANNEL_DRAWS, _most_channel_draws(model), n * items
    while True:
        fitted = _simulated(model, draws, settings)
        estimate = compute(fitted, n, items, inner)
        watched = question.watched(len(estimate.mean))
        allowed = settings.tolerance * (1 if estimate.method == EXACT else 0.7)
        late = _gained_past_horizon(fitted, n, items, compute, inner, estimate)
        if late[watched].max() > allowed and draws < most:
            draws = 2 ** (_DRAWS_PER_READING * readings).bit_length()
            continue
        covariance = _channel_covariance(fitted, n, items, compute, inner, estimate)
        channel = Estimate(estimate.mean, covariance, MONTE_CARLO).widened(late)
        if fitted.shares_likelihood and not all(leaf.counts.all() for leaf in fitted.simulated):
            other = replace(inner, seed=(*settings.seed, 9))
            channel = channel.widened(_gap(estimate, compute(sharpest(fitted), n, items, other)))
        if not all(leaf.has_every_value for leaf in fitted.simulated):
            unseen = min(UNSEEN * readings / fitted.simulated[0].draws, 1)
            channel = channel.widened(unseen * question.stakes(fitted, estimate.mean))
        if (error := channel.stderr[watched].max()) <= allowed or draws >= most:
            break
        draws *= 2 ** int(np.ceil(np.log2(min(1.2 * (error / allowed) ** 2, 256))))
    own = 0 if estimate.method == EXACT else estimate.covariance
    estimate = Estimate(estimate.mean, channel.covariance + own, MONTE_CARLO, estimate.warnings)
    if error <= allowed:
        return estimate.warn(*_channel_warnings(fitted, 1))
    return estimate.warn(
        *_channel_warnings(fitted, readings),
        "Simulating the channel stopped at its cap on work before it met the tolerance. "
        "The standard error is the one that was reached.",
    )


def _gained_past_horizon(
    model: Model, n: int, items: int, compute: Compute, settings: Settings, estimate: Estimate
) -> Array:
    """What the readings past the horizon add. All of it may come from the channel's noise."""
    if n * items <= (most := horizon(model)):
        return np.zeros(len(estimate.mean))
    settings = replace(settings, seed=(*settings.seed, 7))
    return _gap(estimate, compute(model, min(n, most), max(most // n, 1), settings))


def _gap(one: Estimate, other: Estimate) -> Array:
    """How far apart they are, beyond their noise."""
    noise = np.hypot(one.stderr, other.stderr)
    return np.maximum(np.abs(finite_or_zero(one.mean - other.mean)) - 2 * noise, 0)


def _channel_covariance(
    model: Model,
    n: int,
    items: int,
    compute: Compute,
    settings: Settings,
    estimate: Estimate,
) -> Array:
    """The mean square change under a Bayesian bootstrap, which includes the plug-in bias."""
    changes, noise = [], 0.0
    for replicate in range(96 if estimate.method == EXACT else 24):
        seed = (*settings.seed, 2, replicate)
        other = compute(perturbed(model, seed), n, items, replace(settings, seed=seed))
        changes.append(finite_or_zero(other.mean - estimate.mean))
        noise += other.stderr**2
    deviations = np.transpose(changes)
    if estimate.method == EXACT:
        return products(deviations, deviations) / len(changes)
    squares = deviations.var(axis=1, ddof=1) - noise / len(changes)
    bias = deviations.mean(axis=1) ** 2 - estimate.stderr**2
    variance = np.maximum(squares, 0) + np.maximum(bias, 0)
    return np.diag(variance) if estimate.covariance.ndim == 2 else variance


def _channel_warnings(model: Model, readings: int) -> list[str]:
    warnings = []
    for leaf in model.simulated:
        if leaf.counts.shape[1] == 1:
            warnings.append(
                f"{leaf.names[0]} took one value in all {leaf.draws:,} simulated measurements of "
                "each state. What its rarer values reveal is not counted, except in the error."
            )
        elif not leaf.counts.all() and not model.shares_likelihood:
            warnings.append(
                f"Some values of {leaf.names[0]} never came up in a state's {leaf.draws:,} "
                "simulated measurements. They count as rare; if they are far rarer, their effect "
                "is understated."
            )
    if readings > horizon(model):
        warnings.append(
            f"Past {horizon(model):,} readings, the noise in the simulated chances can pass for a "
            "leak. The standard error includes all that may be due to it."
        )
    return warnings
