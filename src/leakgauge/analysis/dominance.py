"""`compare --dominance`: whether one protocol leaks no more than another, whoever inspects."""

from collections.abc import Iterator
from functools import cache
from itertools import permutations

from leakgauge.analysis.channel import ChannelOf
from leakgauge.analysis.request import Request
from leakgauge.caller import argument, option
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.inference import EXACT
from leakgauge.measures.refinement import TOLERANCE, Refinement, refinement
from leakgauge.numerics import Floats
from leakgauge.parallel.progress import in_turn
from leakgauge.results.channels import Channel
from leakgauge.results.guesses import Dominance
from leakgauge.results.rows import DominanceRow

_SUMMED_TO, _INTEGRATED_TO = 1e-10, 2e-6
_UNDECIDED = (
    "Neither could be shown: the channels have too many outcomes for the whole linear programme, "
    "or the answer lies within rounding. Use fewer measurements, or round the readings."
)

_Side = tuple[str, int]


def dominance_of(request: Request) -> Dominance:
    if len(request.protocols) < 2:
        raise InputError(
            argument("dominance"),
            f"compares protocols, and there is only {shown(request.protocols[0])}. Add another "
            f"to the study, or name two with {option('protocol')}.",
        )
    caption = (
        "Whether a protocol leaks no more than another about one item, under every prior and gain, "
        f"to within {TOLERANCE:g} in probability. If not, some gain from 0 to 1 is higher by "
        "excess or more."
    )
    rows = [row for secret in request.secrets for row in _rows(request, secret)]
    return Dominance(rows=tuple(rows), **request.result_fields(caption))


def _pairs(request: Request) -> Iterator[tuple[_Side, _Side]]:
    """At each count that the two share; if there is none, at their largest."""
    for one, other in permutations(request.protocols, 2):
        own, theirs = (request.counts(name, "measurements") for name in (one, other))
        counts = [(n, n) for n in own if n in theirs] or [(max(own), max(theirs))]
        yield from (((one, n), (other, m)) for n, m in counts)


def _rows(request: Request, secret: str) -> Iterator[DominanceRow]:
    sources = {protocol: ChannelOf(request, protocol, secret) for protocol in request.protocols}

    @cache
    def listed(protocol: str, measurements: int) -> Channel | str:
        """Or why there is none."""
        if sources[protocol].is_continuous:
            return (
                f"{protocol} shows a continuous reading, so its channel cannot be listed. Hide it, "
                "and show it rounded."
            )
        try:
            return sources[protocol].after(measurements)
        except TooLargeError as error:
            return f"{protocol} {error.message}"

    for one, other in in_turn([*_pairs(request)], "pairs"):
        found, sides = Refinement(None, 0.0), [listed(*one), listed(*other)]
        warnings = [w for x in sides for w in ([x] if isinstance(x, str) else x.warnings)]
        if isinstance(sides[0], Channel) and isinstance(sides[1], Channel):
            is_integrated = any(sources[p].backend.scenario.continuous for p, _ in (one, other))
            noise = _INTEGRATED_TO if is_integrated else _SUMMED_TO
            noise += 2 * (sides[0].cut_off + sides[1].cut_off)
            found = refinement(*_alike(sides[0], sides[1]), noise)
            warnings += [_UNDECIDED] * (found.holds is None)
        yield DominanceRow(
            secret=secret,
            protocol=one[0],
            measurements=one[1],
            other=other[0],
            other_measurements=other[1],
            leaks_no_more=found.holds,
            excess=None if found.holds is None else found.excess,
            method=None if found.holds is None else EXACT,
            stderr={},
            warnings=tuple(dict.fromkeys(warnings)),
        )


def _alike(one: Channel, other: Channel) -> tuple[Floats, Floats]:
    """The true rows of the values that both have."""
    theirs = {value: place for place, value in enumerate(other.rows)}
    own = [place for place, value in enumerate(one.rows) if value in theirs]
    return one.true[own], other.true[[theirs[one.rows[place]] for place in own]]
