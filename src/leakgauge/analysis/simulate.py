"""`simulate`: draw many inspections, and follow each one step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Unpack, overload

import numpy as np

from leakgauge import inference, limits
from leakgauge.analysis.request import Request, Spreading, StudyLike, is_named, opened
from leakgauge.analysis.statistics import FIELDS, summarised
from leakgauge.analysis.terms import IMPOSSIBLE, NO_ENTROPY, NO_MODE, REFUTED, inner_bias
from leakgauge.caller import checked_whole
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.inference import MONTE_CARLO, UNSEEN, Backend, ContinuousSecret, Secret
from leakgauge.measures.inspection import Paths, paths_of
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Floats, Ints, Rng, Values, finite_or_zero, is_text, joined_labels
from leakgauge.parallel.progress import in_turn
from leakgauge.parallel.streams import Stream, generator
from leakgauge.results.arrays import Trajectories
from leakgauge.results.details import Simulation
from leakgauge.results.result import defined
from leakgauge.results.rows import CaseRow, SimulateRow, Value

_MAY_MISS_LOSSES = (
    "The inspector's model is not the true one, so a case too rare to be drawn could cost them "
    "without limit. For the mean over all cases, use assess."
)
_WITHOUT_CHANNEL_ERROR = "The standard errors leave out that of the simulated chances."
_CHANNEL_COPIES = 12
_CHANNEL_CASES = 512
_RERUN_CASES = 64
_NOISY_CASES = (
    "The draws inside each case make much of the spread of its learning or entropy drop, so the "
    "medians and correlations are blurred."
)


class _Others(Spreading, total=False):
    cases: int
    measurements: int | None
    items: int


@overload
def simulate(
    study: StudyLike, *, by_case: Literal[False] = False, **others: Unpack[_Others]
) -> Simulation[SimulateRow]: ...
@overload
def simulate(
    study: StudyLike, *, by_case: Literal[True], **others: Unpack[_Others]
) -> Simulation[CaseRow]: ...
@overload
def simulate(study: StudyLike, *, by_case: bool, **others: Unpack[_Others]) -> Simulation[Any]: ...
def simulate(
    study: StudyLike,
    *,
    cases: int = 1000,
    measurements: int | None = None,
    items: int = 1,
    by_case: bool = False,
    **options: Unpack[Spreading],
) -> Simulation[Any]:
    """Learning, entropy drop, MAP error and span after each measurement of drawn inspections.

    With several `items`, a class-scope secret is followed item by item, each item measured
    `measurements` times. The result's `trajectories` hold every case as arrays.
    """
    cases = checked_whole("cases", cases, 1)
    items = checked_whole("items", items, 1, limits.ITEMS)
    if measurements is not None:
        checked_whole("measurements", measurements, 1, limits.MEASUREMENTS)
    rows: list[SimulateRow | CaseRow] = []
    trajectories = {}
    with opened(study, options, Spreading, measurements=measurements) as request:
        for protocol, secrets in _runs(request, items, is_named(options, "secret")):
            schedule = Schedule(max(request.counts(protocol, "measurements")), items)
            _check_size(cases * schedule.length * len(secrets), by_case)
            backend = request.for_inspections(
                protocol, secrets, is_leg=request.scenario(protocol).is_staged
            )
            backend = backend.stepwise(schedule.steps)
            entries = sum(len(s.pattern.values) for s in backend.secrets if s.pattern)
            _check_size(cases * schedule.length * entries // 4, by_case, "a quarter of the entries")
            backend = inference.fitted_for_inspections(backend, request.effort, schedule.readings)
            run = _Run(request, backend, schedule)
            rng = generator(*request.effort.seed, Stream.CASES)
            errors = np.zeros(len(secrets)) if by_case else run.channel_errors(cases)
            followed, bias = run.followed(backend, cases, rng)
            shuffle = rng.permutation(cases)  # so that any part of the cases is a fair sample
            each = zip(backend.secrets, followed, errors, run.inner_noise(cases), strict=True)
            for secret, found, error, noise in each:
                trajectories[protocol, secret.name] = found
                keys = [
                    {
                        "protocol": protocol,
                        "secret": secret.name,
                        **step._asdict(),
                        "method": MONTE_CARLO,
                        "warnings": (
                            *backend.warnings_at(step),
                            *_warnings(k, drop, backend, by_case),
                            *_inner_warnings(secret, np.array([k, drop]), own[:2], nats),
                        ),
                    }
                    for step, k, drop, own, nats in zip(
                        schedule.steps,
                        found.learning.T,
                        found.entropy_drop.T,
                        noise,
                        bias,
                        strict=True,
                    )
                ]
                if not by_case:
                    rows += _summary_rows(run.summaries(secret, found, error, bias), keys, cases)
                _shuffle(found, shuffle)
                rows += (
                    _case_rows(
                        found, keys, np.hypot(noise, np.outer(bias, [1, 1, 0]) / request.nats)
                    )
                    if by_case
                    else []
                )
        caption = f"{cases:,} simulated inspections; learning and entropy drop in {request.unit}."
        return Simulation(
            rows=tuple(rows), trajectories=trajectories, **request.result_fields(caption)
        )


@dataclass(frozen=True)
class _Run:
    request: Request
    backend: Backend
    schedule: Schedule

    def followed(self, backend: Backend, cases: int, rng: Rng) -> tuple[list[Trajectories], Floats]:
        """Each secret's, and the bound on the bias at each step."""
        effort, items, nats = self.request.effort, self.schedule.items, self.request.nats
        inspections = backend.inspections(self.schedule, cases, rng, effort)
        paths, bias = paths_of(inspections, self.schedule.length, effort.workers)
        pairs = zip(backend.secrets, paths, strict=True)
        return [_trajectories(secret, own, items, nats) for secret, own in pairs], bias

    def inner_noise(self, cases: int) -> Floats:
        """[secrets, steps, 3]: the typical error of one case's learning, entropy drop and span."""
        seed, runs = self.request.effort.seed, []
        if not self.backend.draws_inside:
            return np.zeros((len(self.backend.secrets), self.schedule.length, 3))
        for copy in inference.reruns(self.backend, seed, 2):
            rng = generator(*seed, Stream.BOOTSTRAP_CASES)
            found, _ = self.followed(copy, int(np.clip(cases // 8, 8, _RERUN_CASES)), rng)
            spans = (0 * x.learning if x.span is None else x.span for x in found)
            runs.append([[x.learning, x.entropy_drop, next(spans)] for x in found])
        gaps = finite_or_zero(np.diff(runs, axis=0)[0])
        return np.asarray(np.sqrt(np.square(gaps).mean(axis=2) / 2).swapaxes(1, 2))

    def channel_errors(self, cases: int) -> Floats:
        """[secrets, steps, fields]: the change when the same draws meet perturbed channels."""
        seed, cases = self.request.effort.seed, min(cases, _CHANNEL_CASES)

        def means(copy: Backend) -> Floats:
            followed, _ = self.followed(copy, cases, generator(*seed, Stream.BOOTSTRAP_CASES))
            return np.array([summarised(found)[:, :, 0] for found in followed])

        return inference.inspection_errors(self.backend, means, seed, _CHANNEL_COPIES, sharp=False)

    def summaries(
        self, secret: Secret, found: Trajectories, channel_error: Floats, bias: Floats
    ) -> Floats:
        """Those of `summarised`, with the errors that the spread of the cases does not show."""
        summaries = summarised(found)
        values, errors = summaries[:, :, 0], summaries[:, :, 1]
        errors[:] = np.hypot(errors, channel_error)
        errors[:, :4] = np.hypot(errors[:, :4], bias[:, None] / self.request.nats)
        if self.backend.has_surprises:  # a case that was not drawn might teach all or nothing
            at_stake = min(secret.prior_surprise, secret.at_stake)
            unseen = UNSEEN * at_stake / self.request.nats / len(found.actual)
            errors[:, 0] = np.maximum(errors[:, 0], unseen * np.isfinite(values[:, 0]))
        early = max(sum(step.readings <= self.backend.horizon for step in self.schedule.steps), 1)
        late = finite_or_zero(values[early:] - values[early - 1])
        errors[early:] = np.hypot(errors[early:], late)
        return summaries


def _runs(request: Request, items: int, chosen: bool) -> Iterator[tuple[str, list[str]]]:
    """Each protocol with its secrets; one by one, if the inspector picks settings for each."""
    for protocol in in_turn(request.protocols, "protocols"):
        secrets = _followed(request, protocol, items, chosen)
        for own in [[name] for name in secrets] if request.has_choices(protocol) else [secrets]:
            yield protocol, own


def _followed(request: Request, protocol: str, items: int, chosen: bool) -> list[str]:
    """Over several items, only a secret of the class has one value to follow."""
    if items == 1:
        return request.secrets
    fitting = request.class_secrets(protocol)
    if not fitting or (chosen and fitting != request.secrets):
        unfit = next(secret for secret in request.secrets if secret not in fitting)
        raise InputError(
            "items",
            f"follows a class-scope secret item by item, and {shown(unfit)} has item scope. "
            'Choose a secret made of variables with scope = "class", or leave items at 1.',
        )
    return fitting


def _check_size(points: int, by_case: bool, of: str = "secrets") -> None:
    most = limits.TRAJECTORY_POINTS // (4 if by_case else 1)
    if points > most:
        raise TooLargeError(
            "cases",
            f"cases x steps x {of} is {points:,}, and the limit is {most:,}. "
            "Use fewer cases or measurements, or one secret.",
        )


def _warnings(learning: Floats, drop: Floats, backend: Backend, by_case: bool) -> tuple[str, ...]:
    found = {
        _WITHOUT_CHANNEL_ERROR: by_case and backend.is_estimated,
        _MAY_MISS_LOSSES: not (by_case or backend.allows_truth),
        IMPOSSIBLE: np.isnan(learning).any(),
        REFUTED: np.isneginf(learning).any(),
        NO_ENTROPY: (np.isnan(drop) & ~np.isnan(learning)).any(),
    }
    return tuple(warning for warning, applies in found.items() if applies)


def _inner_warnings(secret: Secret, values: Floats, noise: Floats, bias: float) -> tuple[str, ...]:
    is_joint = isinstance(secret, ContinuousSecret) and len(secret.entries) > 1
    is_noisy = noise.any() and (noise > 0.01 + 0.3 * finite_or_zero(values).std(axis=1)).any()
    return (*[NO_MODE] * is_joint, *[_NOISY_CASES] * bool(is_noisy), *inner_bias(bias))


def _trajectories(secret: Secret, paths: Paths, items: int, nats: float) -> Trajectories:
    (actual,), learning, drop, mode, span = paths
    pattern, numeric, level = secret.pattern, secret.numbers is not None, secret.prior_entropy
    if isinstance(secret, ContinuousSecret):
        numeric, level, guess = secret.is_one_number, np.nan, mode
        true = np.column_stack(secret.decoded(actual))
        true = true[:, 0] if numeric else true
    elif pattern:
        actual = pattern.of_actual(actual)
        true, guess = pattern.at(actual), pattern.at(mode)
    else:
        true, guess = (np.array(secret.values)[places] for places in (actual, mode))
    undefined, error = np.isnan(learning), np.full(drop.shape, np.nan)
    for step in range(len(mode)):
        if numeric or pattern or secret.is_listed:
            wrong = np.abs(guess[step] - true) if numeric else mode[step] != actual
            error[step] = wrong.mean(axis=1) if pattern else wrong
        for measure in (learning[step], drop[step]):
            measure[:] = np.where(np.abs(measure) < 1e-12, 0, measure / nats)
    error[undefined], guess[undefined] = np.nan, "" if is_text(guess) else np.nan
    return Trajectories(
        step_name="items" if items > 1 else "measurements",
        actual=true,
        learning=learning.T,
        entropy_drop=drop.T,
        map=guess.swapaxes(0, 1),
        map_error=error.T,
        span=span.T if numeric else None,
        initial_inaccuracy=secret.initial_inaccuracy / nats,
        prior_entropy=level / nats,
    )


def _shuffle(found: Trajectories, order: Ints) -> None:
    """In place, since the arrays are large."""
    for array in vars(found).values():
        if isinstance(array, np.ndarray):
            for step in [array] if array.ndim == 1 else array.swapaxes(0, 1):
                step[:] = step[order]


def _summary_rows(
    summaries: Floats, keys: list[dict[str, Any]], cases: int
) -> Iterator[SimulateRow]:
    for key, (means, errors) in zip(keys, summaries.swapaxes(1, 2).tolist(), strict=True):
        values: dict[str, Any] = dict(zip(FIELDS, map(defined, means), strict=True))
        if cases < 30:
            key["warnings"] += ("With under 30 cases, the standard errors are rough. Draw more.",)
        yield SimulateRow(**key, **values, stderr=dict(zip(FIELDS, errors, strict=True)))


def _as_values(values: Values) -> list[Value]:
    """A pattern is text, with commas between its entries."""
    return list(map(joined_labels, values.tolist()) if values.ndim > 1 else values.tolist())


def _case_rows(
    found: Trajectories, keys: list[dict[str, Any]], errors: Floats
) -> Iterator[CaseRow]:
    stderrs = [
        dict(zip(("learning", "entropy_drop", "span"), x, strict=True)) for x in errors.tolist()
    ]
    spans = np.full(found.learning.shape, np.nan) if found.span is None else found.span
    for case, actual in enumerate(_as_values(found.actual)):
        own = (x[case].tolist() for x in (found.learning, found.entropy_drop, spans))
        columns = *own, _as_values(found.map[case]), stderrs
        for key, learning, drop, span, guess, stderr in zip(keys, *columns, strict=True):
            yield CaseRow(
                **key,
                case=case + 1,
                actual=actual,
                learning=defined(learning),
                entropy_drop=defined(drop),
                map=None if defined(learning) is None or guess != guess else guess,
                span=defined(span),
                stderr=stderr,
            )
