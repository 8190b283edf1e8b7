"""Run the analyses that apply to a study, for its report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from leakgauge import limits
from leakgauge.analysis.assess import assess
from leakgauge.analysis.bounds import bounds
from leakgauge.analysis.compare import compare
from leakgauge.analysis.distributions import distributions_of
from leakgauge.analysis.policy import policy
from leakgauge.analysis.request import Request
from leakgauge.analysis.simulate import simulate
from leakgauge.errors import InputError
from leakgauge.results.arrays import AnyDistributions, Distributions
from leakgauge.results.details import Comparison, Simulation
from leakgauge.results.plots import grouped
from leakgauge.results.policies import Policies
from leakgauge.results.result import Result
from leakgauge.results.rows import AssessRow, BoundsRow, SimulateRow, ValueRow

_CASES, _COSTLY_CASES = 200, 32
"""Simulated inspections; fewer where each step draws integrals of its own."""
_R = TypeVar("_R")


@dataclass
class Findings:
    """Sections other than `assessed` are for each protocol's whole campaign: its largest counts."""

    request: Request
    assessed: Result[AssessRow]
    cases: int = _CASES
    distributions: dict[str, AnyDistributions] = field(default_factory=dict)
    by_value: list[Result[ValueRow]] = field(default_factory=list)
    bounded: list[Result[BoundsRow]] = field(default_factory=list)
    simulated: list[Simulation[SimulateRow]] = field(default_factory=list)
    compared: list[Comparison] = field(default_factory=list)
    policies: list[Policies] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def campaign(self, protocol: str, secret: str) -> AssessRow:
        rows = grouped(self.assessed.rows, "protocol", "secret")[protocol, secret]
        return max(rows, key=lambda row: (row.items, row.measurements))

    @property
    def results(self) -> list[Result[Any]]:
        others = (self.policies, self.by_value, self.bounded, self.compared, self.simulated)
        return [self.assessed, *(result for results in others for result in results)]

    def attempt(self, section: str, compute: Callable[..., _R], **options: Any) -> list[_R]:
        try:
            return [compute(self.request.study, **options)]
        except InputError as error:
            self.left_out.append(f"{section} is left out. {error}")
            return []


def find(request: Request, doubt: float, false_alarm: float, given: Mapping[str, Any]) -> Findings:
    study, measurements, items = request.study, request.measurements, request.items
    options: dict[str, Any] = {**given, "constants": None}  # the study has them already
    findings = Findings(request, assess(study, measurements=measurements, items=items, **options))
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
    for protocol in request.protocols:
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
        if study.utility is None:
            options["secret"] = request.secrets[0]
        findings.compared = findings.attempt(
            "Detection", compare, measurements=measurements, false_alarm=false_alarm, **options
        )
    return findings
