"""A study's assumptions in words, for the report and for notebooks."""

import numpy as np

from leakgauge.errors import listed, shown
from leakgauge.model.parts import Protocol, StudyKeys, Variable
from leakgauge.model.table import Constant, Table
from leakgauge.model.values import AnyValues


def outline(study: StudyKeys) -> list[tuple[str, str]]:
    """A heading and one line for each part of the study."""
    lines = [(f"constant {name}", _constant(c)) for name, c in study.constants.items()]
    lines += [(f"data {name}", entry.file) for name, entry in study.data.items()]
    lines += [(f"variable {name}", _variable(v)) for name, v in study.variables.items()]
    secrets = (
        name if parts == (name,) else f"{name} = {', '.join(parts)}"
        for name, parts in study.all_secrets.items()
    )
    lines.append(("secrets", "; ".join(secrets)))
    if study.utility is not None:
        lines.append(("utility", study.utility))
    lines += [
        (f"hoax {name}", "; ".join(f"{key} = {shown(truth)}" for key, truth in changes.items()))
        for name, changes in study.hoaxes.items()
    ]
    return lines + [(f"protocol {name}", _protocol(p)) for name, p in study.protocols.items()]


def _constant(constant: Constant) -> str:
    if not isinstance(constant, Table) or constant.values.ndim > 1:
        return shown(constant)
    if constant.rows is None:
        return listed(constant.values.tolist())
    return shown(dict(zip(constant.rows.tolist(), constant.values.tolist(), strict=True)), 120)


def _values(values: AnyValues) -> str:
    return shown(values.tolist()) if isinstance(values, np.ndarray) else repr(values)


def _variable(variable: Variable) -> str:
    values = _values(variable.values)
    prior = "the same" if variable.prior is None else shown(variable.prior)
    assumed = f" (assumed {variable.assumed_scope})" if variable.assumed_scope else ""
    truth = shown(variable.truth)
    values = f"{variable.size:,} entries, each {values}" if variable.size else values
    return f"{values}, {variable.scope} scope{assumed}, truth {truth}, prior {prior}"


def _protocol(protocol: Protocol) -> str:
    if protocol.combine:
        repeats = (f"{count:,} of {name}" for name, count in protocol.combine.items())
        return f"in each round, {' and then '.join(repeats)}"
    once = {name: f", taken for each {scope}" for name, scope in protocol.scopes.items()}
    parts = [f"{name}: {_variable(v)}" for name, v in protocol.variables.items()]
    parts += [f"the inspector picks {n} from {_values(v)}" for n, v in protocol.choices.items()]
    parts += [f"{name} = {text}{once.get(name, '')}" for name, text in protocol.formulas.items()]
    parts += [f"assumes {name} = {text}" for name, text in protocol.assumed.items()]
    parts.append(f"reveals {', '.join(protocol.revealed) or 'nothing'}")
    if protocol.accept is not None:
        parts.append(f"accepts if {protocol.accept}")
    return "; ".join(parts)
