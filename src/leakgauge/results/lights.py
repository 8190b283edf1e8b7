"""The least leaky light as a rule to keep, and the result that holds such rules."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.files.disk import decode, read_bytes, write_whole
from leakgauge.results.arrays import Curve
from leakgauge.results.digits import chance, rounded, rounded_down
from leakgauge.results.plots import Panel
from leakgauge.results.result import RESULT_FORMAT, Result
from leakgauge.results.rows import BarrierRow


@dataclass(frozen=True, kw_only=True)
class Light:
    """A rule from `barrier`, which `apply` puts to readings. It is as sensitive as its study."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    format: int = field(default=RESULT_FORMAT, repr=False)
    protocol: str
    secret: str
    measurements: int
    required_detection: float
    false_alarm: float
    by_reading: tuple[tuple[float, float], ...] = field(repr=False)
    """If it is a function of one reading's mean: from each such mean on, the chance of a pass."""
    fingerprint: str | None = field(repr=False)
    weights: tuple[tuple[float, ...], ...] = field(repr=False)
    """Thresholds on the likelihoods lead an outcome through the `branches` to one of `chances`.
    If there are none, `by_reading` is the rule."""
    branches: tuple[tuple[int, ...], ...] = field(repr=False)
    chances: tuple[float, ...] = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON."""
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in asdict(self).items())
        write_whole(Path(path), ("{\n" + ",\n".join(lines) + "\n}\n").encode())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Light":
        """Read what `save` wrote."""
        text = decode(read_bytes(Path(path), limits.DATA_BYTES), Path(path))
        try:
            light = TypeAdapter(Light).validate_json(text)
            fault = "" if light._is_whole else "its cells do not fit together"
        except ValidationError as error:
            first = error.errors()[0]
            fault = " ".join([*map(str, first["loc"][:1]), first["msg"].lower()])
        if fault:
            raise InputError(path, f"is not a saved light ({fault}). Save one with 'barrier'.")
        if light.format > RESULT_FORMAT:
            raise InputError(path, "was made by a newer leakgauge. Upgrade leakgauge.")
        return light

    @property
    def _is_whole(self) -> bool:
        cells = [1, *(max(branches, default=0) + 1 for branches in self.branches)]
        sides = [len(branches) / 2 for branches in self.branches]
        return (
            [*sides, len(self.chances) or bool(self.by_reading)] == cells
            and sorted(self.by_reading, key=lambda step: step[0]) == list(self.by_reading)
            and len({*map(len, self.weights)}) <= 1
            and len(self.weights) == len(self.branches)
            and all(min(branches) >= 0 for branches in self.branches)
            and all(0 <= chance <= 1 for chance in (*self.chances, *dict(self.by_reading).values()))
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Barrier(Result[BarrierRow]):
    lights: tuple[Light | None, ...] = ()
    """Each row's; None where there is none. A loaded result has no lights."""
    curves: tuple[Curve | None, ...] = ()

    _row_kinds = (BarrierRow,)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.decisions import barrier_panels

        return barrier_panels(self.rows, self.curves or [None] * len(self), self.unit)

    def _remarks(self) -> list[str]:
        """Each protocol's own rule beside the floor at the first detection."""
        first = self.rows[0].required_detection
        rows = [row for row in self.rows if row.required_detection == first]
        return [_beside_floor(row, self.unit) for row in rows if row.rule_leak is not None]


def _beside_floor(row: BarrierRow, unit: str) -> str:
    assert row.rule_completeness is not None
    assert row.rule_detection is not None

    errors = row.stderr
    leak = rounded(row.rule_leak, errors["rule_leak"])
    passes = chance(row.rule_completeness, errors["rule_completeness"], bars=[1 - row.false_alarm])
    catches = chance(row.rule_detection, errors["rule_detection"], bars=[row.required_detection])
    text = (
        f"{row.protocol}, n = {row.measurements:,}: as a light, its own rule leaks {leak} {unit} "
        f"about {row.secret}, with completeness {passes} and detection {catches}"
    )
    shortfalls = {
        "rule_completeness": 1 - row.false_alarm - row.rule_completeness,
        "rule_detection": row.required_detection - row.rule_detection,
    }
    if any(short > 1e-9 + 2 * row.stderr[name] for name, short in shortfalls.items()):
        text += ", which falls short"
    wanted = f"completeness {1 - row.false_alarm:.10g} and detection {row.required_detection:.10g}"
    if row.floor is None or row.gap is None:
        return f"{text}. No light has {wanted}."
    least, error = max(row.floor - row.gap, 0), row.stderr["gap"]
    shown = rounded(least, error) if error else rounded_down(least)
    return f"{text}. No light with {wanted} can leak less than {shown} {unit}."
