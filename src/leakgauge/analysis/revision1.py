"""Sweep files of revision 1: which of their fingerprints and rows can still be trusted."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import scipy  # which loads its slow `stats` on first use

from leakgauge.analysis.contents import OpaqueError, library_name, outer_names
from leakgauge.inference import EXACT
from leakgauge.model.parts import Loaded
from leakgauge.model.procedure import procedure_of
from leakgauge.model.study import Study
from leakgauge.model.values import Grid
from leakgauge.results.rows import SweepRow

_OUTDATED = (
    "This row was stored by an earlier leakgauge, which could be wrong beyond its stated error "
    "where it sampled or integrated, and did not warn of coarse grids or ambiguous files. To "
    "compute it again, name another file."
)


def described(value: Any) -> Any:
    """An object as those files describe it, if that leaves out nothing that matters."""
    if isinstance(value, FunctionType) and (library_name(value) or _stands_alone(value)):
        code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        return [code.co_code.hex(), code.co_names, code.co_consts, value.__defaults__, cells]
    if isinstance(value, CodeType) and not value.co_names and set(value.co_consts) <= {None}:
        return value.co_code.hex()
    if library_name(type(value)) and _is_stock(getattr(value, "dist", None)):
        return [value.dist.name, value.args, value.kwds]
    if _repr_says_all(value):
        return repr(value)
    raise OpaqueError(getattr(value, "__name__", f"its {type(value).__name__}"))


def _stands_alone(function: FunctionType) -> bool:
    """Only the names of its globals were stored, which is enough for a library's own names."""
    return not (function.__kwdefaults__ or vars(function)) and all(
        (library_name(found) and (isinstance(found, ModuleType) or found.__name__ == name))
        or any(vars(library).get(name, ...) is found for library in (math, np, scipy.stats))
        for name, found in outer_names(function, function.__code__)
    )


def _is_stock(family: Any) -> bool:
    """Whether it is the distribution that SciPy has under its name."""
    if not isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        return False
    stock: Any = vars(scipy.stats).get(family.name)
    return type(family) is type(stock) and (family.a, family.b) == (stock.a, stock.b)


def _repr_says_all(value: Any) -> bool:
    kind = type(value)
    if kind is partial:
        return all(map(_repr_says_all, (value.func, *value.args, *value.keywords.values())))
    if hasattr(value, "iccdf"):  # a distribution in SciPy's new style
        return vars(scipy.stats).get(kind.__name__) is kind and "array(" not in repr(value)
    plain = (numbers.Number, np.generic, str, bytes, range, slice, set, frozenset, type(None))
    return isinstance(value, plain) or value is ... or bool(library_name(value))


def reviewed(rows: list[SweepRow], study: Study) -> Iterator[SweepRow]:
    """Only exact sums over counts surely stand. Failed points are tried anew."""
    doubtful = {name for name in study.protocols if _is_doubtful(study, name)}
    for row in rows:
        if row.error is None:
            stands = row.method == EXACT and row.protocol not in doubtful
            yield row if stands else replace(row, warnings=(*row.warnings, _OUTDATED))


def _is_doubtful(study: Study, protocol: str) -> bool:
    """Whether it integrates, has a grid for a continuous quantity, or reads an ambiguous file."""
    worlds = procedure_of(study, protocol).worlds
    variables = (variable for world in worlds for variable in world.variables.values())
    return (
        any(world.space.continuous for world in worlds)
        or any(v.has_cells or (v.is_density and not isinstance(v.values, Grid)) for v in variables)
        or any(isinstance(entry, Loaded) and entry.warnings for entry in study.data.values())
    )
