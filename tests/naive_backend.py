"""A second backend, for scalar counts: plain tables, and atoms that are drawn where they may be.

It shares nothing with the grid, and so shows that the seam is all that a backend needs.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from leakgauge.inference import EXACT, Atoms, Backend, Inspections, Kind, Scored, Secret, Weights
from leakgauge.inference.backend import Step
from leakgauge.inference.monte_carlo import MonteCarlo, Sampler
from leakgauge.inference.summation import Outcomes, Summation
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import TRUTH
from leakgauge.model.syntax import reference
from leakgauge.model.variable_law import VariableLaw
from leakgauge.parallel.streams import generator

DRAWN_ATOMS = 4


def picked(rng, chances):
    """One column of each row."""
    return rng.multinomial(1, chances / chances.sum(axis=-1, keepdims=True)).argmax(axis=-1)


def rows_of(frame, expressions):
    return list(zip(*(frame.spread(frame.raw(part)).tolist() for part in expressions), strict=True))


@dataclass
class Tables:
    """One world. Each array has a row for each state of an item."""

    first: np.ndarray
    """The chance of the first item's state."""
    later: np.ndarray
    """[states, states]: that of another item's, given it."""
    readings: list
    """The chance of each tuple of revealed values in one measurement."""
    secrets: list

    @staticmethod
    def of(scenario, world, later_world):
        names = [name for name in world.variables if name in scenario.lasting([world])]
        places = np.array([*product(*(range(len(world.variables[n].points)) for n in names))])
        columns = {n: world.variables[n].points[places[:, i]] for i, n in enumerate(names)}
        frame, first, later = Frame(world.space, columns, len(places)), np.ones(len(places)), 1.0
        for name, own in zip(names, places.T, strict=True):
            chances, of_later = (
                np.exp(each.variables[name].log_weights(frame)[0][np.arange(frame.size), own])
                for each in (world, later_world)
            )
            is_shared = world.variables[name].scope == "class"
            first, later = first * chances, later * (own[:, None] == own if is_shared else of_later)
        secrets = [rows_of(frame, parts) for parts in scenario.secrets.values()]
        later = np.broadcast_to(later, (frame.size, frame.size))
        return Tables(first, later, Tables._readings(scenario, world, frame), secrets)

    @staticmethod
    def _readings(scenario, world, frame):
        found, states, logs = [{} for _ in range(frame.size)], np.arange(frame.size), 0.0
        for name, law in world.redrawn.items():
            if name in world.ancestors(scenario.informative):
                limits = () if isinstance(law, VariableLaw) else (40, 10**6)
                rows, values, added = law.branches(frame, *limits)
                logs = np.broadcast_to(logs, frame.size)[rows] + added
                frame, states = frame.take(rows).including(name, values), states[rows]
        seen = rows_of(frame, [reference(name, "") for name in scenario.informative])
        for state, reading, log in zip(states, seen, logs, strict=True):
            found[state][reading] = found[state].get(reading, 0) + np.exp(log)
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class NaiveBackend(Backend):
    """An inspection is a list of items, each [outcomes, measurements] of places in `letters`."""

    tables: list
    letters: list

    @staticmethod
    def cost(scenario):
        return 0.0

    @classmethod
    def compile(cls, scenario, others):
        pairs = zip(scenario.worlds, scenario.later_items or scenario.worlds, strict=True)
        tables = [Tables.of(scenario, *pair) for pair in pairs]
        letters = sorted({letter for each in tables for row in each.readings for letter in row})
        kinds = dict.fromkeys(scenario.informative, Kind(None, False, False, False))
        secrets = [cls._secret(name, place, tables) for place, name in enumerate(scenario.secrets)]
        return cls(scenario=scenario, secrets=secrets, kinds=kinds, tables=tables, letters=letters)

    @staticmethod
    def _secret(name, place, tables):
        states = [list(zip(each.secrets[place], each.first, strict=True)) for each in tables]
        values = sorted({value for own in states for value, chance in own if chance})
        logs = np.log(
            [[sum(p for v, p in own if v == value) for value in values] for own in states]
        )
        parts = tuple(np.transpose(values))
        return Secret(name=name, parts=parts, grid=parts[0], logs=tuple(logs))

    def channel(self, role):
        rows = self.tables[role].readings
        return np.array([[row.get(letter, 0) for letter in self.letters] for row in rows])

    def has_value(self, place, role):
        """[values, states]"""
        values = np.transpose(self.secrets[place].parts)
        return (values[:, None] == np.array(self.tables[role].secrets[place])).all(axis=2)

    def evened(self, place):
        truth, has_value = self.tables[TRUTH], self.has_value(place, TRUTH)
        first = np.nan_to_num(truth.first / (has_value @ truth.first @ has_value))
        tables = [replace(truth, first=first / first.sum()), self.tables[1]]
        tables = [replace(each, secrets=[each.secrets[place]]) for each in tables]
        secret = self._secret(self.secrets[place].name, 0, tables)
        return replace(self, tables=tables, secrets=[secret])

    def every_outcome(self, schedule):
        letters = np.array([*product(range(len(self.letters)), repeat=schedule.readings)])
        return np.split(letters, schedule.items, axis=1)

    def drawn(self, role, schedule, count, rng):
        """The first item's states, and the items."""
        tables, (n, items) = self.tables[role], schedule
        first = picked(rng, np.tile(tables.first, (count, 1)))
        states = [first, *(picked(rng, tables.later[first]) for _ in range(items - 1))]
        return first, [
            picked(rng, self.channel(role)[own.repeat(n).reshape(-1, n)]) for own in states
        ]

    def plan(self, query, method):
        if method == EXACT:
            outcomes = NaiveOutcomes(self, self.every_outcome(query.schedule))
            return Summation(self, query, lambda level: outcomes).checked()
        return MonteCarlo(self, query, lambda role: NaiveSampler(self, query, role), 100).checked()

    def witnesses(self, schedule):
        return [NaiveScored(self, self.every_outcome(schedule))]

    def tails(self, depth):
        return NaiveScored(self, [np.arange(len(self.letters))[:, None]])

    def inspections(self, schedule, cases, rng, effort):
        return NaiveInspections(self, *self.drawn(TRUTH, schedule, cases, rng))

    def follow(self, readings, items):
        seen = zip(*(readings[name][:, 0] for name in self.kinds), strict=True)
        letters, before = np.array([[self.letters.index(reading) for reading in seen]]), []
        for rows in items:
            for n in range(1, len(rows) + 1):
                yield NaiveScored(self, [letters[:, rows[:n]], *before])
            before.append(letters[:, rows])

    def implausible(self, readings, rows, seed):
        return None


