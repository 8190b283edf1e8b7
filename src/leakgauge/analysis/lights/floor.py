"""The floor of one protocol, secret and count, beside the protocol's own rule."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice, tee

from leakgauge.analysis.lights.channel import LightChannel
from leakgauge.analysis.lights.fitting import SETTLED, Fitting, Found, with_figures
from leakgauge.analysis.request import Request
from leakgauge.errors import InputError
from leakgauge.inference import MONTE_CARLO, Estimate, Query, answer
from leakgauge.measures.least_light import Programme
from leakgauge.measures.light import OwnLight
from leakgauge.model.scenario import Schedule, check_rule
from leakgauge.results.rows import BarrierRow

_SETS, _MANY_NODES = 7, 400
_ONE_MEMBER = (
    "The hoax {} has one member, so the light may pass every other cheat, even a cruder one. "
    "Give it a range with 'any', or the floor may be far too low."
)
_UNSETTLED = (
    "The nodes for the continuous secret reached their limit before the figures had settled. "
    "The gap and the errors include the last change, but may be too small."
)


def floors_of(request: Request, protocol: str, secret: str) -> Iterator["Floor"]:
    channel = LightChannel.of(request, protocol, secret)
    soundness, hoaxes = channel.soundness, request.study.hoaxes
    notes = [*soundness.about_items("barrier"), *(w for h in hoaxes for w in soundness.warnings(h))]
    notes += [
        _ONE_MEMBER.format(hoax) for hoax in hoaxes if len(soundness.hoaxes.places(hoax)) == 1
    ]
    for n in request.counts(protocol, "measurements"):
        yield Floor(channel, n, [*channel.assessed.warnings_at(Schedule(n)), *notes])


@dataclass
class Floor:
    """One protocol and secret after n measurements."""

    channel: LightChannel
    n: int
    notes: list[str]

    def __post_init__(self) -> None:
        is_sampled = self.channel.soundness.effort.method == MONTE_CARLO
        (self._on_nodes,) = tee(
            islice(self.channel.on_nodes(self.n), 0 if is_sampled else _SETS), 1
        )
        self._own: dict[LightChannel, Estimate] = {}

    def light(self, detection: float, false_alarm: float) -> Found:
        """Where no exact sum has nodes, the channel without any gives what can be had."""
        with suppress(InputError):  # a fault of the study's own comes again
            rows: list[BarrierRow] = []
            for channel in copy(self._on_nodes):
                found = self._on(channel, detection, false_alarm)
                is_last = len(rows) + 1 == _SETS or channel.nodes[0].size > _MANY_NODES
                if rows and (row := _if_settled(rows[-1], found.row, is_last)):
                    return found._replace(row=row)
                rows.append(found.row)
        return self._on(self.channel, detection, false_alarm)

    def _on(self, channel: LightChannel, detection: float, false_alarm: float) -> Found:
        programme = channel.programme(detection, false_alarm)
        found = Fitting(channel, programme, self.n).found()
        row = self._with_own_rule(found.row, channel, programme)
        warnings = tuple(dict.fromkeys([*self.notes, *channel.warnings, *row.warnings]))
        return found._replace(row=replace(row, warnings=warnings))

    def _with_own_rule(
        self, row: BarrierRow, channel: LightChannel, programme: Programme
    ) -> BarrierRow:
        soundness = channel.soundness
        if not (rule := soundness.rule):
            return row
        try:
            if channel not in self._own:
                check_rule(rule.accept, soundness.hoaxes.truth, self.n)
                backend, rejection = rule.by_case(channel.scenario)
                measure = OwnLight(channel.rows, rejection, programme, channel.is_at_most)
                found = answer(backend, Query(measure, Schedule(self.n), soundness.effort))
                self._own[channel] = rule.finished(found, backend)
        except InputError as error:
            note = f"The protocol's own rule could not be judged: {error}"
            return replace(row, warnings=(*row.warnings, note))
        names = "rule_leak", "rule_completeness", "rule_detection"
        return with_figures(row, self._own[channel], names, programme, soundness.request.nats)


def _if_settled(before: BarrierRow, row: BarrierRow, is_last: bool) -> BarrierRow | None:
    """What moved between the last two sets of nodes goes into the gap, or into the errors."""
    names = ["rule_leak", "rule_completeness", "rule_detection"]
    names.append("floor" if row.feasible else "detection")
    moved = {
        name: abs(new - old) - 2 * math.hypot(row.stderr[name], before.stderr[name])
        for name in names
        if (new := getattr(row, name)) is not None and (old := getattr(before, name)) is not None
    }
    unsettled = {name: change for name, change in moved.items() if change > SETTLED}
    if unsettled or before.feasible != row.feasible:
        if not is_last:
            return None
        stderr = {name: math.hypot(row.stderr[name], x) for name, x in unsettled.items()}
        row = replace(row, stderr={**row.stderr, **stderr}, warnings=(*row.warnings, _UNSETTLED))
    return replace(row, gap=None if row.gap is None else row.gap + max(moved.get("floor", 0), 0))
