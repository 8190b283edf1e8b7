"""Fit the simulated channels, and carry their error into each result by a Bayesian bootstrap."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference import timing
from leakgauge.inference.allotment import Allotment
from leakgauge.inference.backend import Backend, Effort, Forecast, Query
from leakgauge.inference.estimate import EXACT, MONTE_CARLO, UNSEEN, Estimate, Refusal, products
from leakgauge.inference.measure import Answer
from leakgauge.inference.simulated import DRAWS_PER_READING, SimulatedChannel
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Floats, Rng, finite_or_zero
from leakgauge.parallel.streams import Seed, Stream, generator

_FIRST_DRAWS = 2**14
_FIRST_PARTICLES, _DRAWS_OF_A_PARTICLE = 256, 32
_COPIES = {EXACT: 64, MONTE_CARLO: 24}
"""In the bootstrap, by the method of each."""
_GLANCE = 24
"""Copies that are enough to show that the tolerance is far off."""
_HALVES, _PERTURBED = 32, 16
_TRIAL_NUMBERS = 2e6
_MARGIN, _STEPS = 1.2, 24
_WIDER_COPIES, _WIDER, _JUMP = 96, 1.5, 5.0
"""The furthest of the wider copies of a smooth figure is off by about four standard errors."""
_CAPPED = (
    "Simulating the channel stopped at its cap on work before it met the tolerance. "
    "The standard error is the one that was reached."
)


def fitted(backend: Backend, effort: Effort, draws: int | None = None) -> Backend:
    """The backend with each simulated channel estimated from so many draws in each state."""
    if not backend.simulated:
        return backend
    draws = min(draws or _first_draws(backend, 1), _most_draws(backend))
    seeds = ((*effort.seed, Stream.CHANNEL, draws, place) for place in count())
    return backend.remembered(
        (fitted, draws, effort.seed),
        lambda: backend.with_simulated(lambda own: own.fitted(draws, next(seeds), effort.workers)),
    )


def _first_draws(backend: Backend, readings: int) -> int:
    """Particles share the work, so each needs few."""
    least = _DRAWS_OF_A_PARTICLE if backend.particles else _FIRST_DRAWS
    return max(least, DRAWS_PER_READING * readings * backend.repeats)


def _with_particles(backend: Backend, effort: Effort, count: int) -> Backend:
    key = (_with_particles, count, effort.seed)
    return backend.remembered(key, lambda: backend.with_particles(count, effort.seed))


def _most_draws(backend: Backend) -> int:
    numbers = sum(channel.numbers_per_draw for channel in backend.simulated)
    if (most := int(limits.SIMULATED_NUMBERS / max(numbers, 1))) < (8 if backend.particles else 64):
        raise TooLargeError(
            backend.scenario.where,
            f"simulating each state once takes {numbers:.2g} numbers, and the limit for all draws "
            f"is {limits.SIMULATED_NUMBERS:.2g}. Use fewer values or shorter vectors.",
        )
    return most


def _copies(backend: Backend, seed: Seed, number: int) -> Iterator[tuple[Backend, Seed]]:
    """The bootstrap: copies whose channels the same draws could have come from."""
    return (_copy(backend, seed, place) for place in range(number))


def _copy(backend: Backend, seed: Seed, place: int, spread: float = 1.0) -> tuple[Backend, Seed]:
    rng = generator(*(own := (*seed, Stream.BOOTSTRAP, place)))
    return _perturbed(backend.halved(rng), rng, spread), own


def _perturbed(backend: Backend, rng: Rng, spread: float = 1.0) -> Backend:
    return backend.with_simulated(partial(SimulatedChannel.perturbed, rng=rng, spread=spread))


def _sharpest(backend: Backend) -> Backend:
    return backend.with_simulated(SimulatedChannel.at_its_sharpest)


def fitted_for_inspections(backend: Backend, effort: Effort, readings: int) -> Backend:
    """For following single inspections, where there is no tolerance to meet."""
    backend = backend.reseeded(effort.seed)
    if backend.particles:
        found = _with_particles(backend, effort, 2 * _FIRST_PARTICLES)
        found = fitted(found, effort, 2 * _first_draws(backend, readings))
        return replace(found, warnings=(*backend.warnings, *_particle_warnings(found, readings)))
    if not backend.simulated:
        return backend
    found = fitted(
        backend, effort, max(8 // len(backend.simulated), 1) * _first_draws(backend, readings)
    )
    name, draws = found.simulated[0].names[0], found.simulated[0].draws
    note = (
        f"The chances of {name} were estimated from {draws:,} simulated measurements "
        f"in each state, to ±{0.5 / draws**0.5:.1g} or better."
    )
    return replace(found, warnings=(*backend.warnings, note, *_warnings(found, readings)))


def reruns(backend: Backend, seed: Seed, count: int) -> Iterator[Backend]:
    """Copies of one that `draws_inside`, whose spread is the noise of those draws."""
    return (backend.reseeded((*seed, Stream.BOOTSTRAP, copy)) for copy in range(count))


def inspection_errors(
    backend: Backend, compute: Callable[[Backend], Floats], seed: Seed, copies: int, sharp: bool
) -> Floats:
    """The root mean square change of [secrets, ...] in the copies, and the sharpest if `sharp`."""
    if not backend.is_estimated:
        return np.zeros((len(backend.secrets), 1, 1))
    own, others = compute(backend), (copy for copy, _ in _copies(backend, seed, copies))
    squares = ((compute(copy) - own) ** 2 for copy in chain(others, [_sharpest(backend)] * sharp))
    return finite_or_zero(np.sqrt(sum(squares) / (copies + sharp)))


def _of_a_copy(effort: Effort) -> Effort:
    return replace(effort, tolerance=0.7 * effort.tolerance, most_terms=effort.most_terms / 32)


def forecast_with_channel(
    backend: Backend,
    query: Query[Answer],
    foresee: Callable[[Backend, Query[Answer]], Forecast | Refusal],
) -> Forecast | Refusal:
    """That of `with_channel_error`. A few draws show a channel's values, and its faults."""
    effort, readings = query.effort, query.schedule.readings
    numbers = sum(channel.numbers_per_draw for channel in backend.simulated)
    trial = fitted(backend, effort, int(np.clip(_TRIAL_NUMBERS / max(numbers, 1), 2, 1024)))
    if isinstance(each := foresee(trial, replace(query, effort=_of_a_copy(effort))), Refusal):
        return each
    draws = max(timing.usual_simulations(effort.tolerance, readings), _first_draws(backend, 1))
    copies = _HALVES + _PERTURBED if backend.particles else _COPIES[each.method]
    more = _FIRST_PARTICLES / backend.particles if backend.particles else 1
    fitting = timing.simulating(numbers * min(draws, _most_draws(backend)))
    return Forecast(MONTE_CARLO, fitting + (1 + copies) * each.seconds * math.sqrt(more))


