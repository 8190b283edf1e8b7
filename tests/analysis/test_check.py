import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from studies import EXAMPLES, FORMAT1, assessed, only, pixels, says, stored, study_of

import leakgauge as lg
from leakgauge.model.outline import as_html, in_one_line, sections

SCOPES = ("class", "item", "measurement")


def words(study, **options):
    return " ".join(lg.check(study, **options).caption.split())


def keyed(key="item", secret="item", output="poisson(5 + 3 * s + 3 * k)", **protocol):
    s, k = (
        lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()", scope=scope)
        for scope in (secret, key)
    )
    own = lg.Protocol(variables={"k": k}, outputs={"x": output}, **protocol)
    return lg.Study(variables={"s": s}, protocols={"p": own})


def fault_of(question, study, **options):
    with pytest.raises(lg.InputError) as caught:
        question(study, **options)
    return str(caught.value)


@pytest.mark.parametrize("path", sorted(FORMAT1.glob("bad/*.toml")), ids=lambda path: path.stem)
def test_a_bad_study_fails_as_in_assess(path, command):
    flags = ["--protocol", "opne"] * (path.stem == "unknown_protocol")
    checked, real = (command(name, path, *flags) for name in ("check", "assess"))
    assert (checked.code, checked.err, checked.out) == (2, real.err, "")


@pytest.mark.parametrize(
    ("hoax", "accept"),
    [
        ({"s": -5}, None),
        ({"k": [1, 2]}, None),
        ({"k": {"any": [1, 2, -4, 5]}}, None),
        ({"s": 3}, "x * [1, 2] > 1"),
    ],
)
def test_hoaxes_and_rules_fail_as_in_compare(hoax, accept):
    more = {"constants": {"k": 3}, "hoaxes": {"h": hoax}}
    study = study_of("poisson(k * s)", [1, 2], protocol={"accept": accept}, **more)
    assert fault_of(lg.check, study) == fault_of(lg.compare, study)


def test_faults_that_only_draws_or_totals_show():
    rule = study_of("poisson(30 + s)", protocol={"accept": "sqrt(x - 30) > 1"})
    assert "accept: the value is nan" in fault_of(lg.check, rule)
    outputs = {"a": "poisson((1 + s) * (1 + range(9)))"}
    many = study_of({**outputs, "x": "sum(a ** 2)"}, protocol={"reveal": ["x"]})
    utility = study_of("poisson(1 + s)", utility="s * [1, 2]")
    for study in (many, utility):
        assert fault_of(lg.check, study) == fault_of(lg.assess, study)


def test_a_long_range_is_tried_at_its_ends_and_the_rest_is_named():
    def cheating(last):
        members = {"any": [*range(1, 500), last]}
        return study_of("poisson(s)", [1, 2], hoaxes={"h": {"s": members}})

    assert "rate is -1" in fault_of(lg.check, cheating(-1))
    said = words(cheating(500))
    assert "of the 500 ways to cheat, in h, under p" in said
    assert "in what was checked" in said


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (stored("keyed"), {"protocol": "fresh_key", "measurements": [1, 10]}),
        (stored("counts"), {"method": "monte-carlo", "measurements": 1}),
        (stored("template"), {"measurements": 1}),
        (lg.load(EXAMPLES / "together.toml"), {"measurements": 1}),
        (pixels("poisson(2 + v)", 30, secrets={"all": "v", "sum": "sum(v)"}), {}),
        (pixels("laplace(v * (1 + range(30)), 3)", 30), {"measurements": 40}),
        (study_of("normal(s, 1)", {"from": 0, "to": 3}), {}),
    ],
)
def test_rows_and_methods_are_those_of_assess(study, options):
    def listed(question):
        rows = question(study, tolerance=0.05, **options).rows
        return [(x.protocol, x.secret, x.measurements, x.items, x.method) for x in rows]

    assert listed(lg.check) == listed(lg.assess)


def test_a_row_that_assess_refuses_has_no_method_and_the_refusal():
    study = keyed("measurement", output="laplace(s + k * [1, 2, 3], 1)")
    small, large = lg.check(study, measurements=[1, 10**9]).rows
    assert (small.method, large.method, large.seconds) == ("monte-carlo", None, None)
    assert large.warnings[0] == fault_of(lg.assess, study, measurements=10**9)
    for study, options in (
        (pixels("poisson(1 + sum(v * roll(v, 1)))", 40), {}),
        (stored("template"), {"method": "exact", "measurements": 1, "protocol": "light"}),
    ):
        row = only(lg.check(study, **options))
        assert (row.method, row.warnings[0]) == (None, fault_of(lg.assess, study, **options))


