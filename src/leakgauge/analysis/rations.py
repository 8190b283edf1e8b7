"""Someone who gives `bounds` a delta or neighbours wants epsilon, and not to wait for the rest."""

from dataclasses import dataclass, replace

from leakgauge.caller import option
from leakgauge.inference import MONTE_CARLO, Backend, Effort, Query, Refusal
from leakgauge.measures.channel import WholeChannel
from leakgauge.measures.learning import Learning
from leakgauge.model.scenario import Schedule

SUM_TERMS = 3e7
DRAW_TERMS = 5e5
SEARCH_TERMS = 4e8
"""In one step of the search over a channel: its entries times its rows."""


def too_long() -> str:
    return (
        f"it would hold epsilon up. Ask again without {option('delta')} and "
        f"{option('neighbours')}, which change no other field."
    )


def rationed(effort: Effort) -> Effort:
    """A long sum gives way to sampling."""
    return replace(effort, most_terms=SUM_TERMS)


def draws_are_slow(backend: Backend, schedule: Schedule, effort: Effort) -> bool:
    for _, own in backend.apart():
        follower, followed = own.following(schedule)
        if follower.is_estimated:  # it has no epsilon to hold up
            return False
        query = Query(Learning(1, follower.shares_likelihood), follower.linked(followed), effort)
        if isinstance(plan := follower.plan(query, MONTE_CARLO), Refusal) or plan.cost > DRAW_TERMS:
            return True
    return False


@dataclass(frozen=True, eq=False)
class SmallChannel(WholeChannel):
    def too_many(self, outcomes: int) -> Refusal | None:
        is_small = outcomes * len(self.log_q) ** 2 <= SEARCH_TERMS
        return super().too_many(outcomes) or (None if is_small else Refusal(too_long()))