def with_channel_error(
    backend: Backend, query: Query[Answer], compute: Callable[[Backend, Query[Answer]], Answer]
) -> Answer:
    """Fit the channels with more and more draws, until their error meets the tolerance."""
    measure, effort, readings = query.measure, query.effort, query.schedule.readings
    inner = _of_a_copy(effort)

    def again(copy: Backend, seed: Seed, schedule: Schedule = query.schedule) -> Answer:
        return compute(copy, Query(measure, schedule, replace(inner, seed=seed)))

    if backend.particles:
        return _with_particle_error(backend, query, again)
    draws, most = _first_draws(backend, 1), _most_draws(backend)
    allotment, steps = Allotment.even(fitted(backend, effort, draws)), 0
    while True:
        fit = allotment.fitted(effort.workers)
        estimate = again(fit, effort.seed)
        allowed = effort.tolerance * (1 if estimate.method == EXACT else 0.7)
        late = _late(fit, query, estimate, again)
        if measure.worst(late, estimate.mean) > allowed and draws < most:
            draws = max(2 ** _first_draws(backend, readings).bit_length(), 2 * draws)
            allotment = Allotment.even(fitted(backend, effort, draws))
            continue
        noise, furthest = _noise(fit, query, estimate, again)
        doubt = np.hypot(late, _of_rare_values(fit, query, estimate, again))
        error = noise.widened(doubt)
        if (largest := measure.worst(error.stderr, estimate.mean)) <= allowed or draws >= most:
            break
        # More draws in some states lessen the noise, but the doubt may need them in all.
        room = allowed**2 - measure.worst(doubt, estimate.mean) ** 2
        if estimate.method == EXACT and room > allowed**2 / 2 and (steps := steps + 1) <= _STEPS:
            variances = _variances(allotment, fit, furthest, query, again)
            factor = _MARGIN * measure.worst(noise.stderr, estimate.mean) ** 2 / room
            # A jump's error does not fall with the root of the draws, but all at once.
            if better := allotment.reducing(variances, min(factor, 8 if measure.jumps else 256)):
                allotment = better
                continue
            if variances.any():
                break
        growth = min(_MARGIN * (largest / allowed) ** 2, 256)
        draws *= 2 ** int(np.ceil(np.log2(growth)))
        allotment = Allotment.even(fitted(backend, effort, draws))
    own = 0 if estimate.method == EXACT else estimate.covariance
    estimate = replace(estimate, covariance=error.covariance + own, method=MONTE_CARLO)
    if largest <= allowed:
        return estimate.warn(*_warnings(fit, 1))
    return estimate.warn(*_warnings(fit, readings), _CAPPED)


