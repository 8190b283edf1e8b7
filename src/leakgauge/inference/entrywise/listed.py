"""A secret whose values are few enough to list: a formula over what is shared and over sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError, shown
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.filter import Filter
from leakgauge.inference.entrywise.held import Held
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.plate import Coding
from leakgauge.inference.entrywise.side import Code
from leakgauge.inference.entrywise.statistics import Formula
from leakgauge.inference.entrywise.sums import Sums
from leakgauge.inference.listing import listing_of
from leakgauge.inference.scored import Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import TRUTH, Role
from leakgauge.numerics import Floats, Ints, Values, finite_or_zero, is_text, logsumexp

Codings = tuple[Coding | None, ...]
"""For each plate: the values that a secret takes from it."""


def codings_of(compiled: Compiled, probes: Sequence[str]) -> Codings:
    return tuple(p.coding(slots) if (slots := p.slots(probes)) else None for p in compiled.plates)


def codes_in(codings: Codings, cells: Sequence[Ints], role: Role) -> list[Ints | None]:
    """A secret's codes in these states of each plate."""
    pairs = zip(codings, cells, strict=True)
    return [x.codes[role].of_states.take(own) if x else None for x, own in pairs]


def fixed(
    codings: Codings, codes: Sequence[Ints | None], role: Role
) -> list[tuple[Code, Ints] | None]:
    """These codes, as a filter takes them."""
    pairs = zip(codings, codes, strict=True)
    return [None if x is None or own is None else (x.codes[role], own) for x, own in pairs]


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedSecret(Secret):
    codings: Codings
    is_product: bool
    """Whether it is the components' own values together, and no more."""
    sums: Sums
    of_ends: tuple[Ints, ...]
    """In each world, its value [ends of the sums, lasting shared states or 1]; -1 if impossible."""

    def log_joint(self, so_far: Filter, role: Role, in_logs: bool) -> Floats:
        """log P(s, readings) [values, outcomes]"""
        of_ends = self.of_ends[role]
        logs = _by_end(self.sums, self.codings, so_far, role, in_logs, of_ends.shape[1] > 1)
        values = of_ends[:, so_far.lasting] if of_ends.shape[1] > 1 else of_ends
        return _grouped(logs.reshape(values.size, -1), values.ravel(), self.size)

    def actual(self, codes: Sequence[Ints | None], lasting: Ints) -> Ints:
        """Its value in true cases, from their codes [cases, components] in each plate."""
        ends = self.sums.end_of([x for own in codes if own is not None for x in own.T])
        of_ends = self.of_ends[TRUTH]
        return np.asarray(of_ends[ends, lasting * (of_ends.shape[1] > 1)])


def _by_end(
    sums: Sums, codings: Codings, so_far: Filter, role: Role, in_logs: bool, by_history: bool
) -> Floats:
    """log P(end, history, readings) [ends, histories or 1, outcomes]"""
    joint, chances = so_far.joint(), []
    joint = joint.reshape(-1, joint.shape[-1])
    for held, coding in zip(so_far.held, codings, strict=True):
        if coding is not None:
            assert isinstance(held, Held)
            logs = held.by_value(coding.codes[role])
            chances.append((logs - finite_or_zero(logsumexp(logs)), len(held.side.types)))
    histories = max((logs.shape[3] for logs, _ in chances), default=1)
    if histories == 1 and not by_history:
        joint = logsumexp(joint, axis=1)[:, None]
    steps = []
    for logs, count in chances:
        logs = np.broadcast_to(
            logs.transpose(2, 0, 3, 1), (count, len(logs), histories, len(joint))
        )
        steps += list(logs.reshape(count, logs.shape[1], -1))
    found = sums.log_chances(steps, in_logs).reshape(len(sums.ends), histories, -1) + joint.T
    return found if by_history or histories == 1 else logsumexp(found, axis=1)[:, None]


def _grouped(logs: Floats, groups: Ints, size: int) -> Floats:
    """The log of the sum of each group's rows."""
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    present, starts, owner = np.unique(groups[order], return_index=True, return_inverse=True)
    found, logs = np.full((size, logs.shape[1]), -np.inf), logs[order]
    if len(present) < len(order):
        top = finite_or_zero(np.maximum.reduceat(logs, starts))
        logs = np.log(np.add.reduceat(np.exp(logs - top[owner]), starts)) + top
    found[present] = logs
    return found


