"""A result in its several forms."""

import dataclasses
import json

import pytest
from studies import stored, study_of

import leakgauge as lg


def test_a_result_is_frozen_and_the_same_in_every_form():
    result = lg.assess(stored("counts"))
    totals = [row.total for row in result.rows]
    assert list(result.to_pandas()["total"]) == totals
    assert [row["total"] for row in json.loads(result.to_json())["results"]] == totals
    assert f"{totals[0]:.2f} " in repr(result)
    assert f">{totals[0]:.2f}<" in result._repr_html_()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.rows[0].total = 0


def test_notebook_displays_keep_text_as_text():
    study = study_of("poisson(1 + s)", title="<b>bold</b>")
    for shown in (study, lg.assess(study)):
        assert "&lt;b&gt;bold" in shown._repr_html_()
