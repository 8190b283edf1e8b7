"""Choose the form of each secret."""

import numpy as np

from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.listed import ListedSecret, listed_secret
from leakgauge.inference.entrywise.scores import OwnSecret
from leakgauge.inference.entrywise.sums import Sums
from leakgauge.inference.entrywise.unlisted import UnlistedSecret
from leakgauge.inference.scored import Secret
from leakgauge.numerics import distinct

NOTHING = None
"""In place of a name: a constant, whose likelihood is the evidence."""
_FEW_VALUES = 1024
_FEW_ENTRIES = 32


def secret_of(layout: Layout, compiled: Compiled, name: str | None) -> OwnSecret:
    if name is None:
        zero, nowhere = np.zeros(1), (None,) * len(compiled.plates)
        return ListedSecret(
            name="",
            parts=(zero,),
            grid=zero,
            logs=(zero, zero),
            codings=nowhere,
            is_product=True,
            sums=Sums([], np.zeros((1, 0)), 0),
            of_ends=(np.zeros((1, 1), int),) * 2,
        )
    if not layout.footprints[name].probes:
        return listed_secret(layout, compiled, name)
    secret, scenario = UnlistedSecret.of(layout, compiled, name), layout.scenario
    entries = sum(len(run.entries) for run in secret.runs)
    is_few = entries == 1 or (
        secret.log_size <= np.log(_FEW_VALUES + 0.5) and entries <= _FEW_ENTRIES
    )
    return listed_secret(layout, compiled, name) if is_few and not scenario.is_split else secret


def entries_of(secret: OwnSecret) -> list[Secret]:
    """A secret for each entry. Those that are alike are one object."""
    pattern = secret.pattern
    assert pattern is not None
    first, index = distinct([pattern.values, *pattern.logs], len(pattern.values))
    rows = zip(pattern.values[first], *(logs[first] for logs in pattern.logs), strict=True)
    found = [Secret(name=secret.name, parts=(x,), grid=x, logs=(p, q)) for x, p, q in rows]
    return [found[place] for place in index]
