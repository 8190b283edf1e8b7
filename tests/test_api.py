"""The public names, arguments, flags and fields. Add to these lists; never remove from them."""

import dataclasses
import inspect
import pydoc
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, stored
from typer.main import get_command

import leakgauge as lg
from leakgauge.cli.commands import app
from leakgauge.results import rows

SELECTION = "protocol secret constants unit seed jobs"
OPTIONS = f"{SELECTION} executor method tolerance"
PARAMETERS = {
    "apply": "study light data header skip separator decimal constants",
    "barrier": f"study detection false_alarm measurements output {OPTIONS}",
    "design": f"study vary detection false_alarm measurements output {OPTIONS}",
    "assess": f"study measurements items by_value by_entry by_bin refine lookahead {OPTIONS}",
    "channel": "study protocol secret measurements constants",
    "check": f"study measurements items {OPTIONS}",
    "guess": f"study within gain measurements items {OPTIONS}",
    "bounds": f"study doubt delta neighbours measurements items {OPTIONS}",
    "budget": f"study limit max items {OPTIONS}",
    "compare": f"study measurements hoax false_alarm lookahead dominance {OPTIONS}",
    "estimate": "samples secret observed bins unit seed jobs wide header skip separator decimal",
    "example": "name folder",
    "learning": "channel truth prior assumed unit",
    "load": "path",
    "observe": f"study data actual header skip separator decimal measurements {SELECTION}",
    "paper": "folder cases seed",
    "policy": f"study measurements items lookahead {OPTIONS}",
    "report": f"study output measurements items doubt false_alarm detection limit within {OPTIONS}",
    "simulate": f"study cases measurements items by_case {SELECTION} executor",
    "sweep": f"study vary measurements items output {OPTIONS}",
}
CLASSES = "Channel InputError Light Protocol Result Study SweepInterrupted TooLargeError Variable"
SELECT, PRINT = "protocol secret set unit seed jobs", "json csv plot"
SAMPLE = f"{SELECT} method tolerance scheduler"
LAYOUT = "header skip separator decimal"
FLAGS = {
    "assess": f"{SAMPLE} {PRINT} measurements items by-value by-entry by-bin refine lookahead",
    "simulate": f"{SELECT} {PRINT} scheduler measurements items cases by-case",
    "observe": f"{SELECT} {PRINT} {LAYOUT} actual measurements",
    "compare": f"{SAMPLE} {PRINT} measurements false-alarm lookahead hoax dominance",
    "design": f"{SAMPLE} {PRINT} measurements vary detection false-alarm output o",
    "barrier": f"{SAMPLE} {PRINT} measurements detection false-alarm output o",
    "apply": f"{LAYOUT} set json csv",
    "policy": f"{SAMPLE} {PRINT} measurements items lookahead",
    "bounds": f"{SAMPLE} {PRINT} measurements items doubt delta neighbours",
    "guess": f"{SAMPLE} {PRINT} measurements items within gain",
    "check": "protocol secret set unit method tolerance measurements items json csv",
    "budget": f"{SAMPLE} {PRINT} items limit max",
    "sweep": f"{SAMPLE} {PRINT} measurements items vary output o",
    "estimate": f"{PRINT} {LAYOUT} secret observed bins unit seed jobs wide",
    "report": f"{SAMPLE} measurements items doubt false-alarm detection limit within output o",
    "example": "json csv",
    "paper": "json csv cases seed",
}
SETTING = "protocol secret measurements items"
TERMS = """total natural corrective mismatch initial_inaccuracy final_inaccuracy remaining
    entropy_drop utility grid_error"""
FIELDS = {
    rows.AssessRow: f"{SETTING} {TERMS}",
    rows.EntryRow: f"{SETTING} {TERMS} entry",
    rows.SweepRow: f"{SETTING} {TERMS} settings error",
    rows.ValueRow: f"{SETTING} value probability total",
    rows.BoundsRow: f"""{SETTING} doubt least total most most_at ceiling capacity
        min_entropy_leakage epsilon delta neighbours""",
    rows.GuessRow: f"""{SETTING} within chance error guesses gain chance_before error_before
        guesses_before gain_before""",
    rows.DominanceRow: "secret protocol measurements other other_measurements leaks_no_more excess",
    rows.CheckRow: f"{SETTING} seconds",
    rows.PolicyRow: f"{SETTING} strategy first total natural corrective mismatch decisions",
    rows.BudgetRow: "protocol secret items limit max_measurements total",
    rows.CompareRow: """protocol hoax measurements leak completeness detection rule_ceiling
        false_alarm best_detection pareto total joint_detection hardest""",
    rows.DesignRow: """protocol measurements required_detection false_alarm feasible settings leak
        completeness detection""",
    rows.BarrierRow: """protocol secret measurements required_detection false_alarm feasible floor
        gap completeness detection rule_leak rule_completeness rule_detection""",
    rows.VerdictRow: "protocol item measurements pass_chance",
    rows.SimulateRow: f"""{SETTING} learning_mean learning_median entropy_drop_mean
        entropy_drop_median map_error_mean span_mean corr_learning_error corr_entropy_error
        corr_learning_span corr_entropy_span""",
    rows.BinRow: f"{SETTING} output bin total shown_alone hidden_alone",
    rows.CaseRow: f"{SETTING} case actual learning entropy_drop map span",
    rows.ObserveRow: """protocol secret item measurements learning class_learning entropy_drop map
        span posterior posterior_by_entry posterior_density posterior_draws""",
    rows.EstimateRow: """secret samples estimate lower_bound p_value bayes_risk guess_risk model
        still_rising guesses guesses_before shown_alone hidden_alone""",
    rows.ExampleRow: "name title",
}


