"""The forms in which a protocol with stages is put to the backends, best first."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from leakgauge import limits
from leakgauge.inference.staged.forms import Form
from leakgauge.inference.staged.sums import repeated_groups
from leakgauge.model.scenario import BELIEF, TRUTH, Scenario, Schedule

Way = Callable[[Form, Schedule], Form]
_FEW_COPIES = 8
"""Up to so many, copies of a reading cost a backend less than it gains by having no stages."""


def opened(scenario: Scenario, schedule: Schedule) -> Form:
    """What every way starts from. A chooser must be given all that they take as news."""
    heeded = scenario.chooser.informative if scenario.chooser else []
    keep = [*scenario.keep, *(name for name in heeded if name not in scenario.informative)]
    scenario = replace(scenario, keep=keep)
    form = Form.of(scenario)
    if scenario.verdicts or scenario.looks_ahead:
        form = form.whole(schedule.measurements, keeps_order=scenario.chooser is not None)
    return form.of_one_item() if schedule.items == 1 and not scenario.chooser else form


def ways_for(form: Form, schedule: Schedule, is_stepwise: bool) -> list[Way]:
    """If it `is_stepwise`, the measurements must stay apart."""
    scenario = form.scenario
    if scenario.chooser:
        return [*_CHOSEN, *[_at_first_settings] * _shows_nothing(scenario.chooser)]
    may_merge = not (is_stepwise or form.is_whole)
    staged: list[Way] = [_listed, _drawn]
    plain: list[Way] = [_by_round, _by_item] if may_merge else [_by_round]
    first: list[Way] = [_tallied] if may_merge and _lights(form, schedule) else []
    if scenario.by_bin:
        return plain
    if first and scenario.continuous:
        first.insert(0, _tallied_on_nodes)
    is_dense = any(world.space.continuous & scenario.reused for world in scenario.worlds)
    if not (scenario.continuous or scenario.has_vectors or is_dense):
        return [*first, *staged, *plain]
    once = scenario.worlds[TRUTH].sources(scenario.informative)
    has_once = not all(form.stage_of(name).is_repeated for name in once)
    if (
        may_merge
        and has_once
        and not scenario.reused
        and form.whole(schedule.measurements).copies == 1
    ):
        plain.reverse()
    is_few = form.copies <= _FEW_COPIES
    if is_stepwise and scenario.continuous:  # each step takes many integrals over all of them
        is_few = form.copies == 1 and not (scenario.reused or scenario.verdicts)
    return [*first, *plain, *staged] if is_few else [*first, *staged, *plain]


def _listed(form: Form, schedule: Schedule) -> Form:
    """With its stages. A reading that is reused becomes a variable, or particles if a vector."""
    reused = form.scenario.reused
    return form.holding(reused - form.vectors(reused))


def _drawn(form: Form, schedule: Schedule) -> Form:
    """The same, with particles for every such reading."""
    return form


def _by_round(form: Form, schedule: Schedule) -> Form:
    return form.unrolled()


def _by_item(form: Form, schedule: Schedule) -> Form:
    return form.whole(schedule.measurements).unrolled()


def _tallied(form: Form, schedule: Schedule) -> Form:
    """Simulating how often a light is on takes less work than particles, and has no bias."""
    return form.whole(schedule.measurements).unrolled(_lights(form, schedule))


def _tallied_on_nodes(form: Form, schedule: Schedule) -> Form:
    """Nested sampling would simulate the light anew inside every integral."""
    return _tallied(form, schedule).as_one_stage()


def _lights(form: Form, schedule: Schedule) -> list[str]:
    """The one light, if that is all that is shown of the vectors which are taken for an item."""
    scenario = form.scenario
    vectors = form.vectors(scenario.reused)
    shown = [
        n for n in scenario.informative if any(w.ancestors([n]) & vectors for w in scenario.worlds)
    ]
    if len(shown) != 1 or any(form.stage_of(name).scope == "class" for name in vectors):
        return []
    is_few = form.stage_of(shown[0]).count(schedule.measurements) < limits.SIMULATED_VALUES
    tied = next((group for group in repeated_groups(scenario) if shown[0] in group), set())
    is_alone = tied.intersection(scenario.informative) == {*shown}
    return shown if is_few and is_alone and form.is_light(shown[0]) else []


def _chosen(form: Form, schedule: Schedule, held: Way) -> Form:
    chooser = form.scenario.chooser
    assert chooser is not None
    if schedule.items == 1:  # its verdict comes too late to change a setting
        chooser = replace(
            chooser, revealed=[n for n in chooser.revealed if n not in chooser.verdicts]
        )
    form = held(form, schedule)
    met = {name: law.points for name, law in form.scenario.worlds[TRUTH].variables.items()}
    own = Form.of(chooser, met)
    own = own.whole(schedule.measurements, keeps_order=True) if form.is_whole else own
    return replace(form, scenario=replace(form.scenario, chooser=held(own, schedule).scenario))


_CHOSEN: list[Way] = [partial(_chosen, held=held) for held in (_listed, _drawn)]


def _shows_nothing(chooser: Scenario) -> bool:
    belief = chooser.worlds[BELIEF]
    return all(
        n in belief.settings or not belief.stage_of(n).is_repeated for n in chooser.informative
    )


def _at_first_settings(form: Form, schedule: Schedule) -> Form:
    """No setting tells anything before the verdict, so all tie."""
    truth = form.scenario.worlds[TRUTH]
    first = {name: truth.variables[name].points[0].item() for name in truth.settings}
    fixed = Form(form.scenario.with_settings(first), sources=form.sources, depth=form.depth)
    return fixed.whole(schedule.measurements).unrolled()
