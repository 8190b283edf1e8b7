"""A record's readings, sorted into the items and the steps of an inspection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.analysis.letter_case import as_in_study
from leakgauge.caller import option
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.layout import Layout
from leakgauge.files.record import Record, Source, TableRecord, Vector, read_record
from leakgauge.inference import Kind, Readings
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.scenario import TRUTH, Rule, Scenario, Schedule
from leakgauge.model.syntax import reference
from leakgauge.model.values import position_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Ints, Values, is_text
from leakgauge.results.rows import Value

Items = dict[int | Value, Ints]


@dataclass(frozen=True, eq=False)
class Observed:
    """A step is one round of measurements; or before a verdict on hidden readings, all of them."""

    readings: Readings
    """A row for each step."""
    steps: Items
    """Each item's."""
    rows: Ints
    """For each step, where it starts in the record."""
    rounds: int = 1
    """Those in a step."""

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.rounds * max(map(len, self.steps.values())), len(self.steps))


def read_items(
    data: Source, layout: Layout, scenario: Scenario, kinds: Mapping[str, Kind]
) -> tuple[Record, Items]:
    names, only_vector = [*scenario.revealed, *scenario.worlds[TRUTH].variables, "item"], None
    match list(kinds.items()):
        case [(name, kind)] if kind.length is not None and not kind.text:
            only_vector = Vector(name, kind.length, kind.counts)
    record = read_record(data, layout, names, only_vector)
    return record, _items_in(record, scenario, kinds)


def _items_in(record: Record, scenario: Scenario, kinds: Mapping[str, Kind]) -> Items:
    """Each item's rows, in the order in which the items first appear."""
    truth = scenario.worlds[TRUTH]
    is_taken = "item" in (*scenario.revealed, *truth.variables)
    if is_taken or not isinstance(record, TableRecord) or not record.has("item"):
        if kinds and not any(truth.stage_of(name).is_repeated for name in scenario.revealed):
            return {row + 1: np.array([row]) for row in range(record.size)}
        return {1: np.arange(record.size)}
    labels, first, index = np.unique(record.items(), return_index=True, return_inverse=True)
    whole = not is_text(labels) and not (labels % 1).any()
    names = [int(label) if whole else label for label in labels.tolist()]
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
    return {names[place]: groups[place] for place in np.argsort(first)}


def _read(record: Record, world: World, name: str, kind: Kind) -> Values:
    readings = as_in_study(world, name, record.readings(name, kind.length, kind.text))
    return _in_cells(world.variables.get(name), readings)


def _in_cells(variable: VariableLaw | None, readings: Values) -> Values:
    """Move each reading of a variable to the middle of its cell."""
    if variable is None:
        return readings
    places = position_of(variable.values, variable.points, readings)
    return np.where(places >= 0, variable.points[places], readings)


def by_row(record: Record, items: Items, world: World, kinds: Mapping[str, Kind]) -> Observed:
    """Where the measurements are alike, each row is one."""
    readings = {name: _read(record, world, name, kind) for name, kind in kinds.items()}
    return Observed(readings, items, np.arange(record.size))


def one_for_each(
    record: Record, name: str, scope: str, values: Values, rows: Ints, items: Sequence[Ints]
) -> Ints:
    """Of the `values` in these rows, the place of each item's. One row is enough to give it."""
    owners = np.empty(record.size, int)
    for number, own in enumerate(items):
        owners[own] = 0 if scope == "class" else number
    found, first = np.unique(owners[rows], return_index=True)
    if len(lacking := np.setdiff1d(owners, found)):
        raise InputError(
            record.place(int(items[lacking[0]][0])),
            f"{name} is empty for this {scope}. Give it in one of its rows, or in all of them.",
        )
    before = first[owners[rows]]
    if len(changed := np.flatnonzero(~in_every_entry(values == values[before]))):
        old, new = (
            listed(np.ravel(values[x]).tolist(), 4) for x in (before[changed[0]], changed[0])
        )
        raise InputError(
            record.place(int(rows[changed[0]])),
            f"{name} changes from {old} to {new}, and it is drawn once for each "
            f"{scope}. Correct it, or tell the items apart in a column 'item'.",
        )
    return first[owners[[own[0] for own in items]]]


