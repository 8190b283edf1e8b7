"""What every command does: its forms of output, its exit codes and its files."""

import csv
import io
import json
import math
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from pytest import approx
from studies import COMMAND, EXAMPLES, FORMAT1, study_of

import leakgauge as lg

COUNTS, LIGHT = FORMAT1 / "counts.toml", EXAMPLES / "light.toml"
HOSTILE = """
format = 1
title = "a \\u001b[2J $x_$ <i>title</i>"
[variables.s]
values = ["=1+1", "$\\\\frac{$"]
truth = "uniform()"
[protocols."@p"]
outputs.x = "bernoulli(where(s == '=1+1', 0, 0.5))"
assumed.x = "bernoulli(where(s == '=1+1', 0.5, 0))"
"""


def rows_of(done):
    assert (done.code, done.err) == (0, "")
    return json.loads(done.out, parse_constant=pytest.fail)["results"]


def test_version_and_help(command):
    assert command("--version").out == f"leakgauge {lg.__version__}\n"
    assert "leakgauge example counts" in command("--help").out


def test_json_and_csv_hold_the_same_rows(command):
    done = command("assess", COUNTS, "--json", "--unit", "nats", "--seed", "3")
    head = {"format": 1, "version": lg.__version__, "unit": "nats", "seed": 3}
    assert json.loads(done.out).items() >= head.items()
    table = csv.DictReader(io.StringIO(command("assess", COUNTS, "--csv").out))
    bits = [float(row["total"]) for row in table]
    assert bits == approx([row["total"] / math.log(2) for row in rows_of(done)])


def test_set_changes_a_constant(command):
    (row,) = rows_of(
        command("assess", LIGHT, "--set", "threshold=0", "--measurements", "1", "--json")
    )
    assert row["total"] == 0


def test_users_text_stays_text(command):
    Path("s.toml").write_text(HOSTILE)
    assert "\x1b" not in command("assess", "s.toml").out
    rows = list(csv.DictReader(io.StringIO(command("assess", "s.toml", "--by-value", "--csv").out)))
    assert (rows[0]["protocol"], rows[0]["value"]) == ("'@p", "'=1+1")
    assert rows_of(command("assess", "s.toml", "--json"))[0]["total"] == "-inf"
    assert command("assess", "s.toml", "--by-value", "--plot", "p.png").code == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["assess", "none.toml"], "no such file"),
        (["assess", COUNTS, "--json", "--csv"], "Choose one"),
        (["assess", COUNTS, "--measurements", "1.5"], "whole numbers"),
        (["assess", COUNTS, "--measurements", "0"], "whole numbers from 1"),
        (["assess", COUNTS, "--secret", "thetta"], "Did you mean 'theta'"),
        (["assess", COUNTS, "--method", "montecarlo"], "Did you mean 'monte-carlo'"),
        (["assess", COUNTS, "--tolerance", "nan"], "tolerance: is nan"),
        (["assess", COUNTS, "--plot", "p.docx"], ".png"),
        (["assess", COUNTS, "--plot", "nowhere/p.png"], "writable"),
        (["assess", LIGHT, "--set", "treshold=3"], "Did you mean 'threshold'"),
        (["assess", LIGHT, "--set", "threshold=0,5"], "such as 0.5"),
        (["bounds", COUNTS, "--doubt", "10"], "from 0 to 1"),
        (["compare", EXAMPLES / "keyed.toml"], "[hoaxes.NAME]"),
        (["sweep", LIGHT, "--vary", "threshold=1:5"], "FROM:TO:COUNT"),
        (["sweep", LIGHT, "--vary", "threshold=1,2", "-o", "s.csv"], "End it in .json"),
        (["design", LIGHT, "--vary", "threshold=5:1", "--detection", "0.9"], "above 'from'"),
        (["design", LIGHT, "--vary", "threshold=1:", "--detection", "0.9"], "FROM:TO"),
        (["barrier", LIGHT, "--detection", "95%"], "--detection: is '95%'"),
        (["barrier", LIGHT, "--detection", "0,95"], "from 0 to 1"),
        (["apply", LIGHT, LIGHT, "seen.csv"], "is not a saved light"),
        (["assess", COUNTS.with_suffix("")], "Did you mean 'counts.toml'"),
        (["assess", COUNTS, "--protocol", "open,keyed"], "repeat --protocol"),
        (["simulate", COUNTS, "--cases", "1000000000"], "the limit is"),
        (["simulate", COUNTS, "--items", "5"], "class-scope"),
        (["report", COUNTS, "-o", "counts.toml"], ".html"),
        (["example", "cuonts"], "Did you mean 'counts'"),
    ],
)
def test_a_mistake_gets_one_message_with_the_fix(command, arguments, words):
    done = command(*arguments)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err


