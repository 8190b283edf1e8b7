"""What the report recommends, on studies whose figures are known by hand."""

import html
import math
import re

import pytest
from studies import EXAMPLES, study_of

import leakgauge as lg
from leakgauge.page import findings
from leakgauge.page.candidates import Standing

COIN = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()")
FAKE = lg.Variable(values=[0, 1, 2], truth=0, prior=0)


def protocol(shown="s", catch=0.99, alarm=0.0, accept="alarm < 0.5", **more):
    """It shows something of the secrets, beside an alarm that tells nothing of them."""
    outputs = {"x": shown, "alarm": f"bernoulli(where(fake > 0, {catch}, {alarm}))"}
    return lg.Protocol(outputs=outputs, accept=accept, **more)


def noisy(flip, of="s"):
    return f"bernoulli(where({of} > 0, {1 - flip}, {flip}))"


def bits(flip):
    return 1 + flip * math.log2(flip) + (1 - flip) * math.log2(1 - flip)


def study(protocols, variables=None, **top):
    top = {"secrets": {"s": "s"}, "hoaxes": {"swap": {"fake": 1}}, **top}
    variables = {"s": COIN, "fake": FAKE, **(variables or {})}
    return lg.Study(variables=variables, protocols=protocols, **top)


def answer(study, **options):
    """The headline, and the sentences after it."""
    page = lg.report(study, **options)
    section = page[page.index('<p class="headline"') : page.index("</section>")]
    headline, *rest = map(html.unescape, re.findall(r"<p[^>]*>(.*?)</p>", section))
    return headline, " ".join(rest)


THREE = {
    "open": protocol(),
    "blurred": protocol(noisy(0.1), catch=0.96),
    "blind": protocol(noisy(0.4), catch=0.02),
}


def test_the_quietest_of_those_that_qualify_wins_and_not_the_quietest():
    headline, rest = answer(study(THREE))
    assert headline.startswith("Use “blurred” with 1 measurement.")
    assert f"{bits(0.1):.3f} bits about s" in headline
    assert "Also qualifying: “open” with 1 measurement (1.00 bits)" in rest
    assert "“blind”" not in rest
    # The alarm alone meets both rates, and tells nothing.
    assert "“blurred” with 1 measurement is 0 bits about s" in rest
    assert f"leaks {bits(0.1):.3f} bits more than the floor" in rest


def test_each_requirement_counts():
    assert answer(study(THREE), detection=0.97)[0].startswith("Use “open”")
    assert answer(study(THREE), detection=0.96)[0].startswith("Use “blurred”")
    headline, rest = answer(study(THREE), limit=0.5)
    assert headline == "No protocol qualifies."
    assert "(over the limit)" in rest
    headline, rest = answer(study(THREE), detection=0.999)
    assert headline == "No protocol qualifies."
    assert "No rule on any of these readings would qualify" in rest
    jumpy = study({"p": protocol(alarm=0.05)})
    assert answer(jumpy)[0] == "No protocol qualifies."
    assert answer(jumpy, false_alarm=0.05)[0].startswith("Use “p”")


@pytest.mark.parametrize(("accept", "words"), [(None, "A rule"), ("x < 2", "A better rule")])
def test_good_readings_without_a_good_rule_do_not_qualify(accept, words):
    headline, rest = answer(study({"p": protocol(accept=accept)}))
    assert headline == "No protocol qualifies as it stands."
    assert f"{words} on the readings of “p” with 1 measurement would qualify" in rest


def test_one_test_must_catch_every_hoax():
    """Either hoax alone is caught for the whole 1% of false alarms, so both are not."""
    reading = "where(fake > 0, fake, where(luck < 2, luck + 1, 0))"
    luck = lg.Variable(values=range(100), truth="uniform()", prior="uniform()")
    hoaxes = {"one": {"fake": 1}, "two": {"fake": 2}}
    both = study({"p": lg.Protocol(outputs={"x": reading})}, {"luck": luck}, hoaxes=hoaxes)
    headline, rest = answer(both)
    assert headline == "No protocol qualifies."
    assert "catches more than 50.0%" in rest


