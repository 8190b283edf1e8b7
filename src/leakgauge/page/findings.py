"""Run the analyses that apply to a study, for its report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leakgauge import limits
from leakgauge.analysis.assess import assess
from leakgauge.analysis.barrier import barrier
from leakgauge.analysis.bounds import bounds
from leakgauge.analysis.compare import compare
from leakgauge.analysis.distributions import distributions_of
from leakgauge.analysis.objective import ranks_by_utility
from leakgauge.analysis.policy import policy
from leakgauge.analysis.request import Request, is_named
from leakgauge.analysis.simulate import simulate
from leakgauge.errors import InputError
from leakgauge.inference import EXACT
from leakgauge.measures.utility import secrets_in_utility
from leakgauge.page.candidates import Candidate, Requirements, Shortlist
from leakgauge.page.leaks import Leak, utility_leak, worst, worst_leak
from leakgauge.parallel.progress import in_turn
from leakgauge.results.arrays import AnyDistributions, Distributions
from leakgauge.results.details import Comparison, Simulation
from leakgauge.results.plots import grouped
from leakgauge.results.policies import Policies
from leakgauge.results.result import Result
from leakgauge.results.rows import AssessRow, BoundsRow, SimulateRow, ValueRow

_CASES, _COSTLY_CASES = 200, 32
"""Simulated inspections; fewer where each step draws integrals of its own."""
_COSTLY_FLOOR = (
    "Each sampled outcome needs integrals of its own, so it may take many minutes. "
    "'barrier' finds it."
)
_R = TypeVar("_R")


class Floor(NamedTuple):
    """No light on a candidate's readings that meets both rates leaks less than `least`."""

    candidate: Candidate
    least: float = 0.0
    error: float = 0.0
    gap: float = 0.0
    """One was found that leaks this much more."""

    @property
    def is_reached(self) -> bool:
        """A leak of 0 needs no search."""
        return Leak.of(self.candidate.assessed) == (0, 0, False)


