"""What the questions return, and the forms in which it is shown."""

# `Result.load` chooses among the subclasses of `Result`, so all must be known.
from leakgauge.results import details, lights, policies

__all__ = ["details", "lights", "policies"]
