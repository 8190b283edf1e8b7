"""What older versions of a dependency get wrong, so that `make lowest` would notice."""

import openpyxl
import pytest
from pytest import approx
from studies import FORMAT1, assessed, study_of

COUNTS = FORMAT1 / "counts.toml"


@pytest.mark.parametrize(
    "arguments",
    [["assess"], ["observe", COUNTS], ["budget", COUNTS], ["sweep", COUNTS], ["estimate", COUNTS]],
)
def test_a_missing_argument_is_named(command, arguments):
    done = command(*arguments)
    assert (done.code, done.out) == (2, "")
    assert "missing" in done.err.lower()


def test_a_workbook_with_an_escaped_header_and_a_number_formatted_as_a_date(tmp_path):
    book = openpyxl.Workbook()
    for row in (["rate_x000D_", "other"], [1, 2], [1e7, 3]):
        book.active.append(row)
    book.active["A3"].number_format = "yyyy-mm-dd"
    book.save(file := tmp_path / "rates.xlsx")
    study = study_of("normal(r[s] / 1e7, 1)", data={"r": {"file": file, "column": "rate"}})
    assert assessed(study).total == approx(assessed(study_of("normal(s, 1)")).total, abs=1e-6)