def test_it_names_the_hardest_hoax_and_its_member():
    hoaxes = {"plain": {"fake": 2}, "sly": {"fake": {"any": [1, 2]}}}
    headline, rest = answer(study({"p": protocol(catch="0.95 + 0.02 * fake")}, hoaxes=hoaxes))
    assert headline.startswith("Use “p”")
    assert "catches 97.0% of the hardest hoax" in rest
    assert "the hardest hoax is “sly”" in rest
    assert "finds fake = 1 hardest" in rest


def test_a_difference_within_the_errors_is_a_tie():
    close = study({"a": protocol(noisy(0.1), catch=1), "b": protocol(noisy(0.1001), catch=1)})
    assert answer(close)[0].startswith("Use “b”")
    headline, _ = answer(
        close, method="monte-carlo", tolerance=0.02, false_alarm=0.2, detection=0.5
    )
    assert "tie for the least leak" in headline


def test_a_figure_within_its_errors_of_a_requirement_is_borderline():
    assert [Standing.of(x, 0.01) for x in (-0.03, -0.01, 0.01, 0.03)] == [0, 1, 1, 2]
    sampled = {"method": "monte-carlo", "tolerance": 0.02}
    one = study({"p": protocol(catch=0.7)})
    (row,) = lg.compare(one, **sampled).rows
    headline, rest = answer(one, detection=row.detection - 1e-4, false_alarm=0.2, **sampled)
    assert headline == "No protocol clearly qualifies: “p” with 1 measurement is borderline."
    assert "of the hardest hoax (borderline)" in rest


