"""Put the arguments of `learning` in one order, by their labels where they have any."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.errors import InputError, listed, shown
from leakgauge.numerics import label_of


@dataclass
class _Argument:
    name: str
    values: Any
    labels: dict[int, Any]
    """For each axis that has them."""


def aligned(
    channel: Any, assumed: Any, truth: Any, prior: Any
) -> tuple[list[Any], list[str] | None, list[str]]:
    """The four without labels, the secrets' labels if there are any, and warnings."""
    given = {"channel": channel, "assumed": assumed, "truth": truth, "prior": prior}
    found = {name: _split(name, value) for name, value in given.items() if value is not None}
    matrices = [found[name] for name in ("channel", "assumed") if name in found]
    warnings = [*_align(list(found.values()), 0, "secrets"), *_align(matrices, 1, "outcomes")]
    secrets = next((_texts(a.labels[0]) for a in found.values() if 0 in a.labels), None)
    return [found[name].values if name in found else None for name in given], secrets, warnings


def _split(name: str, given: Any) -> _Argument:
    if hasattr(given, "coords"):  # xarray
        given = given.to_pandas()
    if hasattr(given, "axes"):  # pandas
        return _Argument(name, np.asarray(given), dict(enumerate(given.axes)))
    labels = {}
    if hasattr(given, "keys"):
        labels, given = {0: list(given.keys())}, list(given.values())
    if isinstance(given, list | tuple) and any(hasattr(row, "keys") for row in given):
        rows = [_split(f"{name}, row {place}", row) for place, row in enumerate(given)]
        if any(_align(rows, 0, "outcomes")) or not all(row.labels for row in rows):
            raise InputError(name, "has labels in only some rows. Label the outcomes in each.")
        labels[1], given = rows[0].labels[0], [row.values for row in rows]
    return _Argument(name, given, labels)


def _texts(labels: Any) -> list[str]:
    """As in a study, 1, 1.0 and "1" are one label."""
    return [label_of(label) if isinstance(label, float) else str(label) for label in labels]


def _align(arguments: list[_Argument], axis: int, kind: str) -> Iterator[str]:
    """Reorder each argument like the first that has labels, and say what had to be assumed."""
    labelled = [argument for argument in arguments if axis in argument.labels]
    if len(labelled) < 2:
        return
    names = {a.name: _texts(a.labels[axis]) for a in labelled}
    # pandas numbers whatever was given no labels. That says nothing about labels of another kind.
    stated = {n for a in labelled if not _is_numbering(a.labels[axis]) for n in names[a.name]}
    numbered = [a.name for a in labelled if stated and stated.isdisjoint(names[a.name])]
    first, *others = (a for a in labelled if a.name not in numbered)
    moved = [a for a in others if names[a.name] != names[first.name]]
    for argument in moved:
        places = _places(argument.name, first.name, names, kind)
        try:
            argument.values = np.take(argument.values, places, axis)
        except ValueError:
            raise InputError(
                argument.name, "has rows of different lengths. Give a rectangular array."
            ) from None
    if moved and first is not arguments[0]:
        raise InputError(
            moved[0].name,
            f"lists the {kind} in another order than {first.name}, and {arguments[0].name} has no "
            "labels to say which is its own. Label it, or give both in its order.",
        )
    unlabelled = [a.name for a in arguments if axis not in a.labels]
    if by_position := numbered + (unlabelled if moved else []):
        yield (
            f"The {kind} of {' and '.join(by_position)} have no labels, so they are taken in the "
            f"order of {first.name}: {listed(names[first.name])}. Label them to be sure."
        )


def _is_numbering(labels: Any) -> bool:
    return (getattr(labels, "start", None), getattr(labels, "step", None)) == (0, 1)


def _places(name: str, leader: str, labels: dict[str, list[str]], kind: str) -> list[int]:
    for owner in (name, leader):
        for label in (label for label, times in Counter(labels[owner]).items() if times > 1):
            raise InputError(
                owner, f"has {shown(label)} twice among its {kind}. Give each label once."
            )
    own, wanted = ({label: i for i, label in enumerate(labels[n])} for n in (name, leader))
    missing, extra = [n for n in wanted if n not in own], [n for n in own if n not in wanted]
    if missing or extra:
        raise InputError(
            name,
            f"labels its {kind} unlike {leader}. Missing: {listed(missing)}. "
            f"Extra: {listed(extra)}. Give both the same labels, with 0 for what cannot happen, "
            "and a channel's secrets as its rows.",
        )
    return [own[label] for label in wanted]
