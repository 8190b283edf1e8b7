"""`sweep`, and the file that it resumes from."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from studies import COMMAND, FORMAT1, assessed, stored, study_of

import leakgauge as lg


def watched(calls, stop_at=None):
    """A study that notes each gain at which it is computed."""

    def rate(gain):
        calls.add(float(np.max(gain)))
        if stop_at in calls:
            raise KeyboardInterrupt
        return gain

    constants = {"gain": 1, "unused": 0}
    return study_of("poisson(rate(gain) * s)", constants=constants, functions={"rate": rate})


def test_each_point_is_an_assessment_and_a_failure_stays_in_its_row():
    study = study_of("poisson(a * s + b)", constants={"a": 1, "b": 1})
    rows = lg.sweep(study, vary={"a": [-2, 3], "b": [1, 2]}).rows
    assert [tuple(row.settings.values()) for row in rows] == [(-2, 1), (-2, 2), (3, 1), (3, 2)]
    assert rows[0].total is None
    assert "rate is -1 at s = 1" in rows[0].error
    assert [r.total for r in rows[1:]] == [
        assessed(study, constants=r.settings).total for r in rows[1:]
    ]


def test_a_range_is_computed_in_decimal(command):
    done = command("sweep", FORMAT1 / "barrier.toml", "--vary", "threshold=0:0.4:5", "--json")
    found = {row["settings"]["threshold"] for row in json.loads(done.out)["results"]}
    assert found == {0, 0.1, 0.2, 0.3, 0.4}


def test_a_constant_that_a_protocol_does_not_use_costs_nothing():
    def calls_for(values):
        calls = []
        functions = {"rate": lambda s: calls.append(1) or s}
        study = study_of("poisson(rate(s))", constants={"unused": 0}, functions=functions)
        assert "uses unused" in lg.sweep(study, vary={"unused": values}).rows[-1].warnings[-1]
        return len(calls)

    assert calls_for(range(20)) == calls_for([0])


def test_ctrl_c_hands_over_the_finished_rows():
    with pytest.raises(lg.SweepInterrupted) as caught:
        lg.sweep(watched(set(), stop_at=3), vary={"gain": [1, 2, 3, 4]}, jobs=1)
    assert [row.settings["gain"] for row in caught.value.result.rows] == [1, 2]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_goes_on_from_its_file(command, stop):
    arguments = ["sweep", FORMAT1 / "barrier.toml", "--protocol", "light", "--measurements", "5"]
    arguments += ["--vary", "threshold=20:50:150", "--json", "--jobs", "1"]
    file = Path("points.json")
    # A shell's background job ignores SIGINT, and would hand that on to the command.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*COMMAND, *arguments, "-o", file], stdout=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, handler)
        while not file.exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        printed = process.communicate()[0]
    kept = json.loads(file.read_text())
    assert 0 < len(kept["results"]) < 150
    if stop == signal.SIGINT:
        assert (process.returncode, json.loads(printed)["results"]) == (130, kept["results"])
    kept["results"][0]["total"] = 99.0  # stays only if this point is not computed again
    file.write_text(json.dumps(kept))
    resumed, whole = (
        json.loads(command(*arguments, *more).out)["results"] for more in (["-o", file], [])
    )
    assert resumed == [whole[0] | {"total": 99.0}, *whole[1:]]


@pytest.mark.parametrize("change", [{"seed": 1}, {"unit": "nats"}, {"measurements": 2}])
def test_a_file_made_with_other_options_is_refused_and_kept(tmp_path, change):
    file, vary = tmp_path / "points.json", {"threshold": [30]}
    lg.sweep(stored("barrier"), vary=vary, output=file)
    before = file.read_bytes()
    with pytest.raises(lg.InputError, match="another study or with other options"):
        lg.sweep(stored("barrier"), vary=vary, output=file, **change)
    assert file.read_bytes() == before


def test_a_file_made_from_another_study_is_refused(tmp_path):
    options = {"vary": {"a": [1]}, "output": tmp_path / "points.json"}
    lg.sweep(study_of("poisson(a + s)", constants={"a": 1}), **options)
    with pytest.raises(lg.InputError, match="another study"):
        lg.sweep(study_of("poisson(a + 2 * s)", constants={"a": 1}), **options)


def test_a_stored_sweep_of_format_1_opens_whole(tmp_path):
    file = shutil.copy(FORMAT1 / "barrier_sweep.json", tmp_path)
    result = lg.sweep(stored("barrier"), vary={"threshold": [25, 35]}, output=file)
    before = json.loads((FORMAT1 / "barrier_sweep.json").read_text())["results"]
    for old, new in zip(before, json.loads(result.to_json())["results"], strict=True):
        assert old.items() <= new.items()
