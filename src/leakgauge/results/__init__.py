"""What the questions return, and the forms in which it is shown."""

# `Result.load` chooses among the subclasses of `Result`, so all must be known.
from leakgauge.results import checked, details, guesses, lights, policies

__all__ = ["checked", "details", "guesses", "lights", "policies"]
