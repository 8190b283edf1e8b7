"""One class for each distribution family. Importing a family's module registers it."""

from leakgauge.model.families import choices, continuous, counts, positive, student, uniform
from leakgauge.model.families.base import FAMILIES, Arguments, Family

__all__ = [
    "FAMILIES",
    "Arguments",
    "Family",
    "choices",
    "continuous",
    "counts",
    "positive",
    "student",
    "uniform",
]
