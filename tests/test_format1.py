"""Studies and results of format 1, which every later version must open and reproduce.

The values in expected.json were computed without this package. Never edit format1/: add to it.
"""

import json
import math

import pytest
from studies import FORMAT1

CASES = json.loads((FORMAT1 / "expected.json").read_text())


def allowed(case, row, field, wanted):
    if isinstance(wanted, dict):
        return wanted.get("min", -math.inf), wanted.get("max", math.inf)
    slack = case.get("abs", 1e-8) + case.get("rel", 1e-7) * abs(wanted)
    slack += 4 * row["stderr"].get(field, 0) * ("max_stderr" in case)
    return wanted - slack, wanted + slack


def marked(case):
    marks = [pytest.mark.long] * (case["name"] == "population_50")
    return pytest.param(case, marks=marks, id=case["name"])


@pytest.mark.parametrize("case", [marked(case) for case in CASES if "rows" in case])
def test_a_stored_study_gives_its_stored_result(case, command, monkeypatch):
    monkeypatch.chdir(FORMAT1)
    done = command(*case["args"])
    assert done.code == 0, done.err
    rows = json.loads(done.out, parse_constant=pytest.fail)["results"]
    for expected in case["rows"]:
        (row,) = (row for row in rows if expected["where"].items() <= row.items())
        assert row["stderr"].get("total", 0) <= case.get("max_stderr", 0)
        for field, wanted in expected["values"].items():
            if field == "warnings":
                assert bool(row[field]) == wanted
            elif wanted is None or isinstance(wanted, str | bool):
                assert row[field] == wanted, field
            else:
                low, high = allowed(case, row, field, wanted)
                assert low <= row[field] <= high, (expected["where"], field)


@pytest.mark.parametrize("case", [c for c in CASES if "error" in c], ids=lambda case: case["name"])
def test_a_bad_study_gets_one_message(case, command, monkeypatch):
    monkeypatch.chdir(FORMAT1)
    done = command(*case["args"])
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert [word for word in case["error"] if word not in done.err.lower()] == []
