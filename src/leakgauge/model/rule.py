"""A protocol's `accept` rule."""

from dataclasses import dataclass

from leakgauge.errors import InputError
from leakgauge.model.frame import Frame
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Mask, Values, is_text


@dataclass(frozen=True, eq=False)
class Rule:
    accept: Expression
    space: Namespace

    def rejects(self, means: dict[str, Values], count: int) -> Mask:
        frame = Frame(self.space, means, count)
        passed = frame.spread(frame.value(self.accept))
        if passed.ndim > 1 or is_text(passed):
            raise InputError(
                self.accept.where, "must give one true or false. Use sum() on a vector."
            )
        return ~passed.astype(bool)