def test_a_campaign_is_judged_by_all_its_items():
    shared = {"s": lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()", scope="class")}
    campaign = study(
        {"many": protocol(noisy(0.2), items=[1, 9]), "one": protocol(noisy(0.1))}, shared
    )
    headline, rest = answer(campaign)
    assert headline.startswith("Use “one”")
    assert "over 9 items" in rest
    assert answer(campaign, protocol="many", limit=0.5)[0] == "No protocol qualifies."
    assert answer(campaign, protocol="many", limit=0.5, items=1)[0].startswith("Use “many”")


def test_several_secrets_go_by_the_utility_or_else_by_the_one_that_leaks_most():
    protocols = {"shows_s": protocol(), "blurs_t": protocol(noisy(0.1, "t"))}
    top = {"variables": {"t": COIN}, "secrets": {"s": "s", "t": "t"}}
    assert f"{bits(0.1):.3f} bits about t" in answer(study(protocols, **top))[0]
    assert answer(study(protocols, **top), limit=0.5)[0] == "No protocol qualifies."
    weighed = study(protocols, utility="s + 9 * t", **top)
    assert answer(weighed)[0].startswith("Use “shows_s”")
    assert answer(weighed, secret="s")[0].startswith("Use “blurs_t”")


def test_a_protocol_that_qualifies_does_not_win_by_misleading_the_inspector():
    protocols = {"sound": protocol(), "liar": protocol(noisy(0.2), assumed={"x": noisy(0.9)})}
    headline, rest = answer(study(protocols))
    assert headline.startswith("Use “sound”")
    assert f"“liar” with 1 measurement (at least {bits(0.2):.3f} bits)" in rest
    assert "its leak is not known" in answer(study(protocols), protocol="liar")[0]


def test_the_utility_gives_no_credit_for_misleading_either():
    liar = {"liar": protocol(noisy(0.2), assumed={"x": noisy(0.9)})}
    secrets = {name: name for name in "stu"}
    weighed = study(liar, {"t": COIN, "u": COIN}, secrets=secrets, utility="10 * s + t")
    for options in ({"unit": "nats"}, {"secret": ["t", "u"]}):
        assert f"at least {10 * bits(0.2):.2f} by the utility" in answer(weighed, **options)[1]


def test_it_gives_the_floor_that_barrier_finds():
    asked = {"protocol": "window", "measurements": 5, "detection": 0.8, "false_alarm": 0.02}
    (row,) = lg.barrier(EXAMPLES / "tradeoff.toml", **asked).rows
    leak = lg.compare(EXAMPLES / "tradeoff.toml", protocol="window", measurements=5).rows[0].leak
    _, rest = answer(EXAMPLES / "tradeoff.toml", **asked)
    floor, above = re.search(
        r"The floor .* is ([\d.]+) bits.* leaks ([\d.]+) bits more", rest
    ).groups()
    assert row.floor - 0.01 < float(floor) <= row.floor
    assert float(above) == pytest.approx(leak - row.floor, abs=1e-3)


def test_a_floor_that_is_refused_is_only_left_out(monkeypatch):
    def refuse(*_, **__):
        raise lg.TooLargeError("barrier", "is too large.")

    monkeypatch.setattr(findings, "barrier", refuse)
    page = lg.report(study({"p": protocol()}))
    assert "Use “p”" in page
    assert "The floor for p is left out" in page
    assert "The floor for the readings" not in page


def test_a_floor_that_needs_nested_integrals_is_left_to_barrier(monkeypatch):
    monkeypatch.delattr(findings, "barrier")
    x = lg.Variable(
        values={"from": -math.inf, "to": math.inf}, truth="normal(0, 1)", prior="normal(0, 1)"
    )
    smooth = study({"p": protocol("normal(s + y, 1)")}, {"y": x})
    page = lg.report(smooth, detection=0.5, false_alarm=0.2, method="monte-carlo", tolerance=0.05)
    assert "may take many minutes" in page


@pytest.mark.parametrize("bad", [{"detection": 95}, {"limit": -1}, {"limit": "1"}])
def test_a_requirement_is_checked(bad):
    with pytest.raises(lg.InputError, match=next(iter(bad))):
        lg.report(study(THREE), **bad)


def test_with_no_hoax_it_says_so_first_and_does_not_reward_misleading():
    options = {"protocol": ["kept_key", "misjudged_key"], "measurements": 10, "tolerance": 0.05}
    headline, rest = answer(EXAMPLES / "keyed.toml", **options)
    kept, misjudged = lg.assess(EXAMPLES / "keyed.toml", **options).rows
    assert headline.startswith("Nothing can be recommended on detection")
    assert misjudged.natural < kept.total
    assert "“misjudged_key” leaks least" not in rest
    assert f"“kept_key” leaks least about theta: {kept.total:#.3g} bits" in rest
    counted = re.search(r"Its leak is counted as ([\d.]+)", rest)
    assert float(counted[1]) == pytest.approx(misjudged.natural, abs=1e-3)


def test_with_no_hoax_the_answer_follows_the_utility_and_the_assumptions_are_whole():
    protocols = {
        "shows_a": lg.Protocol(outputs={"x": "a"}, accept="x > cut"),
        "shows_b": lg.Protocol(outputs={"x": "b"}, measurements=2),
    }
    top = {"constants": {"cut": 0.25}, "variables": {"a": COIN, "b": COIN}, "utility": "a + 9 * b"}
    page = lg.report(lg.Study(protocols=protocols, **top), limit=2)
    assert "Under “shows_a”, it grows by a factor of 2.00" in page
    assert "do not all measure equally often" in page
    assert "Within the limit of 2 by the utility: “shows_a” with 1 measurement." in page
    for line in ("cut</dt><dd>0.25", "passes if x &gt; cut"):
        assert line in page


@pytest.mark.parametrize(
    ("values", "within", "words"),
    [
        (range(1, 101), None, "within 2 of the truth 5.00% of the time; after 1 measurement, 100%"),
        (range(1, 101), 12, "within 12 of the truth 25.0% of the time"),
        (["a", "b"], 12, "right 50.0% of the time"),
    ],
)
def test_the_page_says_how_well_they_guess(values, within, words):
    assert f"Before, their best guess is {words}" in lg.report(study_of("s", values), within=within)