class NaiveScored(Scored):
    def __init__(self, backend, items):
        self.backend, self.items = backend, items
        self.secrets, self.count = backend.secrets, len(items[0])

    def atoms(self, place, role):
        tables, logs = self.backend.tables[role], self.secrets[place].logs[role]
        own, *others = (self.backend.channel(role)[:, item].prod(axis=2) for item in self.items)
        states = tables.first[:, None] * own * np.prod([tables.later @ x for x in others], axis=0)
        joint = np.log(self.backend.has_value(place, role) @ states)
        return Atoms(np.arange(len(logs)), logs, joint - np.nan_to_num(logs, neginf=0)[:, None])

    def means(self):
        means = np.array(self.backend.letters)[self.items[0]].mean(axis=1)
        return dict(zip(self.backend.kinds, means.T[:, :, None], strict=True))


class DrawnScored(NaiveScored):
    """A few values from each outcome's true posterior stand for all."""

    def __init__(self, backend, items, rng):
        super().__init__(backend, items)
        self.rng = rng

    def both(self, place):
        whole = super().both(place)
        joints = [np.exp(atoms.log_likelihood + atoms.log_prior[:, None]) for atoms in whole]
        drawn = picked(self.rng, np.tile(joints[TRUTH].T + 1e-300, (DRAWN_ATOMS, 1, 1)))
        return [
            Atoms(
                drawn,
                atoms.log_prior[drawn],
                np.take_along_axis(atoms.log_likelihood, drawn, axis=0),
                np.log(joint.sum(axis=0)),
            )
            for atoms, joint in zip(whole, joints, strict=True)
        ]


class NaiveOutcomes(Outcomes):
    breadth, block = 1, 100

    def __init__(self, backend, items):
        self.backend, self.items, self.size = backend, items, len(items[0])

    def scored(self, block):
        scored = NaiveScored(self.backend, [item[block] for item in self.items])
        return scored, np.zeros(scored.count)


class NaiveSampler(Sampler):
    block, held = 4096, 1

    def __init__(self, backend, query, role):
        self.backend, self.query, self.role = backend, query, role

    def drawn(self, seed, draws, block):
        rng, ones = generator(*seed, block.start), np.ones(block.stop - block.start)
        _, items = self.backend.drawn(self.role, self.query.schedule, len(ones), rng)
        if self.query.measure.needs_every_value:
            return NaiveScored(self.backend, items), Weights(ones.astype(int), ones, ones, 1)
        return DrawnScored(self.backend, items, rng), Weights(ones.astype(int), ones, ones, 1)


class NaiveInspections(Inspections):
    block, held = 10_000, 1

    def __init__(self, backend, states, items):
        self.backend, self.items = backend, items
        places = range(len(backend.secrets))
        self.cases = len(states)
        self._actual = [backend.has_value(p, TRUTH).argmax(axis=0)[states] for p in places]

    def actual(self, cases):
        return [own[cases] for own in self._actual]

    def steps(self, cases):
        items, each = [item[cases] for item in self.items], np.arange(cases.stop - cases.start)
        for step in range(len(items) if len(items) > 1 else items[0].shape[1]):
            so_far = items[: step + 1] if len(items) > 1 else [items[0][:, : step + 1]]
            yield Step(step, NaiveScored(self.backend, so_far), each, each)
