"""Check that a study's names and calls make sense, before any number is computed."""

import ast
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import special

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown, suggest
from leakgauge.model import functions
from leakgauge.model.any_of import check_members, options_of
from leakgauge.model.families import FAMILIES
from leakgauge.model.parts import SCOPES, VERDICT, DataFile, Protocol, StudyKeys, Variable
from leakgauge.model.stage_checks import check_combination, scopes_of
from leakgauge.model.syntax import Expression, bind, called, descendants, normalised, parse
from leakgauge.model.table import Table
from leakgauge.model.values import Rows, points_of
from leakgauge.model.variable_law import expression_of
from leakgauge.numerics import Values, is_text

_SPELT_HERE = {
    "ceil": "-floor(-x)",
    "expm1": "exp(x) - 1",
    "exp2": "2 ** x",
    "cauchy": "student_t(1, mean, scale)",
    "expon": "exponential(mean)",
    "gauss": "normal(mean, sd)",
    "gaussian": "normal(mean, sd)",
    "int": "floor(x) or round(x)",
    "ln": "log(x)",
    "log10": "log(x) / log(10)",
    "log1p": "log(1 + x)",
    "log2": "log(x) / log(2)",
    "maximum": "max(a, b)",
    "minimum": "min(a, b)",
    "mod": "a % b",
    "pow": "a ** b",
    "power": "a ** b",
    "square": "x ** 2",
    "t": "student_t(df, mean, scale)",
}


def check_study(study: StudyKeys) -> None:
    """Raise the first fault. Labels that come from a file are checked once it is read."""
    if not study.protocols:
        raise InputError("protocols", "is empty. Add [protocols.NAME] with its outputs.")
    if not study.all_secrets:
        raise InputError("variables", "has no class- or item-scope variable to protect. Add one.")
    shared = _Names(study, {})
    shared.declare("constants", study.constants)
    shared.declare("data", study.data)
    shared.declare("functions", study.functions)
    shared.declare("variables", study.variables)
    shared.check_variables("variables", study.variables)
    for name, protocol in study.protocols.items():
        _Names(study, shared.variables, shared.places).check_protocol(f"protocols.{name}", protocol)
    shared.check_hoaxes()
    if study.utility is not None:
        secrets = list(map(normalised, study.all_secrets))
        known = [*secrets, *study.constants, *study.data]
        shared.check(parse(study.utility, "utility"), known, "is not a secret")


def _in_words(change: Any) -> list[str]:
    return [given for given in options_of(change) if isinstance(given, str)]


def _distributions(top: str) -> list[str]:
    """Those for "outputs" or for "variables"; all of them for ""."""
    names = [name for name, family in FAMILIES.items() if getattr(family, f"for_{top}", True)]
    return names if top == "outputs" else [*names, "weights"]


def _instead_of(name: str, known: list[str]) -> str:
    """A real function that we lack is no misspelling of one that we have: sin is not min."""
    plain = name.casefold()
    if plain in _SPELT_HERE:
        return f"Write {_SPELT_HERE[plain]}."
    is_real = any(hasattr(library, plain) for library in (math, np, np.random, special))
    if plain in map(str.casefold, known) or not is_real:
        return suggest(name, known)
    return (
        f"There are {listed(known, 40)}. Put other values in a table, or, from Python, "
        "pass your own function in 'functions'."
    )


