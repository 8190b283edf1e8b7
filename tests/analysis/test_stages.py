"""Stages in `observe`, `budget` and `policy`, and studies that get them wrong."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from stage_oracle import brute, generated
from studies import EXAMPLES, assessed, learnt, only, says, study_of

import leakgauge as lg
from leakgauge import limits

RATES = np.array([1.0, 2.0, 4.0])
LIGHT = {"outputs": {"x": "poisson(s)", "green": "x < 3"}, "reveal": "green"}
CHOOSER = {
    "choices": {"level": [1, 2, 4]},
    "outputs": {"x": "poisson(s)", "green": "x < level"},
    "reveal": "green",
}
VERDICT = {"outputs": {"x": "poisson(s)"}, "accept": "x < 2.1", "reveal": "accept"}
ONCE = {"outputs": {"r": {"value": "poisson(3 * s)", "scope": "item"}, "x": "poisson(s)"}}


def study(scope="item", secrets=None, hoaxes=None, **protocols):
    s = {"values": RATES, "truth": [0.2, 0.5, 0.3], "prior": "uniform()", "scope": scope}
    more = {"secrets": secrets or {}, "hoaxes": hoaxes or {}}
    return lg.Study(unit="nats", variables={"s": s}, protocols=protocols, **more)


def posterior(result):
    return list(result.rows[-1].posterior.values())


def bayes(*likelihoods):
    return approx(np.prod(likelihoods, axis=0) / np.prod(likelihoods, axis=0).sum(), abs=1e-12)


def mass(count, times=1):
    return stats.poisson.pmf(count, times * RATES)


def below(count, times=1):
    return stats.poisson.cdf(count - 1, times * RATES)


@pytest.mark.parametrize("r", [[7, None, None], [None, None, 7], [7, 7, 7]])
def test_a_reading_taken_once_counts_once(r):
    result = lg.observe(study(p=ONCE), {"r": r, "x": [2, 1, 3]})
    assert [row.measurements for row in result.rows] == [1, 2, 3]
    assert posterior(result) == bayes(mass(7, 3), mass(6, 3))


def test_a_reading_of_the_class_counts_once_for_all_items():
    outputs = {"r": {"value": "poisson(3 * s)", "scope": "class"}, "x": "poisson(s)"}
    data = {"item": [1, 2, 2], "r": [7, None, None], "x": [2, 1, 3]}
    assert posterior(lg.observe(study("class", p={"outputs": outputs}), data)) == bayes(
        mass(7, 3), mass(6, 3)
    )


def test_each_row_of_verdicts_is_an_item():
    result = lg.observe(study("class", p=VERDICT), {"accept": [True, False, True]}, measurements=10)
    assert [(row.item, row.measurements) for row in result.rows] == [(1, 10), (2, 10), (3, 10)]
    assert posterior(result) == bayes(below(21, 10) ** 2, 1 - below(21, 10))


def test_a_verdict_beside_the_lights_of_the_same_counts():
    protocol = LIGHT | {"accept": "x < 2.1", "reveal": ["green", "accept"]}
    result = lg.observe(study(p=protocol), {"green": [1, 0], "accept": [None, 1]})
    pairs = [(a, b) for a in range(3) for b in range(3, 5) if a + b <= 4]
    assert only(result).measurements == 2
    assert posterior(result) == bayes(sum(mass(a) * mass(b) for a, b in pairs))


def test_the_parts_of_a_combined_protocol(tmp_path):
    both = study(
        open={"outputs": {"x": "poisson(s)"}}, light=LIGHT, p={"combine": {"open": 1, "light": 2}}
    )
    (tmp_path / "seen.csv").write_text("Open.X;light.green\n3;\n;1\n;0\n1;1\n;1\n")
    result = lg.observe(both, tmp_path / "seen.csv", protocol="p")
    assert [row.measurements for row in result.rows] == [1, 2]
    assert posterior(result) == bayes(mass(4, 2), below(3) ** 3, 1 - below(3))


def test_parts_beside_a_continuous_secret():
    s = {
        "values": {"from": -math.inf, "to": math.inf},
        "truth": "normal(0, 1)",
        "prior": "normal(0, 1)",
    }
    parts = {"a": {"outputs": {"x": "normal(s, 1)"}}, "b": {"outputs": {"x": "normal(s, 2)"}}}
    both = lg.Study(
        unit="nats", variables={"s": s}, protocols=parts | {"p": {"combine": {"a": 1, "b": 2}}}
    )
    row = only(lg.observe(both, {"a.x": [1, None], "b.x": [2, 4]}, protocol="p", actual={"s": 0.5}))
    expected = stats.norm.logpdf(0.5, 1, 0.4**0.5) - stats.norm.logpdf(0.5)
    assert row.learning == approx(expected, abs=1e-3 + 4 * row.stderr["learning"])


def test_the_settings_that_were_chosen():
    result = lg.observe(study(p=CHOOSER), {"level": [4, 1], "green": [1, 0]})
    assert posterior(result) == bayes(below(4), 1 - below(1))


def test_settings_that_are_left_out_follow_from_the_policy():
    decisions = lg.policy(study(p=CHOOSER), measurements=3).rows[0].decisions
    last = next(x for x in decisions if [step["green"] for step in x["history"]] == [0, 1])
    levels = [*(step["level"] for step in last["history"]), last["settings"]["level"]]
    given, replayed = (
        lg.observe(study(p=CHOOSER), {"green": [0, 1, 1], **x}) for x in ({"level": levels}, {})
    )
    assert posterior(given) == approx(posterior(replayed))
    assert says(replayed.rows[0], "no column 'level'")


@pytest.mark.parametrize(
    ("protocol", "data", "message"),
    [
        (ONCE, {"r": [7, 8], "x": [1, 1]}, "row 2: r changes from 7 to 8"),
        (ONCE, {"r": [7, None], "x": [1, 1], "item": [1, 2]}, "row 2: r is empty for this item"),
        (ONCE, {"x": [1]}, "has no column 'r'"),
        (VERDICT | {"measurements": [1, 5]}, {"accept": [1]}, "after 1, 5 measurements"),
        (VERDICT, {"accept": [2]}, "rules out accept = 2"),
        (CHOOSER, {"level": [3], "green": [1]}, "level is 3, and the choices are 1, 2, 4"),
        (CHOOSER, {"level": [1, None], "green": [1, 1]}, "1 of level and 2 of green"),
        (
            VERDICT | {"reveal": ["x", "accept"]},
            {"x": [1, 2], "accept": [0, 0]},
            "accept is 0, and on this item's readings the rule gives 1",
        ),
    ],
)
def test_records_that_do_not_fit_their_stages(protocol, data, message):
    with pytest.raises(lg.InputError, match=message):
        lg.observe(study(p=protocol), data)


def test_budget_finds_the_first_excess_of_a_leak_that_rises_and_falls():
    """Both rates are below the cut, so a long count passes either."""
    verdict = study_of("poisson(s)", [1, 1.6], protocol={"accept": "x < 2.05", "reveal": "accept"})
    passes = [stats.poisson.cdf(math.ceil(2.05 * n) - 1, [n, 1.6 * n]) for n in range(1, 65)]
    totals = np.array([learnt(np.transpose([p, 1 - p])) for p in passes])
    limit = np.sort(totals)[-2] - 1e-6
    assert totals[2 ** np.arange(7) - 1].max() < limit  # which doubling would step over
    row = only(lg.budget(verdict, limit=limit, max=64))
    assert row.max_measurements == np.argmax(totals > limit)
    assert says(row, "need not rise")


def test_budget_says_when_it_steps_over_counts(monkeypatch):
    monkeypatch.setattr(limits, "EVERY_COUNT", 100)
    row = only(lg.budget(study(p=VERDICT), limit=5, max=110))
    assert (row.max_measurements, says(row, "1% apart")) == (None, True)


def test_a_verdict_after_a_million_measurements():
    verdict = study_of(
        "poisson(s)", [2.0995, 2.101], protocol={"accept": "x < 2.1", "reveal": "accept"}
    )
    passes = stats.poisson.cdf(2_099_999, [2_099_500, 2_101_000])
    row = assessed(verdict, measurements=10**6)
    assert (row.method, row.total) == (
        "exact",
        approx(learnt(np.transpose([passes, 1 - passes])), abs=1e-9),
    )


def test_a_verdict_on_counts_behind_a_redrawn_key():
    key = {"values": [0, 1], "truth": "uniform()", "prior": "uniform()", "scope": "measurement"}
    protocol = {"variables": {"k": key}, "accept": "x < 2.55", "reveal": "accept"}
    row = assessed(study_of("poisson(s + 3 * k)", [1, 1.1], protocol=protocol), measurements=2001)
    keys = np.arange(2002)
    chances = stats.poisson.cdf(5102, 2001 * np.array([[1], [1.1]]) + 3 * keys)
    passes = chances @ stats.binom.pmf(keys, 2001, 0.5)
    assert (row.method, row.total) == (
        "exact",
        approx(learnt(np.transpose([passes, 1 - passes])), abs=1e-9),
    )


def test_policy_beside_the_best_fixed_setting():
    keys = generated(0, ["choices"])
    rows = lg.policy(lg.Study(**keys), measurements=2, lookahead=True).rows
    choices, fixed = keys["protocols"]["p"]["choices"], {}
    expected = [brute(keys, 2, lookahead=x).terms()["total"] for x in (False, True)]
    assert list(choices) == ["a"]
    for value in choices["a"]:
        choices["a"] = [value]
        fixed[value] = brute(keys, 2).terms()["total"]
    assert [row.strategy for row in rows] == ["next step", "all steps", "fixed"]
    assert [row.total for row in rows] == approx([*expected, max(fixed.values())], abs=1e-10)
    assert rows[2].first == {"a": max(fixed, key=fixed.get)}
    assert sum(x["probability"] for x in rows[0].decisions) == approx(2)


def test_planning_ahead_beats_looking_one_step():
    """Either half of the key tells nothing alone, so a faint direct look wins every single step."""
    bit = {"values": [0, 1], "truth": "uniform()", "prior": "uniform()"}
    seen = "where(look == 'direct', 0.4 + 0.2 * s, where(look == 'key', k, (s + k) % 2))"
    protocol = {"variables": {"k": bit}, "choices": {"look": ["direct", "key", "masked"]}}
    result = lg.policy(
        study_of(f"bernoulli({seen})", protocol=protocol, unit="bits"),
        measurements=2,
        lookahead=True,
    )
    greedy, planned, _ = result.rows
    assert (greedy.first, planned.first) == ({"look": "direct"}, {"look": "key"})
    assert (greedy.total < 0.06, planned.total) == (True, approx(1))
    assert (says(greedy, "not always the best"), says(planned, "not always the best")) == (
        True,
        False,
    )
    assert "x = 1 -> look = masked" in repr(result)


def test_each_secret_has_its_own_policy():
    secrets = {"low": "s < 1.5", "high": "s > 3"}
    both = study(secrets=secrets, p=CHOOSER)
    apart = [assessed(both, secret=name, measurements=2).total for name in secrets]
    assert [row.total for row in lg.assess(both, measurements=2).rows] == approx(apart)
    firsts = [row.first for row in lg.policy(both).rows if row.decisions]
    assert firsts[0] != firsts[1]
    with pytest.raises(lg.InputError, match="one secret"):
        lg.observe(both, {"green": [1]})


def test_a_policy_on_continuous_readings_is_shown_by_examples():
    protocol = {"choices": {"aim": [0, 1, 2]}}
    peak = study_of("normal(exp(-(s - aim) ** 2), 0.3)", [0, 1, 2], protocol=protocol)
    one, _, three, _ = (result := lg.policy(peak, measurements=[1, 3])).rows
    assert (one.method, three.method) == ("exact", "monte-carlo")
    assert {x["probability"] for x in three.decisions} == {None}
    assert "drawn histories" in repr(result)


def test_bounds_say_that_they_keep_the_policy():
    rows = lg.bounds(study(chooser=CHOOSER, light=LIGHT), measurements=2).rows
    assert [says(row, "keeps the settings") for row in rows] == [True, False]


def test_a_verdict_on_a_chosen_reading_and_a_hidden_one():
    outputs = {"x": "poisson(level * s)", "noise": "poisson(3)"}
    rule = {"accept": "x - noise > 0.3", "reveal": ["x", "accept"]}
    protocol = {"choices": {"level": [1, 2]}, "outputs": outputs, **rule}
    row = only(lg.compare(study(hoaxes={"h": {"s": 4}}, p=protocol), measurements=2))
    assert row.detection == approx(stats.skellam.cdf(0, 2 * 2 * 4, 2 * 3), abs=1e-10)


def test_a_chooser_meets_a_reading_that_only_a_hoax_gives():
    drift = {"values": [1], "truth": 1, "prior": "uniform()"}
    outputs = {
        "r": {"value": "poisson(drift)", "scope": "item"},
        "x": "bernoulli(where(level > 0 and r >= 0, s / 5, 0.5))",
    }
    protocol = {"choices": {"level": [0, 1]}, "variables": {"drift": drift}, "outputs": outputs}
    hoaxes = {"h": {"s": 1, "drift": 100}}
    row = only(lg.compare(study(hoaxes=hoaxes, p=protocol | {"accept": "x > 0"})))
    assert row.detection == approx(0.8)


@pytest.mark.parametrize("reveal", ["x", "accept"])
def test_a_mean_just_on_a_threshold_passes(reveal):
    protocol = {"outputs": {"x": "poisson(55)"}, "accept": "abs(x - 55) <= 0.2", "reveal": reveal}
    row = only(lg.compare(study(hoaxes={"h": {"s": 4}}, p=protocol), measurements=5))
    assert row.completeness == approx(stats.poisson.pmf([274, 275, 276], 275).sum())


def test_observe_says_how_rare_a_verdict_it_can_follow():
    key = {"values": [0, 1], "truth": "uniform()", "prior": "uniform()", "scope": "measurement"}
    protocol = VERDICT | {"variables": {"k": key}, "outputs": {"x": "poisson(s + k)"}}
    row = only(lg.observe(study(p=protocol), {"accept": [1]}, measurements=100))
    assert says(row, "found down to about")


def test_the_plot_of_verdicts_counts_their_measurements():
    result = lg.observe(study(p=VERDICT), {"accept": [1, 0, 1]}, measurements=4)
    assert list(result.plot().axes[1].lines[0].get_xdata()) == [4, 8, 12]


def test_a_verdict_on_lights_that_hide_a_formula():
    outputs = {"x": "poisson(s)", "gap": "x - 3", "green": "gap < 0"}
    protocol = {"outputs": outputs, "accept": "green > 0.5", "reveal": ["green", "accept"]}
    result = lg.observe(study(p=protocol), {"green": [1, 1], "accept": [None, 1]})
    assert posterior(result) == bayes(below(3), below(3))


def test_settings_in_another_letter_case():
    outputs = {"x": "poisson(where(gain == 'Low', s, 2 * s))"}
    protocol = {"choices": {"gain": ["Low", "High"]}, "outputs": outputs}
    result = lg.observe(study(p=protocol), {"gain": ["low", "HIGH"], "x": [1, 5]})
    assert posterior(result) == bayes(mass(1), mass(5, 2))


def test_revealed_labels_in_another_letter_case():
    def learning(mode, light, actual):
        fair = {"truth": "uniform()", "prior": "uniform()"}
        variables = {
            "kind": fair | {"values": ["Dim", "Bright"]},
            "mode": fair | {"values": ["On", "Off"], "scope": "class"},
        }
        outputs = {
            "x": "poisson(where(kind == 'Dim', 3, 6) * where(mode == 'On', 1, 2))",
            "light": "where(x > 3, 'High', 'Low')",
        }
        protocols = {"p": {"outputs": outputs, "reveal": ["light", "mode"]}}
        own = lg.Study(unit="nats", variables=variables, secrets={"k": "kind"}, protocols=protocols)
        result = lg.observe(own, {"mode": mode, "light": light}, actual={"kind": actual})
        return result.rows[-1].learning

    dim, bright = (stats.poisson.sf(3, m) * stats.poisson.cdf(3, m) for m in (3, 6))
    expected = np.log(2 * dim / (dim + bright))
    assert learning(["ON", "on"], ["HIGH", "low"], "dim") == approx(expected)


def test_labels_that_differ_only_in_letter_case_stay_apart():
    outputs = {"x": "poisson(where(unit == 'mW', s, 2 * s))"}
    own = study(p={"choices": {"unit": ["mW", "MW"]}, "outputs": outputs})
    assert posterior(lg.observe(own, {"unit": ["MW"], "x": [5]})) == bayes(mass(5, 2))
    with pytest.raises(lg.InputError, match="the choices are"):
        lg.observe(own, {"unit": ["mw"], "x": [5]})


def test_policy_on_the_command_line(command):
    path = EXAMPLES / "threshold_attack.toml"
    done = command("policy", path, "--measurements", "1,2", "--json", "--plot", "p.png")
    first = json.loads(done.out)["results"][0]["decisions"][0]
    assert first == {"history": [], "probability": approx(1), "settings": {"level": 1000}}
    assert "first.level" in command("policy", path, "--measurements", "1", "--csv").out
    assert Path("p.png").stat().st_size
    assert "has no 'choices'" in command("assess", EXAMPLES / "counts.toml", "--lookahead").err


def test_the_same_digits_on_any_number_of_threads():
    options = {"measurements": 6, "method": "monte-carlo", "tolerance": 0.002}
    one, two = (lg.assess(study(p=CHOOSER), jobs=jobs, **options).to_json() for jobs in (1, 2))
    assert one == two


def test_a_name_of_the_study_hides_the_verdict():
    own = {
        "outputs": {"x": "poisson(s)", "accept": "x < 3"},
        "reveal": "accept",
        "accept": "accept > 0.5",
    }
    totals = [assessed(study(p=protocol), measurements=4).total for protocol in (own, LIGHT)]
    assert totals[0] == approx(totals[1])


def test_a_count_taken_once_is_not_merged_into_a_repeated_one():
    outputs = {"r": {"value": "poisson(2)", "scope": "item"}, "h": "poisson(s)", "x": "h + r"}
    row, x, r = (
        assessed(study(p={"outputs": outputs, "reveal": "x"}), measurements=2),
        np.arange(45),
        np.arange(30),
    )
    each = stats.poisson.pmf(x[:, None] - r, RATES[:, None, None])
    channel = (
        np.einsum("sar,sbr,r->sab", each, each, stats.poisson.pmf(r, 2)).reshape(3, -1) + 1e-300
    )
    assert row.total == approx(learnt(channel, [0.2, 0.5, 0.3], np.full(3, 1 / 3)), abs=1e-8)


def test_a_sweep_file_knows_a_scope(tmp_path):
    def swept(scope):
        outputs = {"r": {"value": "poisson(k * s)", "scope": scope}}
        keys = {"variables": study(p=LIGHT).variables, "protocols": {"p": {"outputs": outputs}}}
        return lg.sweep(
            lg.Study(constants={"k": 1}, **keys), vary={"k": [1]}, output=tmp_path / "s.json"
        )

    swept("item")
    with pytest.raises(lg.InputError, match="another study"):
        swept("measurement")


@pytest.mark.parametrize(
    ("protocol", "where", "words"),
    [
        (
            {"outputs": {"r": {"value": "poisson(s)", "scope": "class"}}},
            "outputs.r",
            'scope = "item"',
        ),
        (
            {
                "outputs": {
                    "x": "poisson(s)",
                    "y": "2 * x",
                    "r": {"value": "y + 1", "scope": "item"},
                }
            },
            "outputs.r",
            "cannot depend on y",
        ),
        (
            CHOOSER | {"outputs": {"green": {"value": "level", "scope": "item"}}},
            "outputs.green",
            "on level",
        ),
        (ONCE | {"assumed": {"r": "poisson(x)"}}, "assumed.r", "defined later"),
        ({"outputs": {"r": {"value": "poisson(s)", "scope": "run"}}}, "outputs.r.scope", "'class'"),
        ({"outputs": {"r": {"values": "poisson(s)"}}}, "outputs.r.values", "Did you mean 'value'"),
        ({"combine": {"p": 1}}, "combine.p", "with itself"),
        ({"combine": {"lihgt": 1}}, "combine.lihgt", "Did you mean 'light'"),
        ({"combine": {"both": 1}}, "combine.both", "cannot be a part"),
        ({"combine": {"light": 0}}, "combine.light", "whole numbers from 1"),
        ({"combine": {}}, "combine", "is empty"),
        ({"combine": {"light": 1}, "accept": "1 > 0"}, "accept", "beside 'combine'"),
        ({"outputs": {"x": "poisson(s)"}, "reveal": "accept"}, "reveal", "has no rule"),
        (VERDICT | {"accept": "s < 2"}, "accept", "hidden from the inspector"),
        (VERDICT | {"outputs": {"x": "poisson([s, s])"}}, "accept", "one true or false"),
        (
            VERDICT
            | {"outputs": {"h": "poisson(s)", "x": "where(h > 1, 'a', 'b')"}, "accept": "x == 'a'"},
            "accept",
            "has no mean",
        ),
        (CHOOSER | {"choices": {"level": []}}, "choices.level", "is empty"),
        (CHOOSER | {"choices": {"level": range(10**6)}}, "choices.level", "the limit is 10,000"),
        (
            CHOOSER | {"choices": {"level": range(200), "b": range(200)}},
            "choices",
            "40,000 settings",
        ),
        (CHOOSER | {"choices": {"level": {"from": 0, "to": 1}}}, "choices.level", "Add a 'step'"),
        (CHOOSER | {"choices": {"level": [1], "s": [1]}}, "choices.s", "used twice"),
        (
            {"choices": {"k": [1, 2]}, "outputs": {"x": "poisson(k * s + range(40))"}},
            "choices",
            "coarser",
        ),
    ],
)
def test_bad_stages_name_the_place_and_the_fix(protocol, where, words):
    with pytest.raises(lg.InputError) as caught:
        lg.assess(
            study(light=LIGHT, both={"combine": {"light": 1}}, p=protocol),
            protocol="p",
            measurements=2,
        )
    assert (caught.value.where, words in caught.value.message) == (f"protocols.p.{where}", True)


def test_too_many_steps_are_refused_quickly():
    with pytest.raises(lg.TooLargeError, match="the limit is 10,000"):
        lg.assess(study(p=CHOOSER), measurements=10**9)
    with pytest.raises(lg.TooLargeError, match="Look one step ahead"):
        lg.assess(study(p=CHOOSER), measurements=500, lookahead=True)


def test_observe_passes_on_the_doubts_of_a_chooser_that_it_replays(monkeypatch):
    monkeypatch.setattr("leakgauge.inference.continuous.listings._GAINS_SETTLED", -1)
    monkeypatch.setattr("leakgauge.limits.NODES", 40_000)
    protocol = {"choices": {"cut": [6, 10]}, "reveal": "x", "measurements": 2}
    outputs = {"c": "normal(s, 2)", "x": "c > cut"}
    study = study_of(outputs, {"from": 1, "to": 16}, "normal(7, 1)", "uniform()", protocol)
    assert says(lg.observe(study, {"x": [1, 0]}).rows[-1], "too few nodes to tell a tie")