def test_example_never_writes_over_a_file(command):
    assert "tradeoff" in command("example").out
    assert command("example", "counts").code == 0
    assert Path("counts.toml").read_text() == (EXAMPLES / "counts.toml").read_text()
    Path("counts.toml").write_text("mine")
    assert command("example", "counts").code == 2
    assert Path("counts.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "file", "start"),
    [
        (["assess", COUNTS], "p.pdf", b"%PDF"),
        (["simulate", COUNTS, "--cases", "40", "--measurements", "5"], "p.png", b"\x89PNG"),
        (["observe", COUNTS, FORMAT1 / "counts_seen.csv"], "p.svg", b"<?xml"),
        (["compare", LIGHT], "p.svg", b"<?xml"),
        (["bounds", LIGHT], "p.svg", b"<?xml"),
        (["budget", COUNTS, "--limit", "4"], "p.svg", b"<?xml"),
        (["sweep", LIGHT, "--vary", "threshold=20:50:3"], "p.svg", b"<?xml"),
    ],
)
def test_plots_are_written(command, arguments, file, start):
    assert command(*arguments, "--plot", file).code == 0
    assert Path(file).read_bytes().startswith(start)
    assert [path.name for path in Path().iterdir()] == [file]


def test_repeated_counts_add_up(command):
    rows = rows_of(command("assess", COUNTS, "--measurements=1", "--measurements=2,3", "--json"))
    assert [row["measurements"] for row in rows] == [1, 2, 3]


def test_a_sweep_in_which_every_point_fails_is_an_error(command):
    Path("s.toml").write_text(
        'format = 1\nconstants.c = 1\nvariables.s = { values = [1, 2], truth = "uniform()" }\n'
        'protocols.p.outputs.x = "poisson(c * s)"'
    )
    done = command("sweep", "s.toml", "--vary", "c=-1,-2")
    assert done.code == 2
    assert "every point failed" in done.err
    assert "rate is -1" in done.err
    assert command("sweep", "s.toml", "--vary", "c=-1,2").code == 0


def test_wide_letters_line_up_and_stay_readable_in_an_svg(tmp_path):
    result = lg.assess(study_of("s", ["厚い板", "abcdef"]), by_value=True)
    wide, narrow = (line for line in str(result).splitlines() if line.startswith("p "))
    assert wide.replace("厚い板", "abcdef") == narrow
    result.plot(tmp_path / "p.svg")
    assert ">厚い板</text>" in (tmp_path / "p.svg").read_text()


def in_shell(arguments, redirection="", unbuffered="", **options):
    line = f"{shlex.join(map(str, [*COMMAND, *arguments]))} {redirection}"
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONIOENCODING": "cp1252"}
    return subprocess.run(line, shell=True, stderr=subprocess.PIPE, env=environment, **options)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
@pytest.mark.parametrize(
    ("arguments", "redirection", "unbuffered"),
    [
        (["assess", COUNTS], "> /dev/full", ""),
        (["example", "--csv"], "> /dev/full", "1"),
        (["--help"], "> /dev/full", ""),
        (["example", "--csv"], ">&-", ""),
    ],
)
def test_output_that_cannot_be_written_gets_one_message(arguments, redirection, unbuffered):
    done = in_shell(arguments, redirection, unbuffered)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert done.stderr.startswith(b"error: standard output")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_it_quietly_and_keeps_the_plot(unbuffered, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = in_shell(["assess", COUNTS, "--plot", tmp_path / "p.svg"], "", unbuffered, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr, (tmp_path / "p.svg").exists()) == (1, b"", True)


def test_csv_and_json_are_utf_8_in_any_locale(tmp_path):
    (study := tmp_path / "s.toml").write_text(HOSTILE.replace("@p", "θé"), "utf-8")
    table, text = (
        in_shell(["assess", study, flag], stdout=subprocess.PIPE).stdout.decode()
        for flag in ("--csv", "--json")
    )
    assert next(csv.DictReader(io.StringIO(table)))["protocol"] == "θé"
    assert json.loads(text)["results"][0]["protocol"] == "θé"
