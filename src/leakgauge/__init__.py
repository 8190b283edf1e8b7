"""How much does an inspector learn about my secret from this measurement protocol?

>>> import leakgauge as lg
>>> lg.assess(lg.load("counts.toml"), measurements=[1, 10])  # doctest: +SKIP
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from leakgauge.signatures import readable as _readable
from leakgauge.version import __version__

if _TYPE_CHECKING:
    from leakgauge.analysis.apply import apply
    from leakgauge.analysis.assess import assess
    from leakgauge.analysis.barrier import barrier
    from leakgauge.analysis.bounds import bounds
    from leakgauge.analysis.budget import budget
    from leakgauge.analysis.channel import channel
    from leakgauge.analysis.check import check
    from leakgauge.analysis.compare import compare
    from leakgauge.analysis.design import design
    from leakgauge.analysis.estimate import estimate
    from leakgauge.analysis.example import example
    from leakgauge.analysis.guess import guess
    from leakgauge.analysis.learning import learning
    from leakgauge.analysis.observe import observe
    from leakgauge.analysis.paper import paper
    from leakgauge.analysis.policy import policy
    from leakgauge.analysis.simulate import simulate
    from leakgauge.analysis.sweep import SweepInterrupted, sweep
    from leakgauge.errors import InputError, TooLargeError
    from leakgauge.files.study import load
    from leakgauge.model.parts import Protocol, Variable
    from leakgauge.model.study import Study
    from leakgauge.page.build import report
    from leakgauge.results.channels import Channel
    from leakgauge.results.lights import Light
    from leakgauge.results.result import Result

__all__ = [
    "Channel",
    "InputError",
    "Light",
    "Protocol",
    "Result",
    "Study",
    "SweepInterrupted",
    "TooLargeError",
    "Variable",
    "__version__",
    "apply",
    "assess",
    "barrier",
    "bounds",
    "budget",
    "channel",
    "check",
    "compare",
    "design",
    "estimate",
    "example",
    "guess",
    "learning",
    "load",
    "observe",
    "paper",
    "policy",
    "report",
    "simulate",
    "sweep",
]

# Each name is imported on first use, so that one command does not pay for the others.
_HOMES = {
    "InputError": "errors",
    "TooLargeError": "errors",
    "Channel": "results.channels",
    "Light": "results.lights",
    "Protocol": "model.parts",
    "Study": "model.study",
    "Variable": "model.parts",
    "Result": "results.result",
    "SweepInterrupted": "analysis.sweep",
    "load": "files.study",
    "report": "page.build",
}


def __dir__() -> list[str]:
    return __all__


if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'leakgauge' has no attribute {name!r}")
        found = getattr(_import_module(f"leakgauge.{_HOMES.get(name, f'analysis.{name}')}"), name)
        return found if isinstance(found, type) else _readable(found)