def _of_rare_values(
    fit: Backend, query: Query[Answer], estimate: Answer, again: Callable[..., Answer]
) -> Floats:
    """The error from values that one state never gave, and from those that none did."""
    error = np.zeros(len(estimate.mean))
    if fit.shares_likelihood and not all(channel.counts.all() for channel in fit.simulated):
        error = _gap(estimate, again(_sharpest(fit), (*query.effort.seed, Stream.SHARPEST)))
    if all(channel.has_every_value for channel in fit.simulated):
        return error
    unseen = min(
        UNSEEN * query.schedule.readings * fit.repeats / min(x.draws for x in fit.simulated), 1
    )
    return np.hypot(error, unseen * query.measure.stakes(fit.secrets, estimate.mean))


def _noise(
    fit: Backend, query: Query[Answer], estimate: Answer, again: Callable[..., Answer]
) -> tuple[Estimate, list[Backend]]:
    """The bootstrap's error, and the copies that strayed most.

    A guess that the noise has made the best is so in most copies too, and its figures are off by a
    whole jump. Copies that stray further find it, and seldom add to the error of a smooth figure.
    """
    measure, seed = query.measure, query.effort.seed

    def at(spread: float, number: int) -> tuple[list[Answer], list[Backend]]:
        copies = [again(*_copy(fit, seed, place, spread)) for place in range(_GLANCE)]
        so_far = Estimate(estimate.mean, _covariance(estimate, iter(copies)), MONTE_CARLO)
        if spread > 1 or measure.worst(so_far.stderr, estimate.mean) < 2 * query.effort.tolerance:
            copies += [again(*_copy(fit, seed, place, spread)) for place in range(_GLANCE, number)]
        order = np.argsort([-_distance(query, copy, estimate) for copy in copies], kind="stable")
        furthest = order[: 3 if measure.jumps else 1].tolist()
        return copies, [_copy(fit, seed, place, spread)[0] for place in furthest]

    copies, furthest = at(1.0, _COPIES[estimate.method])
    noise = Estimate(estimate.mean, _covariance(estimate, iter(copies)), MONTE_CARLO)
    is_met = measure.worst(noise.stderr, estimate.mean) <= query.effort.tolerance
    if not (is_met and measure.jumps and estimate.method == EXACT):
        return noise, furthest
    copies, furthest = at(_WIDER, _WIDER_COPIES)
    jumps = np.abs(finite_or_zero([copy.mean for copy in copies] - estimate.mean)).max(axis=0)
    return noise.widened(np.sqrt(np.maximum((jumps / _JUMP) ** 2 - noise.stderr**2, 0))), furthest


def _distance(query: Query[Answer], one: Estimate, other: Estimate) -> float:
    return query.measure.worst(np.abs(finite_or_zero(one.mean - other.mean)), other.mean)


def _variances(
    allotment: Allotment,
    fit: Backend,
    copies: list[Backend],
    query: Query[Answer],
    again: Callable[..., Answer],
) -> Floats:
    """Each state's, at the copies that strayed most, since one side of a kink may be flat."""
    seed, rng = query.effort.seed, generator(*query.effort.seed, Stream.PILOT)

    def at(copy: Backend) -> Floats:
        base = again(copy, seed)
        return allotment.variances(fit, copy, lambda x: _distance(query, again(x, seed), base), rng)

    return np.asarray(np.mean([*map(at, copies)], axis=0))