def listed_secret(layout: Layout, compiled: Compiled, name: str) -> ListedSecret:
    probes, formulas = layout.footprints[name]
    parts, is_product = layout.scenario.secrets[name], probes is not None
    names = probes or list(dict.fromkeys(n for x in formulas or () for n in x.statistics))
    widths = [(layout.length(probe) or 1) if is_product else 1 for probe in names]
    starts = dict(zip(names, np.cumsum([0, *widths]).tolist(), strict=False))
    codings = codings_of(compiled, names)
    labels, increments = _increments(compiled, codings, starts, sum(widths), is_product)
    sums = Sums.of(increments, sum(widths))
    is_shared = any(not part.names.isdisjoint(layout.shared) for part in parts) and not probes
    if sums is None or len(sums.ends) * max(x.size for x in compiled.shared) > limits.STATES:
        raise TooLargeError(
            parts[0].where,
            f"{shown(', '.join(map(str, parts)))} can take too many values: adding its entries up "
            f"takes more than the limit of {limits.SUM_STEPS:.2g} steps. Sum fewer entries, or "
            "round each term to one of a few values.",
        )
    priors = [
        _by_end(sums, codings, compiled.priors[role], role, True, is_shared)[..., 0]
        for role in Role
    ]
    ends, states = zip(*(np.nonzero(logs > -np.inf) for logs in priors), strict=True)
    columns: dict[str, Values] = {}
    for (probe, start), width in zip(starts.items(), widths, strict=True):
        x = sums.ends[np.hstack(ends), start : start + width]
        x = labels[probe][x.astype(int)] if probe in labels else x
        columns[probe] = x if is_product and layout.length(probe) else x[:, 0]
    if is_shared:
        frames = [x.lasting.take(rows) for x, rows in zip(compiled.shared, states, strict=True)]
        used = frozenset().union(*(part.names for part in parts)) & layout.shared
        columns |= {n: np.concatenate([frame.columns[n] for frame in frames]) for n in used}
    frame = Frame(compiled.shared[TRUTH].frame.space, columns, sum(map(len, ends)))
    values = [columns[probe] for probe in probes] if probes else _values(frame, formulas or [])
    fields, index = listing_of(layout.scenario, name, parts, values)
    of_ends = tuple(np.full(logs.shape, -1) for logs in priors)
    for role, own in enumerate(np.split(index, [len(ends[TRUTH])])):
        of_ends[role][ends[role], states[role]] = own
    size = len(fields["parts"][0])
    pairs = zip(priors, of_ends, strict=True)
    logs = tuple(_grouped(x.reshape(-1, 1), own.ravel(), size)[:, 0] for x, own in pairs)
    return ListedSecret(
        **fields, logs=logs, codings=codings, is_product=is_product, sums=sums, of_ends=of_ends
    )


def _values(frame: Frame, formulas: list[Formula]) -> list[Values]:
    return [frame.spread(frame.merged(formula.outer)) for formula in formulas]


def _increments(
    compiled: Compiled, codings: Codings, starts: dict[str, int], count: int, by_entry: bool
) -> tuple[dict[str, Values], list[Floats]]:
    """What each value of each component adds to the sums. A label adds its number."""
    plates = [(p, coding) for p, coding in zip(compiled.plates, codings, strict=True) if coding]
    texts: dict[str, list[Values]] = {}
    for plate, coding in plates:
        for slot, values in zip(plate.slots(list(starts)), coding.values, strict=True):
            if is_text(values):
                texts.setdefault(slot.name, []).append(values.ravel())
    labels, increments = {name: np.unique(np.hstack(x)) for name, x in texts.items()}, []
    for plate, coding in plates:
        components = np.arange(len(plate.types))
        added = np.zeros((len(components), coding.codes[TRUTH].size, count))
        for (name, number), values in zip(plate.slots(list(starts)), coding.values, strict=True):
            numbers = labels[name].searchsorted(values) if name in labels else values
            columns = starts[name] + by_entry * plate.places[name][number]
            added[components, :, columns] += numbers[plate.types]
        increments += list(added)
    return labels, increments
