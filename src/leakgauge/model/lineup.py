"""Several worlds as one, in which a variable says which is the case.

With that variable as the secret, any backend scores every world on the same outcomes.
"""

import ast
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from leakgauge.model.law import Law
from leakgauge.model.stages import Stage
from leakgauge.model.syntax import Expression, formula, literal, reference
from leakgauge.model.table import Constant, Table
from leakgauge.model.variable_law import CASE, VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Floats, is_text

_Key = TypeVar("_Key", bound=Hashable)
_MERGED_CASES = 12
"""With more, the probes that place an integral's nodes might miss a case."""


@dataclass(frozen=True, eq=False)
class Case:
    """A world, by how it differs from the truth."""

    laws: Mapping[str, VariableLaw] = field(default_factory=dict)
    constants: Mapping[str, Constant] = field(default_factory=dict)


def lined_up(truth: World, cases: Sequence[Case], shares: Floats) -> World:
    """`shares` are the chances of the cases, which decide only how often each is drawn."""
    own = _Lineup(truth, cases)
    changed = [truth.variables[name] for case in cases for name in case.laws]
    scope = "class" if any(law.scope == "class" for law in changed) else "item"
    points = np.arange(float(len(cases)))
    variables = {CASE: VariableLaw(CASE, "hoaxes", scope, points, points, shares.tolist())}
    stages = {**truth.stages, CASE: Stage("class" if scope == "class" else "item")}
    for name, law in truth.variables.items():
        for each in own.switched(law) if any(name in case.laws for case in cases) else [law]:
            variables[each.name], stages[each.name] = each, truth.stage_of(name)
    outputs = {name: own.tampered(law) for name, law in truth.outputs.items()}
    base = replace(truth.base, constants={**truth.base.constants, **own.tables})
    return World(base, variables, outputs, stages if truth.stages else {})


@dataclass
class _Lineup:
    truth: World
    cases: Sequence[Case]
    tables: dict[str, Constant] = field(default_factory=dict)

    def switched(self, true: VariableLaw) -> Iterator[VariableLaw]:
        """A variable for each law that is more than a value, and then the one that picks."""
        name, laws = true.name, [case.laws.get(true.name, true) for case in self.cases]
        laws = self._merged(laws) if len(laws) <= _MERGED_CASES else laws
        numbers = [float(x.given) if _is_number(x) else None for x in laws]
        pairs = zip(laws, numbers, strict=True)
        groups, branches = _grouped([_key(law) if x is None else None for law, x in pairs]), []
        for place, (key, cases) in enumerate(groups.items()):
            law = laws[cases[0]]
            if key is None:
                branches.append(self._by_case(name, [x or 0.0 for x in numbers]))
            elif law.free and is_text(law.points) and str(law.given) in law.points:
                branches.append(literal(law.given, law.where))
            else:
                own = law.renamed({name: f"{name} ({place or 'genuine'})"})
                yield replace(own, cases=tuple(cases))
                branches.append(reference(own.name, law.where))
        given = self._picked(name, list(groups.values()), branches)
        yield replace(true, where=laws[-1].where, given=given, free=True, cases=())

    def _merged(self, laws: Sequence[VariableLaw]) -> list[VariableLaw]:
        """Distributions of one family become one, with arguments that depend on the case. That
        saves an integral, or a factor in the states."""
        found = list(laws)
        keys = [(id(type(law)), id(law.points), law.family) for law in laws]
        for (_, _, family), cases in _grouped(keys).items():
            groups = [
                [cases[k] for k in x] for x in _grouped([_key(laws[c]) for c in cases]).values()
            ]
            if family and len(groups) > 1:
                first, arguments = laws[cases[0]], [laws[own[0]].arguments for own in groups]
                name = f"{family} of {first.name}"
                trees = [
                    self._picked(name, groups, each).tree for each in zip(*arguments, strict=True)
                ]
                call = Expression(first.where, ast.Call(ast.Name(family), trees, []))
                for case in cases:
                    found[case] = replace(first, given=call)
        return found

    def tampered(self, law: Law) -> Law:
        constants, tables = self.truth.base.constants, []
        for name in sorted(law.names & {name for case in self.cases for name in case.constants}):
            values = [case.constants.get(name, constants[name]) for case in self.cases]
            if isinstance(constants[name], Table):
                tables.append((name, values))
            else:
                law = law.replacing({name: self._by_case(name, values).tree})
        for name, values in tables:
            law = replace(
                law, expressions=tuple(self._with_table(x, name, values) for x in law.expressions)
            )
        return law

    def _with_table(self, part: Expression, name: str, values: Sequence[Constant]) -> Expression:
        """A table cannot be picked by a formula, so the whole argument is."""
        if name not in part.names:
            return part
        groups = list(
            _grouped([np.asarray(getattr(x, "values", x)).tobytes() for x in values]).values()
        )
        names = [f"{name} {place}" for place in range(len(groups))]
        self.tables |= {own: values[cases[0]] for own, cases in zip(names, groups, strict=True)}
        branches = [part.replacing({name: ast.Name(own)}) for own in names]
        return Expression(part.where, self._picked(name, groups, branches).tree)

    def _by_case(self, name: str, numbers: Sequence[object]) -> Expression:
        self.tables[table := f"{name} by case"] = Table(np.array(numbers, float))
        return formula("t[c]", "hoaxes", t=table, c=CASE)

    def _picked(
        self, name: str, groups: Sequence[Sequence[int]], branches: Sequence[Expression]
    ) -> Expression:
        """Each branch in its group of cases. Halving keeps the formula shallow."""
        index = np.zeros(len(self.cases))
        for place, cases in enumerate(groups):
            index[list(cases)] = place
        which = self._by_case(f"branch of {name}", index.tolist())

        def between(low: int, high: int) -> Expression:
            if high - low == 1:
                return branches[low]
            middle = (low + high) // 2
            a, b = between(low, middle), between(middle, high)
            return formula("where(i < m, a, b)", b.where, i=which, m=middle, a=a, b=b)

        return between(0, len(branches))


def _is_number(law: VariableLaw) -> bool:
    return law.free and isinstance(law.given, float) and not is_text(law.points)


def _key(law: VariableLaw) -> Hashable:
    is_written = isinstance(law.given, str | float | Expression)
    return law.free, str(law.given) if is_written else id(law.given)


def _grouped(keys: Sequence[_Key]) -> dict[_Key, list[int]]:
    groups: dict[_Key, list[int]] = {}
    for place, key in enumerate(keys):
        groups.setdefault(key, []).append(place)
    return groups