def test_names_and_arguments():
    assert set(lg.__all__) == {*PARAMETERS, *CLASSES.split(), "__version__"}
    assert all(inspect.isclass(getattr(lg, name)) for name in CLASSES.split())
    found = {name: " ".join(inspect.signature(getattr(lg, name)).parameters) for name in PARAMETERS}
    assert found == PARAMETERS


@pytest.mark.parametrize("name", [*PARAMETERS, "Study", "Variable", "Protocol"])
def test_help_shows_a_short_signature(name):
    signature = pydoc.render_doc(getattr(lg, name), renderer=pydoc.plaintext).split(f"{name}(")[-1]
    assert not re.search(r"Annotated|Unpack|Union|\*\*", signature.splitlines()[0])
    assert len(str(inspect.signature(getattr(lg, name)))) < 260


def test_a_type_checker_knows_the_rows(tmp_path):
    """Under --strict, an ignore that is not needed is an error too."""
    program = """
        from typing import assert_type
        import leakgauge as lg

        assert_type(lg.assess("a.toml", seed=1).rows[0].natural, float | None)
        assert_type(lg.assess("a.toml", by_value=True).rows[0].probability, float)
        assert_type(lg.simulate("a.toml").rows[0].learning_mean, float | None)
        assert_type(lg.simulate("a.toml", by_case=True).rows[0].case, int)
        assert_type(lg.compare("a.toml").rows[0].best_detection, float)
        assert_type(lg.budget("a.toml", limit=1).rows[0].max_measurements, int | None)
        lg.assess("a.toml").rows[0].probability  # type: ignore[attr-defined]
        lg.bounds("a.toml", tolerence=0.1)  # type: ignore[call-arg]
    """
    (tmp_path / "user.py").write_text(textwrap.dedent(program))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_commands_and_flags():
    found = {
        name: {flag.lstrip("-") for p in command.params for flag in p.opts if flag[0] == "-"}
        for name, command in get_command(app).commands.items()
    }
    assert found == {name: set(flags.split()) for name, flags in FLAGS.items()}


@pytest.mark.parametrize("row", FIELDS)
def test_fields(row):
    names = {field.name for field in dataclasses.fields(row)}
    assert names == {*FIELDS[row].split(), "method", "stderr", "warnings"}


def test_a_study_in_code_with_scipy_arrays_and_a_function_equals_the_file():
    study = lg.Study(
        constants={"gain": np.array([0.25, 0.75])},
        functions={"halve": lambda x: x / 2},
        variables={
            "theta": lg.Variable(
                values=np.arange(1, 101), truth=stats.norm(40, 7), prior=stats.randint(1, 101)
            )
        },
        protocols={
            "open": lg.Protocol(outputs={"counts": "poisson(halve(2 * theta) * sum(gain))"})
        },
    )
    assert assessed(study).total == approx(assessed(stored("counts"), measurements=1).total, 1e-12)


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match="Did you mean 'tolerance'"):
        lg.assess(stored("counts"), tolerence=0.1)


def test_assess_imports_no_heavy_library_and_a_missing_extra_is_named():
    program = """
        import sys, leakgauge as lg
        lg.assess(lg.Study(variables={"s": {"values": [1, 2], "truth": "uniform()"}},
                           protocols={"p": {"outputs": {"x": "poisson(s)"}}}))
        print({"scipy.stats", "matplotlib", "sklearn", "distributed", "pandas"} & set(sys.modules))
        sys.modules["sklearn"] = None
        try:
            lg.estimate({"s": [0, 1] * 20, "x": range(40)}, secret="s")
        except lg.InputError as error:
            print(error)
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("set()\n")
    assert 'pip install ".[samples]"' in done.stdout
