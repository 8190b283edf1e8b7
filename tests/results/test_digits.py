"""The digits that people are shown."""

from dataclasses import dataclass

import pytest

from leakgauge.results.digits import chance, rounded, rounded_down
from leakgauge.results.rows import Row
from leakgauge.results.table import TextTable


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (rounded(1.9425), "1.94"),
        (rounded(312.456), "312"),
        (rounded(0.0012345), "0.00123"),
        (rounded(9.9996), "10.0"),
        (rounded(-7.341e-19), "-7.34e-19"),
        (rounded(1.9425, 0.03), "1.94 ± 0.03"),
        (rounded(1.9425, rivals=[1.9381]), "1.942"),
        (rounded(1.9425, rivals=[1.9425001]), "1.94"),
        (rounded(2.00004, bars=[2]), "2.00004"),
        (rounded(1.9439, bars=[1.943]), "1.944"),
        (rounded(1.9999, bars=[2]), "2.00"),
        (chance(0.99 + 1e-11, bars=[0.99]), "0.990"),
        (chance(0.95124, bars=[0.9512]), "0.9512"),
        (rounded_down(1.9499), "1.94"),
        (rounded_down(0.3), "0.300"),
        (chance(0.8771), "0.877"),
        (chance(0.99996), "0.999960"),
        (chance(0.99996, 0.002), "0.99996 ± 0.0020"),
        (chance(1 - 1e-13), ">0.999999"),
        (chance(1 - 1e-8, bars=[1 - 1e-9]), "0.999999990"),
        (chance(1.0), "1"),
        (chance(0.98996, bars=[0.99]), "0.98996"),
        (chance(0.99952, percent=True), "99.952%"),
        (chance(0.94999, bars=[0.95], percent=True), "94.999%"),
    ],
)
def test_a_number_shows_the_digits_that_matter(text, wanted):
    assert text == wanted


@dataclass(frozen=True, kw_only=True)
class Judged(Row):
    required_detection: float = 0.95
    false_alarm: float = 0.001
    leak: float
    completeness: float
    detection: float


def test_a_table_keeps_rows_apart_and_on_the_right_side_of_their_requirements():
    rest = {"method": "exact", "stderr": {}, "warnings": ()}
    rows = [
        Judged(leak=1.2341, completeness=0.9989996, detection=0.9499, **rest),
        Judged(leak=1.2349, completeness=0.5, detection=0.5, **rest),
        Judged(leak=45.678, completeness=0.5, detection=0.5, **rest),
    ]
    table = TextTable.of(rows, ())
    assert table.cells[0] == ["0.95", "0.001", "1.234", "0.9989996", "0.9499", "exact"]
    assert [row[2] for row in table.cells[1:]] == ["1.235", "45.7"]
    points = {
        tuple(i for i, c in enumerate(x) if c == ".") for x in table.as_text().split("\n")[2:]
    }
    assert len(points) == 1