def _with_particle_error(
    backend: Backend, query: Query[Answer], again: Callable[..., Answer]
) -> Answer:
    """Too few particles are noisy, and too few draws for each make them look more unlike than they
    are. Random halves show the noise, and perturbed copies the bias."""
    measure, effort, readings = query.measure, query.effort, query.schedule.readings
    count, draws = _FIRST_PARTICLES, _first_draws(backend, readings)
    while True:
        fit = fitted(own := _with_particles(backend, effort, count), effort, draws)
        estimate, rng = again(fit, effort.seed), generator(*effort.seed, Stream.HALVES)
        seeds = ((*effort.seed, Stream.HALVES, copy) for copy in range(_HALVES))
        halves = (again(fit.halved(rng), seed) for seed in seeds)
        noise = Estimate(estimate.mean, _covariance(estimate, halves), MONTE_CARLO)
        bias = _late(fit, query, estimate, again)
        if fit.simulated:
            copies = [again(_perturbed(fit, rng), effort.seed).mean for _ in range(_PERTURBED)]
            changes = finite_or_zero(copies - estimate.mean)
            # Particles that measure alike share their draws, whose noise then does not average out.
            shared = np.maximum(changes.var(axis=0, ddof=1) - estimate.stderr**2 / 2, 0)
            bias = np.sqrt(bias**2 + changes.mean(axis=0) ** 2 + shared)
        allowed = effort.tolerance * (1 if estimate.method == EXACT else 0.7)
        spread, shift = (measure.worst(x, estimate.mean) for x in (noise.stderr, bias))
        is_met = math.hypot(spread, shift) <= allowed
        more, each = _enough(
            spread, shift, allowed, limits.PARTICLES / count, _most_draws(own) / draws
        )
        if is_met or more * each == 1:
            break
        count, draws = count * more, draws * each
    sampled = 0 if estimate.method == EXACT else estimate.covariance
    covariance = noise.widened(bias).covariance + sampled
    estimate = replace(estimate, covariance=covariance, method=MONTE_CARLO)
    return estimate.warn(
        *_particle_warnings(fit, 1 if is_met else readings), *[_CAPPED] * (not is_met)
    )


def _enough(
    spread: float, shift: float, allowed: float, most: float, room: float
) -> tuple[int, int]:
    """How many times more particles, up to the `most`, and draws for each. Together they may take
    `room` times the work. The spread falls with the root of one, and the shift with the other."""
    more = each = 1
    while math.hypot(spread / more**0.5, shift / each) > 0.9 * allowed and 2 * more * each <= room:
        if spread**2 / more > 1.5 * (shift / each) ** 2:
            if 2 * more > most:
                break
            more *= 2
        else:
            each *= 2
    return more, each


def _late(
    fit: Backend, query: Query[Answer], estimate: Answer, again: Callable[..., Answer]
) -> Floats:
    """All that the readings past the horizon add may be the channel's noise."""
    if query.schedule.readings <= fit.horizon:
        return np.zeros(len(estimate.mean))
    n = query.schedule.measurements
    early = Schedule(min(n, fit.horizon), max(fit.horizon // n, 1))
    return _gap(estimate, again(fit, (*query.effort.seed, Stream.HORIZON), early))


def _gap(one: Estimate, other: Estimate) -> Floats:
    """How far apart they are, beyond their noise."""
    noise = np.hypot(one.stderr, other.stderr)
    return np.asarray(np.maximum(np.abs(finite_or_zero(one.mean - other.mean)) - 2 * noise, 0))


def _covariance(estimate: Estimate, copies: Iterator[Estimate]) -> Floats:
    """The mean square change in the copies, which includes the plug-in bias."""
    means, errors = np.transpose([(copy.mean, copy.stderr) for copy in copies], (1, 2, 0))
    changes = finite_or_zero(means - estimate.mean[:, None])
    if estimate.method == EXACT:
        return np.asarray(products(changes, changes) / changes.shape[1])
    squares = changes.var(axis=1, ddof=1) - np.square(errors).mean(axis=1)
    bias = changes.mean(axis=1) ** 2 - estimate.stderr**2
    variance: Floats = np.maximum(squares, 0) + np.maximum(bias, 0)
    return np.diag(variance) if estimate.covariance.ndim == 2 else variance


def _warnings(backend: Backend, readings: int) -> Iterator[str]:
    for channel in backend.simulated:
        name, draws = channel.names[0], channel.draws
        if channel.counts.shape[1] == 1:
            yield (
                f"{name} took one value in all {draws:,} simulated measurements of each state. "
                "What its rarer values reveal is not counted, except in the error."
            )
        elif not channel.counts.all() and not backend.shares_likelihood:
            yield (
                f"Some values of {name} never came up in a state's {draws:,} simulated "
                "measurements. They count as rare; if they are far rarer, their effect is "
                "understated."
            )
    yield from _past_horizon(backend, readings)


def _particle_warnings(backend: Backend, readings: int) -> Iterator[str]:
    yield (
        f"A hidden reading that is taken once is stood for by {_FIRST_PARTICLES} or more draws in "
        "each state. Values of it that are rarer than those are not counted."
    )
    yield from _past_horizon(backend, readings)


def _past_horizon(backend: Backend, readings: int) -> Iterator[str]:
    if readings > backend.horizon:
        yield (
            f"Past {backend.horizon:,} readings, the noise in the simulated chances can pass for "
            "a leak. The standard error includes all that may be due to it."
        )
