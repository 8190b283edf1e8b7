"""The one model of time: rough seconds of one core, from counts of work.

`auto` chooses by it and `check` reports it. It reads no clock, so it says the same on any machine.
`benchmarks/forecasts.py` measures its fit.
"""

import math

UNLISTED_COMPILE = 0.1
"""For a backend that lists no states."""
STAGES = 0.05
"""For putting a staged protocol into a form that a backend takes."""
TABLES = 0.08
"""For those in which the entries' scores are looked up."""
_PER_STATE, _PER_COMPILE = 2e-6, 0.01
QUICK = 4.0
"""A sum that takes no longer is never given up for sampling: about a second on two cores."""
_PER_SUMMED_TERM, _PER_MASS, _PER_SUM = 1.8e-8, 2e-8, 2e-3
_PER_DRAWN_TERM, _PER_SAMPLING = 3e-8, 2e-3
_FEW_TERMS, _PER_FURTHER_TERM = 2_000, 4e-9
_PER_INNER_TERM = 2.5e-8
_PER_SIMULATED_NUMBER = 1e-8
_USUAL_SPREAD, _OF_A_CHANNEL = 0.2, 0.3
"""In nats: the standard error of a result, times the root of its draws."""


def compiling(states: float) -> float:
    return _PER_COMPILE + _PER_STATE * states


def placing_nodes(has_steps: bool) -> float:
    """Finding how many a continuous variable needs, and compiling on them. Lights need many."""
    return 1.0 if has_steps else 0.15


def summing(terms: float, secrets: int = 1, masses: float = 0) -> float:
    """The secrets share the scores, which are half the work for one. `masses` counts the log
    masses of single entries that go into the scores."""
    return _PER_SUM + _PER_SUMMED_TERM * terms * (1 + secrets) / 2 + _PER_MASS * masses


def sampling(terms: float, draws: float) -> float:
    """`terms` are those of one draw. Where they are many, most are in matrix products."""
    few = min(terms, _FEW_TERMS)
    return _PER_SAMPLING + draws * (_PER_DRAWN_TERM * few + _PER_FURTHER_TERM * (terms - few))


def integrating(terms: float, draws: float) -> float:
    """The same where each draw needs integrals of its own."""
    return _PER_SAMPLING + _PER_INNER_TERM * terms * draws


def simulating(numbers: float) -> float:
    return _PER_SIMULATED_NUMBER * numbers


def usual_draws(tolerance: float) -> float:
    """Where no pilot has shown how the outcomes vary."""
    return (_USUAL_SPREAD / tolerance) ** 2


def usual_simulations(tolerance: float, readings: int) -> float:
    """In each state. Every reading has the same error in its chances, so it adds up."""
    return math.sqrt(readings) * (_OF_A_CHANNEL / tolerance) ** 2
