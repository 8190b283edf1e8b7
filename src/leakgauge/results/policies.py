"""The result of `policy`, which shows its decisions as a tree."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leakgauge import limits
from leakgauge.numerics import joined_labels
from leakgauge.results.plots import Panel, grouped
from leakgauge.results.result import Result
from leakgauge.results.rows import PolicyRow
from leakgauge.results.table import printable

_Decision = Mapping[str, Any]
_DEEPEST_INDENT = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Policies(Result[PolicyRow]):
    _row_kinds = (PolicyRow,)

    @property
    def trees(self) -> str:
        """Each strategy's likeliest decisions, at its largest counts."""
        groups = grouped(
            (row for row in self.rows if row.decisions), "protocol", "secret", "strategy"
        )
        last = (max(rows, key=lambda row: row.measurements) for rows in groups.values())
        return "\n\n".join("\n".join(map(printable, _tree(row))) for row in last)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.policies import policy_panels

        return policy_panels(self.rows, self.unit)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [super().__repr__(), self.trees]))

    def _repr_html_(self) -> str:
        trees = f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(self.trees)}</pre>'
        return super()._repr_html_() + trees


def _tree(row: PolicyRow) -> Iterator[str]:
    ranked = sorted(row.decisions, key=lambda each: -round(each["probability"] or 0, 12))
    shown = {_path(each): each for each in ranked[: limits.PRINTED_DECISIONS]}
    is_drawn = ranked[0]["probability"] is None
    after = "some drawn histories" if is_drawn else "each history, and its chance"
    yield f"{row.protocol}, {row.secret}, {row.strategy}: the setting after {after}"
    for path, decision in sorted(shown.items()):
        earlier = [length for length in range(len(path)) if path[:length] in shown]
        steps = decision["history"][max(earlier, default=0) :]
        news = [
            _text({n: x for n, x in step.items() if n not in decision["settings"]})
            for step in steps
        ]
        chance = "" if is_drawn else f"  ({decision['probability']:.3g})"
        indent = "  " * min(len(earlier), _DEEPEST_INDENT)
        seen = "; ".join(filter(None, news)) or "start"
        yield f"{indent}{seen} -> {_text(decision['settings'])}{chance}"
    if len(ranked) > limits.PRINTED_DECISIONS:
        yield f"The JSON has {len(ranked) - limits.PRINTED_DECISIONS:,} more."


def _path(decision: _Decision) -> tuple[Any, ...]:
    return tuple(tuple(step.values()) for step in decision["history"])


def _text(readings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_value(value)}" for name, value in readings.items())


def _value(value: float | str | Sequence[float | str]) -> str:
    if isinstance(value, float | str):
        return f"{value:.6g}" if isinstance(value, float) else value
    return f"[{joined_labels(value[:4])}{', ...' * (len(value) > 4)}]"