def test_what_would_take_long_is_left_and_named():
    wide = lg.Variable(values=range(2000), truth="uniform()")
    protocol = lg.Protocol(outputs={"x": "poisson(1 + a * b)"})
    study = lg.Study(variables={"a": wide, "b": wide}, protocols={"p": protocol})
    result = lg.check(study, secret="a")
    assert says(only(result), "Not forecast")
    assert "Not checked" in result.caption
    rows = lg.check(study_of("bernoulli(0.2 + s / 2)"), measurements=range(1, 1001)).rows
    assert rows[0].method == rows[-1].method == "exact"
    assert says(rows[1], "so many rows")


def test_the_time_follows_the_work_and_no_clock():
    def seconds(**options):
        return only(lg.check(stored("keyed"), protocol="fresh_key", **options)).seconds

    rough, fine = (seconds(measurements=10, tolerance=x) for x in (1e-2, 1e-4))
    assert fine > 50 * rough
    assert fine == seconds(measurements=10, tolerance=1e-4, jobs=1)
    assert seconds(measurements=2) > 5 * seconds(measurements=1)


@given(
    st.sampled_from(SCOPES),
    st.sampled_from(SCOPES[:2]),
    st.sampled_from(["bernoulli(0.1 + 0.4 * s + 0.4 * k)", "bernoulli(0.1 + 0.4 * k)"]),
    st.integers(1, 2),
    st.integers(1, 2),
)
def test_each_remark_is_made_just_where_it_holds(key, secret, output, n, items):
    study = keyed(key, secret, output, measurements=n, items=items)
    said, total, tells = words(study), assessed(study).total, "* s" in output
    assert ("so the leak is 0" in said) == (total < 1e-12)
    if tells:
        gains = total > assessed(study, items=1).total + 1e-12
        assert ("share nothing" in said) == (items > 1 and not gains)
    assert ("meet the same k" in said) == (n > 1 and key != "measurement")
    assert ("a fresh k" in said) == (n > 1 and key == "measurement")
    assert ("only one is measured" in said) == (tells and secret == "class" and items == 1)


def test_names_that_nothing_uses():
    assert "depends on k. Check" in words(keyed(output="poisson(1 + s)"))
    outputs = {"a": "poisson(1 + s)", "b": "poisson(2)", "idle": "poisson(3)", "x": "a + b"}
    assert "depends on idle. Check" in words(study_of(outputs, protocol={"reveal": ["x"]}))
    assert "Check the outputs" not in words(EXAMPLES / "together.toml")


def test_the_words_say_who_knows_what():
    said = words(stored("keyed"), protocol="misjudged_key", measurements=1)
    assert "kept over its measurements; but the inspector thinks that it is redrawn" in said
    assert "1 measurement of 1 item. The inspector sees counts. Hidden: theta and key." in said
    assert "fresh_key" not in said
    said = words(EXAMPLES / "template.toml", protocol="verdict", measurements=1)
    assert "sees whether each item passes" in said
    assert "taken once for the whole class" in said
    outputs = {"gain": "2", "rate": "gain * s", "x": "poisson(rate)"}
    assert "Hidden: s and rate." in words(study_of(outputs, protocol={"reveal": ["x"]}))
    assert "Truth: SciPy's binom(1, p=0.3)" in words(study_of("s", truth=stats.binom(1, p=0.3)))


def test_users_text_stays_text():
    text = "<b>\x1b[2J\n"
    study = study_of("s == 'a'", ["a", text], title=text, hoaxes={text: {"s": "a"}})
    result = lg.check(study)
    assert "\x1b" not in repr(result) + in_one_line(study)
    for page in (result._repr_html_(), as_html(sections(study), study.title)):
        assert "&lt;b&gt;" in page
        assert "<b>\x1b" not in page


def test_the_command_prints_words_and_json(command):
    assert "One value for the whole class" in command("check", EXAMPLES / "population.toml").out
    first = json.loads(command("check", EXAMPLES / "medical.toml", "--json").out)["results"][0]
    assert first["method"] == "exact"
    assert 0 < first["seconds"] < 1


def test_no_remark_is_made_of_what_cannot_change():
    once = {"x": {"value": "poisson(3 + s)", "scope": "class"}}
    shared = {"s": lg.Variable(values=[0, 1], truth="uniform()", scope="class")}
    study = lg.Study(variables=shared, protocols={"p": lg.Protocol(outputs=once)})
    assert "set 'items'" not in words(study)
    known = {"variables": {"k": lg.Variable(values=[0, 1], truth=1)}, "measurements": 2}
    assert "meet the same" not in words(study_of("poisson(s + k)", protocol=known))


def test_a_saved_check_opens(tmp_path):
    (result := lg.check(keyed())).to_json(tmp_path / "check.json")
    assert repr(lg.Result.load(tmp_path / "check.json")) == repr(result)