@dataclass
class Findings:
    """Sections other than `assessed` are for each protocol's whole campaign: its largest counts."""

    request: Request
    assessed: Result[AssessRow]
    required: Requirements
    by_utility: bool
    options: Mapping[str, Any]
    within: float | None
    candidates: list[Candidate] = field(default_factory=list)
    floors: list[Floor] = field(default_factory=list)
    barriers: list[Result[Any]] = field(default_factory=list)
    cases: int = _CASES
    distributions: dict[str, AnyDistributions] = field(default_factory=dict)
    by_value: list[Result[ValueRow]] = field(default_factory=list)
    bounded: list[Result[BoundsRow]] = field(default_factory=list)
    simulated: list[Simulation[SimulateRow]] = field(default_factory=list)
    compared: list[Comparison] = field(default_factory=list)
    policies: list[Policies] = field(default_factory=list)
    guessed: list[Result[Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def campaign(self, protocol: str, secret: str) -> AssessRow:
        rows = grouped(self.assessed.rows, "protocol", "secret")[protocol, secret]
        return max(rows, key=lambda row: (row.items, row.measurements))

    def of_one_item(self, candidate: Candidate) -> AssessRow | None:
        rows = grouped(self.assessed.rows, "protocol", "secret", "measurements", "items")
        key = candidate.protocol, candidate.assessed.secret, candidate.measurements, 1
        return rows[key][0] if key in rows else None

    @property
    def results(self) -> list[Result[Any]]:
        others = (self.policies, self.by_value, self.bounded, self.compared, self.simulated)
        return [self.assessed, *chain(*others, self.barriers, self.guessed)]

    def attempt(self, section: str, compute: Callable[..., _R], **options: Any) -> list[_R]:
        try:
            return [compute(self.request.study, **options)]
        except InputError as error:
            self.left_out.append(f"{section} is left out. {error}")
            return []


def find(
    request: Request,
    doubt: float,
    required: Requirements,
    within: float | None,
    given: Mapping[str, Any],
) -> Findings:
    study, measurements, items = request.study, request.measurements, request.items
    options: dict[str, Any] = {**given, "constants": None}  # the study has them already
    assessed = assess(study, measurements=measurements, items=items, **options)
    by_utility = ranks_by_utility(request, is_named(options, "secret"))
    findings = Findings(request, assessed, required, by_utility, options, within)
    if any(request.scenario(protocol).continuous for protocol in request.protocols):
        findings.cases = _COSTLY_CASES
    few = []
    for secret in request.backend(request.protocols[0], prefers_listing=True).secrets:
        findings.distributions[secret.name] = found = distributions_of(request, secret)
        if (
            isinstance(found, Distributions)
            and 1 < np.count_nonzero(found.truth) <= limits.REPORT_VALUES
        ):
            few.append(secret.name)
    for protocol in in_turn(request.protocols, "protocols"):
        last = findings.campaign(protocol, request.secrets[0])
        own = options | {"protocol": protocol}
        counts = {"measurements": last.measurements, "items": last.items}
        if request.has_choices(protocol):
            findings.policies += findings.attempt(
                f"The policy for {protocol}", policy, measurements=measurements, items=items, **own
            )
        is_apart = request.scenario(protocol).has_vectors  # then only some may be refused
        for secrets in filter(None, [[name] for name in few] if is_apart else [few]):
            # Each value needs draws of its own, and these are only drawn, not quoted.
            rough = own | {"secret": secrets, "tolerance": 10 * request.tolerance}
            findings.by_value += findings.attempt(
                f"The leak by value for {protocol}", assess, by_value=True, **counts, **rough
            )
        findings.bounded += findings.attempt(
            f"The bounds for {protocol}", bounds, doubt=doubt, **counts, **own
        )
        own = {name: value for name, value in own.items() if name not in ("method", "tolerance")}
        lasting = request.class_secrets(protocol) if last.items > 1 else []
        steps = {"measurements": min(max(last.measurements, 10), limits.REPORT_STEPS)}
        if lasting:
            own = own | {"secret": lasting}
            steps = counts | {"items": min(last.items, limits.REPORT_STEPS)}
        findings.simulated += findings.attempt(
            f"The simulation of {protocol}", simulate, cases=findings.cases, **steps, **own
        )
    if study.hoaxes:
        own = options | {"measurements": measurements, "false_alarm": required.false_alarm}
        own |= {} if findings.by_utility else {"secret": request.secrets[0]}
        findings.compared = findings.attempt("Detection", compare, **own)
    findings.candidates = [*_candidates(findings, options)]
    for candidate in _with_floors(findings.candidates):
        findings.floors += _floor(findings, candidate, options)
    return findings


def _candidates(findings: Findings, options: Mapping[str, Any]) -> Iterator[Candidate]:
    """`compare` judges one item. A campaign leaks more, so the leak is that of its most items."""
    request, rows = findings.request, findings.assessed.rows
    if findings.by_utility and (more := {*secrets_in_utility(request.study)} - {*request.secrets}):
        counts: dict[str, Any] = {"measurements": request.measurements, "items": request.items}
        rows += assess(request.study, **{**options, **counts, "secret": sorted(more)}).rows
    compared = (row for result in findings.compared for row in result.rows)
    hoaxes = grouped(compared, "protocol", "measurements")
    for key, group in grouped(rows, "protocol", "measurements").items():
        last = [row for row in group if row.items == max(other.items for other in group)]
        chosen = [row for row in last if row.secret in request.secrets]
        leak = utility_leak(request, last) if findings.by_utility else worst_leak(chosen)
        yield Candidate(worst(chosen), leak, hoaxes.get(key, []), findings.required)


def _with_floors(candidates: Sequence[Candidate]) -> list[Candidate]:
    """A floor is costly, so only the leader has one, and another protocol that tells more."""
    first = Shortlist.of(candidates).first
    if first and Floor(first).is_reached:
        return [first]
    telling = [candidate for candidate in candidates if candidate.telling]
    most = max(telling, key=lambda c: (round(c.joint or 0, 6), c.leak.rank), default=None)
    return [
        *filter(None, [first, None if first and most and most.protocol == first.protocol else most])
    ]


def _floor(findings: Findings, candidate: Candidate, options: Mapping[str, Any]) -> list[Floor]:
    if Floor(candidate).is_reached:
        return [Floor(candidate)]
    section, is_sampled = f"The floor for {candidate.protocol}", candidate.assessed.method != EXACT
    if is_sampled and findings.request.scenario(candidate.protocol).continuous:
        findings.left_out.append(f"{section} is left out. {_COSTLY_FLOOR}")
        return []
    own = {**options, "protocol": candidate.protocol, "secret": candidate.assessed.secret}
    found = findings.attempt(
        section,
        barrier,
        detection=findings.required.detection,
        false_alarm=findings.required.false_alarm,
        measurements=candidate.measurements,
        **own,
    )
    findings.barriers += found
    rows = (row for result in found for row in result.rows)
    return [
        Floor(candidate, max(row.floor - row.gap, 0), row.stderr["gap"], row.gap)
        for row in rows
        if row.floor is not None and row.gap is not None
    ]
