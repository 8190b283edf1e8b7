"""Parts that follow from one variable are evaluated once for each value, to the same digits."""

from unittest.mock import patch

import numpy as np
import pytest

from leakgauge.errors import InputError
from leakgauge.model.factoring import factored
from leakgauge.model.frame import Frame
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import parse
from leakgauge.model.table import Table
from leakgauge.numerics import quiet

E = np.linspace(0, 1, 64)
A, B = (x.ravel() for x in np.meshgrid(np.arange(50) / 10, np.arange(60) / 10))
SPACE = Namespace({"e": Table(E)}, definitions={"peak": parse("b * exp(-(e - a) ** 2)", "peak")})
FRAME = Frame(SPACE, {"a": A, "b": B}, len(A))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("exp(-a * e) + 3 * sin(b * e) * a", 2),
        ("peak + 1", 1),
        ("where(a > 1, sum(e * b), -(e * a))", 2),
        ("0.3 - 0.1 * (a * 10 + 0 * e) + 0 * b", 1),
        ("a * e > b * e and e * a < 2", 3),
        ("a * b * e", 0),
    ],
)
@quiet
def test_the_digits_stay(text, parts):
    expression = parse(text, "x")
    assert len(factored(SPACE, FRAME.columns, expression, len(E))) == parts
    found = FRAME.raw(expression), FRAME.rounding(expression)
    with patch("leakgauge.model.frame.factored", return_value={}):
        assert np.array_equal(found, (FRAME.raw(expression), FRAME.rounding(expression)))


@quiet
def test_a_fault_in_such_a_part_names_its_state():
    with pytest.raises(InputError, match=r"a = 4\.1, b = 0\."):
        FRAME.value(parse("sqrt(4 + e - a) + b", "x"))