class _Names:
    """The names in force, as they are declared from the top of the study down."""

    def __init__(
        self, study: StudyKeys, variables: Mapping[str, Variable], places: Mapping[str, str] = {}
    ) -> None:
        self.study = study
        self.variables = dict(variables)
        self.places = dict(places)

    @property
    def usable(self) -> list[str]:
        return [*self.study.constants, *self.study.data, *self.variables]

    def declare(self, table: str, names: Collection[str]) -> None:
        if len(self.places) + len(names) > limits.NAMES:
            raise TooLargeError(
                table, f"brings the names past the limit of {limits.NAMES:,}. Use vectors."
            )
        for name in names:
            if name in self.places:
                raise InputError(
                    f"{table}.{name}", f"is used twice: see {self.places[name]}. Rename one."
                )
            self.places[name] = f"{table}.{name}"

    def check(
        self,
        expression: Expression,
        usable: Collection[str],
        otherwise: str = "is defined later, and only earlier names can be used",
        top: str = "",
    ) -> None:
        """`top` is "outputs" or "variables" where the whole expression may be a distribution."""
        for name in sorted(expression.names.difference(usable)):
            if name in self.places:
                raise InputError(expression.where, f"{shown(name)} {otherwise}.")
            if name in FAMILIES or name in functions.FUNCTIONS:
                raise InputError(expression.where, f"{shown(name)} needs brackets: {name}(...).")
            if name not in functions.CONSTANTS:
                raise InputError(
                    expression.where, f"{shown(name)} is not a known name. {suggest(name, usable)}"
                )
        for node in descendants(expression.tree):
            if isinstance(node, ast.Call) and called(node) not in self.study.functions:
                self._check_call(node, expression.where, top if node is expression.tree else "")
            elif isinstance(node, ast.Compare):
                self._check_labels(node, expression.where)

    def _check_call(self, call: ast.Call, where: str, top: str) -> None:
        name = called(call)
        if name in FAMILIES or name == "weights":
            if not top:
                raise InputError(
                    where,
                    f"{name}() is a distribution, which must be the whole expression. "
                    "Give it an output of its own, and use that output's name.",
                )
            if name not in (fitting := _distributions(top)):
                raise InputError(where, f"{name}() is not for {top}. Use {listed(fitting)}.")
            family = FAMILIES.get(name)
            if name != "uniform" or top == "outputs" or call.args or call.keywords:
                bind(call, tuple(family.parameters) if family else ("w",), where)
        elif name == "interp":
            bind(call, functions.INTERP_PARAMETERS, where)
        elif name not in functions.FUNCTIONS:
            known = [*_distributions(top), *functions.FUNCTIONS, "interp", *self.study.functions]
            advice = _instead_of(name, [each for each in known if each.isidentifier()])
            raise InputError(where, f"{name}() is not a known function. {advice}")
        elif parameters := functions.FUNCTIONS[name].parameters:
            bind(call, parameters, where)
        elif len(call.args) < 2 or call.keywords:
            raise InputError(where, f"{name}() takes two or more arguments: {name}(a, b).")

    def _check_labels(self, comparison: ast.Compare, where: str) -> None:
        """A misspelt label would compare as false in every state, and look like no leak."""
        sides = [comparison.left, *comparison.comparators]
        constants = (side.value for side in sides if isinstance(side, ast.Constant))
        labels = [value for value in constants if isinstance(value, str)]
        for name in (s.id for s in sides if isinstance(s, ast.Name) and s.id in self.variables):
            points = self._labels(self.variables[name], where)
            for label in labels:
                if points is not None and label not in points:
                    advice = suggest(label, points.tolist())
                    raise InputError(where, f"{shown(label)} is no value of {name}. {advice}")

    def _awaits_file(self, variable: Variable) -> bool:
        values = variable.values
        return isinstance(values, Rows) and isinstance(self.study.data.get(values.name), DataFile)

    def _labels(self, variable: Variable, where: str) -> Values | None:
        if not isinstance(variable.values, Rows | np.ndarray) or self._awaits_file(variable):
            return None
        points = points_of(variable.values, self.study.all_constants, where)
        return points if is_text(points) else None

    def check_variables(self, table: str, variables: Mapping[str, Variable]) -> None:
        for name, variable in variables.items():
            where = f"{table}.{name}"
            self._labels(variable, f"{where}.values")
            self._check_law(name, variable, variable.truth, f"{where}.truth", assumed=False)
            prior = variable.truth if variable.prior is None else variable.prior
            self._check_law(name, variable, prior, f"{where}.prior", assumed=True)
            for hoax, changes in self.study.hoaxes.items():
                if name in changes:
                    place = f"hoaxes.{hoax}.{name}"
                    if variable.scope != "item":
                        raise InputError(
                            place, f"has {variable.scope} scope. A hoax changes item scope only."
                        )
                    if any(isinstance(given, Table) for given in options_of(changes[name])):
                        raise InputError(place, "holds lists. For several, write { any = [...] }.")
                    for given in _in_words(changes[name]):
                        self._check_law(name, variable, given, place, assumed=False)
            self.variables[name] = variable

    def check_hoaxes(self) -> None:
        """Their truths are checked with the variables."""
        study, constants = self.study, [*self.study.constants, *self.study.data]
        known = [*self.usable, *(name for p in study.protocols.values() for name in p.variables)]
        counts = []
        for hoax, changes in study.hoaxes.items():
            if not changes:
                raise InputError(f"hoaxes.{hoax}", "changes nothing. Add VARIABLE = truth.")
            counts.append(math.prod(len(options_of(change)) for change in changes.values()))
            check_members(counts[-1], f"hoaxes.{hoax}")
            for name, change in changes.items():
                where = f"hoaxes.{hoax}.{name}"
                if name not in known:
                    advice = suggest(name, known)
                    raise InputError(where, f"is not a variable or a constant. {advice}")
                for text in _in_words(change) if name in constants else ():
                    reason = f"is a variable, and {name} is a constant. Use constants only"
                    self.check(parse(text, where), constants, reason)
        if max(counts, default=1) > 1:
            check_members(sum(counts), "hoaxes")

    def _check_law(
        self, name: str, variable: Variable, given: Any, where: str, assumed: bool
    ) -> None:
        if self._awaits_file(variable):
            return
        labels = self._labels(variable, where)
        is_word = isinstance(given, str) and given.isidentifier() and given not in self.places
        if labels is not None and is_word and given not in labels:
            advice = suggest(given, labels.tolist())
            raise InputError(where, f"{shown(given)} is no value of {name}. {advice}")
        if (expression := expression_of(given, labels, where)) is None:
            return
        own = [name] if called(expression.tree) == "weights" else []
        if name in expression.names and not own:
            raise InputError(where, f"uses {name} itself, which only weights(...) may do.")
        self.check(expression, [*self.usable, *own], top="variables")

        def scope(of: Variable) -> str:
            return (of.assumed_scope if assumed else None) or of.scope

        for parent in sorted(expression.names & set(self.variables)):
            if SCOPES.index(scope(self.variables[parent])) > SCOPES.index(scope(variable)):
                raise InputError(
                    where,
                    f"{name} has {scope(variable)} scope, and cannot depend on {parent}, which is "
                    f"drawn for each {scope(self.variables[parent])}. Widen the scope of {parent}.",
                )

    def check_protocol(self, where: str, protocol: Protocol) -> None:
        if protocol.combine is not None:
            check_combination(self.study, where, protocol)
            self._check_secrets()
            return
        self.declare(f"{where}.variables", protocol.variables)
        self.declare(f"{where}.choices", protocol.choices)
        self.declare(f"{where}.outputs", protocol.outputs)
        self.check_variables(f"{where}.variables", protocol.variables)
        if not protocol.outputs and protocol.reveal is None:
            raise InputError(where, 'has no outputs. Add one: outputs.counts = "poisson(...)".')
        usable = [*self.usable, *protocol.choices]
        for name, text in protocol.formulas.items():
            self.check(parse(text, f"{where}.outputs.{name}"), usable, top="outputs")
            if name in protocol.assumed:
                assumed = parse(protocol.assumed[name], f"{where}.assumed.{name}")
                self.check(assumed, usable, top="outputs")
            usable.append(name)
        scopes_of(self.study, where, protocol)
        has_verdict = VERDICT in protocol.revealed and VERDICT not in self.places
        if has_verdict and protocol.accept is None:
            raise InputError(
                f"{where}.reveal",
                "shows the verdict 'accept', and the protocol has no rule. "
                'Add one, such as accept = "counts < 100".',
            )
        showable = [*protocol.outputs, *self.variables, *protocol.choices, *[VERDICT] * has_verdict]
        for key, names, known in (
            ("assumed", protocol.assumed, list(protocol.outputs)),
            ("reveal", protocol.revealed, showable),
        ):
            for name in names:
                if name not in known:
                    raise InputError(
                        f"{where}.{key}", f"{shown(name)} is not an output. {suggest(name, known)}"
                    )
        if protocol.accept is not None:
            visible = [*self.study.constants, *self.study.data, *protocol.choices]
            visible += filter(self.places.__contains__, protocol.revealed)
            visible += protocol.outputs if has_verdict else ()
            hidden = "is hidden from the inspector. Add it to 'reveal', or use a revealed name"
            self.check(parse(protocol.accept, f"{where}.accept"), visible, hidden)
        self._check_secrets()

    def _check_secrets(self) -> None:
        for secret, parts in self.study.all_secrets.items():
            for part in parts:
                expression = parse(part, f"secrets.{secret}")
                self.check(expression, self.usable, "is an output, and a secret uses variables")
                for name in sorted(expression.names & set(self.variables)):
                    variable = self.variables[name]
                    if "measurement" in (variable.scope, variable.assumed_scope):
                        raise InputError(
                            expression.where,
                            f"{name} is redrawn for each measurement, so it has no one value to "
                            "protect. Use variables of class or item scope in both models.",
                        )
