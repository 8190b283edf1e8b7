"""The options that the questions share, and how `help()` shows a public function."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

OPTIONS: dict[str, tuple[Any, str]] = {
    "protocol": (None, "one protocol's name or several; by default all"),
    "secret": (None, "one secret's name or several; by default all"),
    "constants": (None, "values by name, which override the study's own"),
    "unit": (None, '"bits" or "nats"; by default the study\'s'),
    "seed": (0, "the same seed gives the same digits"),
    "jobs": (None, "the number of threads; by default one for each core"),
    "executor": (None, "any executor, or the address of a Dask scheduler"),
    "method": ("auto", '"exact", "monte-carlo", or "auto": exact wherever that is affordable'),
    "tolerance": (0.005, "the standard error wanted where outcomes are sampled, in the unit"),
}
"""Each one's default and meaning."""


@cache
def readable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spell `**options` out, and leave the types, which are long, to type checkers."""
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            shown.append(parameter.replace(annotation=parameter.empty))
            continue
        names = get_args(parameter.annotation)[0].__annotations__
        shown += [
            inspect.Parameter(n, parameter.KEYWORD_ONLY, default=OPTIONS[n][0]) for n in names
        ]
        meanings = (f"{name}: {OPTIONS[name][1]}." for name in names)
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *meanings])
    vars(function)["__signature__"] = inspect.Signature(shown)
    return function
