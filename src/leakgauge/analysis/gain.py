"""A table of gains, matched to a secret's values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.caller import argument, option
from leakgauge.errors import InputError, listed, shown, suggest
from leakgauge.inference import Secret
from leakgauge.model.study import Study
from leakgauge.model.syntax import normalised
from leakgauge.model.table import Table, as_constant, as_labels
from leakgauge.numerics import Floats, Values, is_text, label_of, locate

_SHAPE = "a row for each action and a column for each value of the secret"


@dataclass(frozen=True)
class Gains:
    where: str
    table: Table

    @staticmethod
    def of(study: Study, given: Any) -> "Gains":
        """From the name of a constant or a data table, or from a table itself."""
        where, constants = argument("gain"), study.all_constants
        if isinstance(given, str):
            if (name := normalised(given)) not in constants:
                tables = (n for n, x in constants.items() if isinstance(x, Table))
                raise InputError(
                    where,
                    f"the study has no constant or data table {shown(given)}. "
                    f"{suggest(given, tables)} It needs {_SHAPE}.",
                )
            where, table = f"{where} {shown(name)}", constants[name]
        else:
            try:
                table = as_constant(given)
            except InputError as error:
                raise type(error)(where, error.message) from None
        if not isinstance(table, Table) or table.values.ndim != 2:
            kind = "a single list" if isinstance(table, Table) else "one number"
            raise InputError(where, f"is {kind}. Give {_SHAPE}, as in [[1, 0], [0, 1]].")
        return Gains(where, table)

    def by_value(self, secret: Secret) -> Mapping[float | str, Floats]:
        if not secret.is_listed:
            raise InputError(
                self.where,
                f"needs a column for each value, and {secret.name} has no list of them. Protect a "
                f"threshold or an entry of it, or choose another with {option('secret')}.",
            )
        values = _in_order(secret)
        columns = self._by_position(secret, values) if self.table.columns is None else None
        places = self._by_label(secret, values) if columns is None else columns
        return {value: self.table.values[:, place] for value, place in places.items()}

    def _by_position(self, secret: Secret, values: Values) -> dict[float | str, int]:
        actions, columns = self.table.values.shape
        if columns != len(values):
            is_turned = actions == len(values)
            advice = "Swap its rows and columns" if is_turned else f"Give {_SHAPE}"
            raise InputError(
                self.where,
                f"has {columns:,} columns, and {secret.name} has {len(values):,} values: "
                f"{listed(values.tolist())}. {advice}, or choose another with {option('secret')}.",
            )
        return {value: place for place, value in enumerate(values.tolist())}

    def _by_label(self, secret: Secret, values: Values) -> dict[float | str, int]:
        assert self.table.columns is not None
        labels, places = self.table.columns, _places(self.table.columns, values)
        found = {value: at for value, at in zip(values.tolist(), places, strict=True) if at >= 0}
        missing = [value for value in secret.values if value not in found]
        extra = np.delete(labels, [*found.values()]).tolist()
        if missing or extra:
            rows = self.table.rows
            is_turned = rows is not None and min(_places(rows, values)) >= 0
            advice = "Swap its rows and columns" if is_turned else "Label a column with each value"
            raise InputError(
                self.where,
                f"its columns are not the values of {secret.name}. Missing: {listed(missing)}. "
                f"Extra: {listed(extra)}. {advice}, or choose another with {option('secret')}.",
            )
        return found


def _in_order(secret: Secret) -> Values:
    """With those of a variable that neither world allows."""
    if len(secret.parts) > 1:
        return np.array(secret.values)
    if not is_text(secret.grid):
        return np.union1d(secret.grid, secret.parts[0])
    return np.array([*dict.fromkeys([*secret.grid.tolist(), *secret.values])])


def _places(labels: Values, values: Values) -> list[int]:
    """Each value's among the labels, or -1. Case and spaces count only where they must."""
    if not is_text(labels) and not is_text(numbers := as_labels(values.tolist())):
        return list(locate(labels, numbers).tolist())
    texts, wanted = ([label_of(each) for each in x.tolist()] for x in (labels, values))
    loose = [["".join(text.casefold().split()) for text in own] for own in (texts, wanted)]
    if all(len(set(own)) == len(own) for own in loose):
        texts, wanted = loose
    places = {text: place for place, text in enumerate(texts)}
    return [places.get(text, -1) for text in wanted]
