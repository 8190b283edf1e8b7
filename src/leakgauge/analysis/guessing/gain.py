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
    may_have_header: bool = False
    """Whether it is from a file, and the study does not say."""

    @staticmethod
    def of(study: Study, given: Any) -> "Gains":
        """From the name of a constant or a data table, or from a table itself."""
        where, constants, name = argument("gain"), study.all_constants, ""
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
        source = getattr(study.data.get(name), "source", None)
        return Gains(
            where, table, bool(source and source[0].header is None and source[1].suffix != ".npy")
        )

    def by_value(self, secret: Secret, values: Values) -> Mapping[float | str, Floats]:
        """`values` are all of the secret's, in order."""
        if not secret.is_listed:
            raise InputError(
                self.where,
                f"needs a column for each value, and {secret.name} has no list of them. Protect a "
                f"threshold or an entry of it, or choose another with {option('secret')}.",
            )
        way = self._by_position if self.table.columns is None else self._by_label
        places = way(secret, values)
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
        if self.may_have_header and min(_places(self.table.values[0], values)) >= 0:
            raise InputError(
                self.where,
                f"its first row holds the values of {secret.name}, so it may be a header or an "
                "action. For a header, name the actions in a first column, and write header = true "
                "in [data]. For an action, write header = false.",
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
