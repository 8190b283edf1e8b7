"""`channel`: one protocol's channel from a secret to the outcomes, as labelled arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from leakgauge.analysis.evened import Channels, Evened
from leakgauge.analysis.request import Request, StudyLike, opened
from leakgauge.caller import argument, option
from leakgauge.errors import InputError, TooLargeError, listed
from leakgauge.inference import Query, Refusal, attempt
from leakgauge.measures.channel import EveryOutcome, LabelledChannel, WholeChannel
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Values, joined_labels
from leakgauge.results.channels import Channel
from leakgauge.results.rows import Value

_ON_NODES = (
    "A continuous reading has no list of outcomes, so the columns are the nodes of a quadrature. "
    "They give Shannon measures exactly, but those with a maximum in them, such as vulnerability, "
    "only nearly. For those, use guess, or round the reading."
)


def channel(
    study: StudyLike,
    *,
    protocol: str | None = None,
    secret: str | None = None,
    measurements: int | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Channel:
    """The true channel and the inspector's for one item, with both priors.

    Each of `protocol`, `secret` and `measurements` may be left out if the study has only one.
    """
    options = {"protocol": protocol, "secret": secret, "constants": constants}
    with opened(study, options, measurements=measurements) as request:
        protocol, secret = _one("protocol", request.protocols), _one("secret", request.secrets)
        count = _one("measurements", request.counts(protocol, "measurements"))
        return ChannelOf(request, protocol, secret).after(count)


def _one(name: str, found: Sequence[Any]) -> Any:
    if len(found) > 1:
        raise InputError(
            argument(name),
            f"a channel is for one, and there are several: {listed(found)}. "
            f"Choose one, as with {option(name, found[0])}.",
        )
    return found[0]


class ChannelOf:
    """One protocol's, for one secret."""

    def __init__(self, request: Request, protocol: str, secret: str) -> None:
        self.request, self.protocol, self.secret = request, protocol, secret
        self.backend = request.backend(protocol, [secret])
        self._channels = Channels(request.scenario(protocol, [secret]), self.backend, 0, "both")

    @property
    def is_continuous(self) -> bool:
        return any(kind.continuous for kind in self.backend.kinds.values())

    def after(self, measurements: int) -> Channel:
        schedule = Schedule(measurements)
        evened, found = self._listed(schedule)
        true, assumed = np.exp(found.true), np.exp(found.believed)
        has_true, has_assumed = true.any(axis=1), assumed.any(axis=1)
        true[~has_true], assumed[~has_assumed] = assumed[~has_true], true[~has_assumed]
        kept, secret = np.flatnonzero(has_true | has_assumed), evened.backend.secrets[0]
        sums = np.array([x[kept].sum(axis=1, keepdims=True) for x in (true, assumed)])
        columns = [_labels(x) for x in found.statistics.values()] or [[""]]
        warnings = [*self._warnings(evened, schedule), *found.warnings]
        if len(borrowed := np.flatnonzero(has_assumed & ~has_true)):
            values = listed((secret.values[place] for place in borrowed), 6)
            warnings.append(f"The truth rules out {values}, so the true rows are the inspector's.")
        return Channel(
            protocol=self.protocol,
            secret=self.secret,
            measurements=measurements,
            rows=tuple(secret.values[place] for place in kept),
            columns=tuple(columns[0] if len(columns) == 1 else zip(*columns, strict=True)),
            statistics=tuple(found.statistics),
            true=np.asfortranarray(true[kept] / sums[0]),
            assumed=np.asfortranarray(assumed[kept] / sums[1]),
            truth=np.exp(evened.log_p[kept]),
            prior=np.exp(evened.log_q[kept]),
            cut_off=float(np.abs(1 - sums).max()),
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def _listed(self, schedule: Schedule) -> tuple[Evened, LabelledChannel]:
        try:
            evened = self._channels.whole
        except TooLargeError as error:
            raise TooLargeError(
                self.backend.scenario.where, f"has no channel to list: {error.message}"
            ) from None
        query = Query(EveryOutcome(WholeChannel(evened.log_q)), schedule, self.request.effort)
        if isinstance(found := attempt(evened.backend, query), Refusal):
            raise TooLargeError(
                self.backend.scenario.where,
                f"has no channel to list: {found.reason} Use fewer measurements, outputs or "
                "values; assess and guess need no list.",
            )
        return evened, found

    def _warnings(self, evened: Evened, schedule: Schedule) -> Iterator[str]:
        yield from self.backend.warnings_at(schedule)
        yield from evened.backend.warnings
        yield from [_ON_NODES] * self.is_continuous
        if self.backend.scenario.chooser:
            yield "The inspector keeps the settings that their stated prior picks."
        if self.request.study.protocols[self.protocol].items != (1,):
            yield "The channel is that of one item, whatever 'items' says."


def _labels(statistic: Values) -> list[Value]:
    if statistic.shape[1] > 1:
        return [joined_labels(row) for row in statistic.tolist()]
    return list(statistic[:, 0].tolist())