@dataclass(frozen=True, eq=False)
class ByStage:
    """Each item's readings [count, length] of each name. A cell with no reading is empty."""

    record: Record
    scenario: Scenario
    items: Items
    readings: Sequence[Readings]
    rows: Sequence[Mapping[str, Ints]]
    """The rows of the repeated ones."""

    @staticmethod
    def of(
        record: Record, items: Items, scenario: Scenario, kinds: Mapping[str, Kind]
    ) -> "ByStage":
        """Settings may be left out."""
        truth, groups = scenario.worlds[TRUTH], list(items.values())
        readings, rows = [dict[str, Values]() for _ in items], [dict[str, Ints]() for _ in items]
        for name, kind in kinds.items():
            if name in truth.settings and not record.has(name):
                continue
            filled, stage = record.filled(name), truth.stage_of(name)
            values = _read(record.take(filled) if len(filled) else record, truth, name, kind)
            if name in truth.settings:
                _check_settings(record, truth.variables[name], values, filled)
            if stage.is_repeated:
                place_of_row = np.full(record.size, -1)
                place_of_row[filled] = np.arange(len(filled))
                places = [own[own >= 0] for own in map(place_of_row.__getitem__, groups)]
            else:
                scope = "class" if stage.scope == "class" else "item"
                places = list(one_for_each(record, name, scope, values, filled, groups)[:, None])
            for own, of_rows, at in zip(readings, rows, places, strict=True):
                own[name] = values[at]
                of_rows |= {name: filled[at]} if stage.is_repeated else {}
        return ByStage(record, scenario, items, readings, rows)

    def rounds(self, stated: Sequence[int]) -> list[int]:
        """Each item's. `stated` are the counts that a verdict may have come after."""
        truth, found = self.scenario.worlds[TRUTH], []
        for own, rows in zip(self.items.values(), self.rows, strict=True):
            counts = {name: len(x) / truth.stage_of(name).repeats for name, x in rows.items()}
            if len({*counts.values()}) > 1 or any(x % 1 or not x for x in counts.values()):
                has = " and ".join(f"{len(x):,} of {name}" for name, x in rows.items())
                needs = " and ".join(f"{truth.stage_of(n).repeats:,} of {n}" for n in rows)
                raise InputError(
                    self.record.place(int(own[0])),
                    f"this item has {has}, and a round has {needs}. Give whole rounds.",
                )
            found.append(int(max(counts.values(), default=0)))
        if not self.scenario.verdicts:
            return [max(count, 1) for count in found]
        if not any(found) and len(stated) > 1:
            raise InputError(
                "measurements",
                f"the data do not say whether a verdict came after {listed(stated)} measurements. "
                f"Give one with {option('measurements')}.",
            )
        if len({*found}) > 1:
            raise InputError(
                self.record.place(0),
                f"the verdicts came after {listed(sorted({*found}))} measurements, and each count "
                "is a protocol of its own. Give the items of one count.",
            )
        return [count or stated[0] for count in found]

    @property
    def all_readings(self) -> Readings:
        return {name: np.vstack([own[name] for own in self.readings]) for name in self.readings[0]}

    def including(self, more: Sequence[Readings]) -> "ByStage":
        return replace(
            self, readings=[{**a, **b} for a, b in zip(self.readings, more, strict=True)]
        )

    def check_verdicts(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> None:
        """These follow from the other readings, so they can only be wrong."""
        truth, kind = self.scenario.worlds[TRUTH], Kind(None, False, False, True)
        given = ByStage.of(self.record, self.items, self.scenario, dict.fromkeys(names, kind))
        for rows, readings, own in zip(
            self.items.values(), self.readings, given.readings, strict=True
        ):
            for name, verdict in own.items():
                if verdict.item() != (passes := _passes(truth, name, readings, kinds)):
                    raise InputError(
                        self.record.place(int(rows[-1])),
                        f"{name} is {shown(verdict.item())}, and on this item's readings the rule "
                        f"gives {passes:d}. Correct the rows, or the rule.",
                    )

    def observed(self, rounds: Sequence[int]) -> Observed:
        stage_of, is_whole = self.scenario.worlds[TRUTH].stage_of, bool(self.scenario.verdicts)
        counts, parts, starts = (
            [1 if is_whole else n for n in rounds],
            dict[str, list[Values]](),
            [],
        )
        for count, own, readings, rows in zip(
            counts, self.items.values(), self.readings, self.rows, strict=True
        ):
            for name, x in readings.items():
                each = (
                    x.reshape(count, -1) if stage_of(name).is_repeated else x.repeat(count, axis=0)
                )
                parts.setdefault(name, []).append(each)
            firsts = [x[:: len(x) // count] for x in rows.values()]
            starts.append(np.min(firsts, axis=0) if firsts else own[:1])
        steps = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        return Observed(
            {name: np.concatenate(each) for name, each in parts.items()},
            dict(zip(self.items, steps, strict=True)),
            np.concatenate(starts),
            rounds[0] if is_whole else 1,
        )


def _check_settings(record: Record, setting: VariableLaw, values: Values, rows: Ints) -> None:
    if len(bad := np.flatnonzero(position_of(setting.values, setting.points, values[:, 0]) < 0)):
        raise InputError(
            record.place(int(rows[bad[0]])),
            f"{setting.name} is {shown(values[bad[0], 0].item())}, and the choices are "
            f"{listed(setting.points.tolist())}. Correct it, or add it to {setting.where}.",
        )


def _passes(world: World, verdict: str, readings: Readings, kinds: Mapping[str, Kind]) -> bool:
    accept, means = world.outputs[verdict].expressions[0], {}
    unread = {name: x for name, x in world.space.definitions.items() if name not in readings}
    space = replace(world.space, definitions=unread)
    for name in accept.names - world.base.constants.keys():
        used = {n: x for n, x in readings.items() if n in space.reached([name])}
        size = max(map(len, used.values()), default=1)
        columns = {n: np.resize(x, (size, x.shape[1])) for n, x in used.items()}
        columns = {n: x if kinds[n].length else x[:, 0] for n, x in columns.items()}
        each = Frame(space, columns, size).value(reference(name, accept.where))
        means[name] = each[:1] if (each == each[:1]).all() else each.mean(axis=0, keepdims=True)
    return not Rule(accept, world.base).rejects(means, 1).item()
