"""A study in words: who knows what, and when it is redrawn."""

import html
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from leakgauge.errors import listed, shown
from leakgauge.model.law import Law
from leakgauge.model.parts import VERDICT, Protocol, StudyKeys, Variable
from leakgauge.model.stage_checks import scopes_of
from leakgauge.model.syntax import parse
from leakgauge.model.table import Constant, Table
from leakgauge.model.values import AnyValues

_DRAWN = {
    "class": "one value for the whole class",
    "item": "drawn anew for each item, and kept over its measurements",
    "measurement": "redrawn for each measurement",
}
_TAKEN = {
    "class": "taken once for the whole class, and reused",
    "item": "taken once for each item, and reused",
    "measurement": "drawn for each measurement",
}
_MOST_NAMES = 12


class Line(NamedTuple):
    """What is said of a name. With no name, it is said of the whole section."""

    name: str
    text: str


class Section(NamedTuple):
    heading: str
    lines: Sequence[Line]


def sections(study: StudyKeys, protocols: Iterable[str] | None = None) -> list[Section]:
    """The whole study, or all but the protocols that are neither named nor their parts."""
    named = list(protocols or study.protocols)
    parts = {part for name in named for part in study.protocols[name].combine or ()}
    constants = [Line(name, _constant(constant)) for name, constant in study.constants.items()]
    constants += [Line(name, f"read from {entry.file}") for name, entry in study.data.items()]
    found = [
        Section("Constants", constants),
        Section("Variables", [Line(name, _variable(v)) for name, v in study.variables.items()]),
        Section("Secrets", [*_secrets(study)]),
        *(
            Section(f"Protocol {name}", [*_protocol(study, protocol)])
            for name, protocol in study.protocols.items()
            if name in named or name in parts
        ),
        Section("Hoaxes", [*_hoaxes(study)]),
    ]
    return [section for section in found if section.lines]


def outline(study: StudyKeys) -> list[tuple[str, str]]:
    """The same words in one flat list."""
    return [
        (f"{heading}: {name}" if name else heading, text)
        for heading, lines in sections(study)
        for name, text in lines
    ]


def as_html(found: Iterable[Section], caption: str = "") -> str:
    """A table whose styles stand in it, since a notebook's own would set it flush right."""
    cell, rows = "text-align:left;vertical-align:top;padding:.15em .6em;", []
    for heading, lines in found:
        look = f"{cell}padding-top:.8em;border-bottom:1px solid #8888"
        rows.append(f'<th colspan="2" style="{look}">{html.escape(heading)}</th>')
        for name, text in lines:
            label = f'<td style="{cell}font-family:monospace">{html.escape(name)}</td>' * bool(name)
            rows.append(
                f'{label}<td colspan="{2 - bool(name)}" style="{cell}">{html.escape(text)}</td>'
            )
    above = f'<caption style="{cell}caption-side:top"><b>{html.escape(caption)}</b></caption>'
    body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
    return (
        '<table class="tex2jax_ignore mathjax_ignore" style="border-collapse:collapse;'
        f'table-layout:auto;max-width:60em;margin-left:0">{above * bool(caption)}{body}</table>'
    )


def in_one_line(study: StudyKeys) -> str:
    """For `repr`."""
    tables: dict[str, Collection[str]] = {
        "secrets": study.all_secrets,
        "protocols": study.protocols,
        "hoaxes": study.hoaxes,
    }
    parts = (f"{key} {listed(names, 4)}" for key, names in tables.items() if names)
    title = f" {shown(study.title)}" * bool(study.title)
    return f"<Study{title}: {'; '.join(parts)}>"


def joined(names: Iterable[str], word: str = "and") -> str:
    """As in 'a, b and c'."""
    found = list(names)
    if len(found) > _MOST_NAMES:
        found[_MOST_NAMES - 1 :] = [f"{len(found) - _MOST_NAMES + 1:,} more"]
    return f" {word} ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def _constant(constant: Constant) -> str:
    if not isinstance(constant, Table) or constant.values.ndim > 1:
        return shown(constant)
    if constant.rows is None:
        return listed(constant.values.tolist())
    return shown(dict(zip(constant.rows.tolist(), constant.values.tolist(), strict=True)), 120)


def _values(values: AnyValues) -> str:
    if not isinstance(values, np.ndarray):
        return repr(values)
    if len(values) > _MOST_NAMES:
        return listed(values.tolist(), 6)
    return joined(map(shown, values.tolist()), "or")


def _formula(given: Any) -> str:
    """As it was typed, on one line."""
    if isinstance(given, list):
        return f"chances of {listed(given, 6)}"
    if isinstance(given, dict):
        return "chances of " + joined(f"{chance:g} for {label}" for label, chance in given.items())
    if hasattr(given, "dist"):  # SciPy's, whose own text is its address
        arguments = [*map(shown, given.args), *(f"{k}={shown(x)}" for k, x in given.kwds.items())]
        return f"SciPy's {given.dist.name}({', '.join(arguments)})"
    return " ".join(given.split()) if isinstance(given, str) else shown(given)


