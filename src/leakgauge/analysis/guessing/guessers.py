"""Put each secret of a backend in a group that can say how well it is guessed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from leakgauge.analysis.guessing.groups import ContinuousGroup, Figures, Group, ListedGroup
from leakgauge.analysis.guessing.product import Product
from leakgauge.inference import Backend, ContinuousSecret, Effort, Refusal, backend_for
from leakgauge.measures.guessing import Aim
from leakgauge.model.scenario import Schedule


class Guessers(Group):
    """For all of a backend's secrets. One that no group takes has no fields."""

    def __init__(self, backend: Backend, aims: Sequence[Aim], effort: Effort) -> None:
        self._count, self._groups = len(aims), list[tuple[list[int], Group]]()
        for places, own in backend.apart():
            own_aims = [replace(aims[place], place=at) for at, place in enumerate(places)]
            for members, group in _groups(own, own_aims, effort):
                self._groups.append(([places[aim.place] for aim in members], group))

    @cached_property
    def before(self) -> list[Figures]:
        return self._in_order(lambda group: group.before)

    def after(self, schedule: Schedule) -> list[Figures]:
        return self._in_order(lambda group: group.after(schedule))

    def _in_order(self, figures_of: Callable[[Group], list[Figures]]) -> list[Figures]:
        found = dict.fromkeys(range(self._count), Figures())
        for places, group in self._groups:
            found |= zip(places, figures_of(group), strict=True)
        return list(found.values())


@dataclass
class _Followed(Group):
    """A long pattern under stages. Only the backend that follows a schedule knows its parts."""

    backend: Backend
    aim: Aim
    effort: Effort

    @property
    def before(self) -> list[Figures]:
        group, _ = self._following(Schedule(1))
        return group.before if group else [Figures()]

    def after(self, schedule: Schedule) -> list[Figures]:
        group, own = self._following(schedule)
        return group.after(own) if group else [Figures()]

    def _following(self, schedule: Schedule) -> tuple[Group | None, Schedule]:
        follower, own = self.backend.following(schedule)
        return next((group for _, group in _groups(follower, [self.aim], self.effort)), None), own


def _groups(
    backend: Backend, aims: Sequence[Aim], effort: Effort
) -> Iterator[tuple[list[Aim], Group]]:
    listed, continuous = [], []
    for aim, secret in ((aim, backend.secrets[aim.place]) for aim in aims):
        parts = [] if isinstance(found := backend.parts(aim.place), Refusal) else found
        if isinstance(secret, ContinuousSecret):
            continuous += [aim] * secret.is_one_number
        elif secret.is_listed and [count for count, _ in parts] != [1]:
            listed.append(aim)
        elif parts:  # the other entries tell nothing of these
            alone = [replace(aim, place=0)]
            each = [(count, ListedGroup(backend_for(x), alone, effort)) for count, x in parts]
            yield [aim], each[0][1] if secret.is_listed else Product(each, effort)
        elif backend.following(Schedule(1))[0] is not backend:
            yield [aim], _Followed(backend, aim, effort)
    if listed:
        yield listed, ListedGroup(backend, listed, effort)
    if continuous:
        yield continuous, ContinuousGroup(backend, continuous, effort)