def _variable(variable: Variable) -> str:
    values, drawn = _values(variable.values), _DRAWN[variable.scope]
    values = f"{variable.size:,} entries, each {values}" if variable.size else values
    truth = _formula(variable.truth)
    if isinstance(variable.truth, float) and isinstance(variable.prior, float | None):
        drawn = "fixed"
    if variable.assumed_scope not in (None, variable.scope):
        drawn += f"; but the inspector thinks that it is {_DRAWN[variable.assumed_scope]}"
    if variable.prior is None or _is_alike(variable.prior, variable.truth):
        belief = ", and the inspector believes the same"
    else:
        belief = f"; the inspector believes {_formula(variable.prior)}"
    return f"{drawn[0].upper()}{drawn[1:]}. Values: {values}. Truth: {truth}{belief}."


def _is_alike(prior: object, truth: object) -> bool:
    return prior is truth or (isinstance(prior, str | float | list | dict) and prior == truth)


def _secrets(study: StudyKeys) -> Iterator[Line]:
    secrets = study.all_secrets
    if plain := [name for name, parts in secrets.items() if parts == (name,)]:
        why = "" if study.secrets else ", since there is no [secrets] table to choose among them"
        several = f", each on its own{why}" * (len(plain) > 1)
        yield Line("", f"The owner protects {joined(plain)}{several}.")
    for name, parts in secrets.items():
        if parts != (name,):
            yield Line(name, joined(map(_formula, parts)) + " together" * (len(parts) > 1))
    if study.utility is not None:
        yield Line("", f"Protocols are ranked by the utility {_formula(study.utility)}.")


def _hoaxes(study: StudyKeys) -> Iterator[Line]:
    constants = {*study.constants, *study.data}
    for name, changes in study.hoaxes.items():
        texts = (
            f"{key} is {listed(x) if key in constants and isinstance(x, list) else _formula(x)}"
            for key, x in changes.items()
        )
        yield Line(name, f"A cheat, in which {joined(texts)}.")


def _counted(counts: Sequence[int], noun: str) -> str:
    return f"{joined((f'{count:,}' for count in counts), 'or')} {noun}{'s' * (max(counts) > 1)}"


def _protocol(study: StudyKeys, protocol: Protocol) -> Iterator[Line]:
    steps = _counted(protocol.measurements, "round" if protocol.combine else "measurement")
    items = "each of " * (max(protocol.items) > 1) + _counted(protocol.items, "item")
    if protocol.combine:
        turns = (f"{_counted([n], 'measurement')} by {x}" for x, n in protocol.combine.items())
        yield Line(
            "",
            f"{steps} for {items}. A round is {joined(turns, 'and then')}. The inspector sees all "
            "that each part shows. The parts share the study's variables, but not their own.",
        )
        return
    own = frozenset(study.functions)
    laws = {name: Law.of(parse(text, ""), own) for name, text in protocol.formulas.items()}
    yield Line("", f"{steps} of {items}. {_sight(study, protocol, laws)}")
    yield from (Line(name, _variable(variable)) for name, variable in protocol.variables.items())
    for name, values in protocol.choices.items():
        yield Line(name, f"Picked by the inspector before each measurement: {_values(values)}.")
    scopes = scopes_of(study, "", protocol)
    for name, text in protocol.formulas.items():
        when = f", {_TAKEN[scopes[name]]}" * laws[name].is_random
        assumed = protocol.assumed.get(name)
        belief = f"; the inspector thinks that it is {_formula(assumed)}" if assumed else ""
        yield Line(name, f"{_formula(text)}{when}{belief}.")
    if protocol.accept is not None:
        rule = _formula(protocol.accept)
        yield Line("", f"An item passes if {rule}, on the means of its readings.")


def _sight(study: StudyKeys, protocol: Protocol, laws: Mapping[str, Law]) -> str:
    """A formula of what the inspector knows is not hidden from them."""
    names = [*study.variables, *protocol.variables, *laws]
    seen = [name for name in protocol.revealed if name in names]
    hidden = [name for name in (*study.variables, *protocol.variables) if name not in seen]
    for name, law in laws.items():
        is_unknown = law.is_random or name in protocol.assumed or not law.names.isdisjoint(hidden)
        hidden += [name] * (is_unknown and name not in seen)
    if VERDICT in protocol.revealed and VERDICT not in (*names, *protocol.choices):
        seen.append("whether each item passes, once, after all its measurements")
    rest = f" Hidden: {joined(hidden)}." * bool(hidden)
    return f"The inspector sees {joined(seen) or 'nothing'}.{rest}"
