"""The warnings that a study's assumptions call for."""

from collections.abc import Iterator, Sequence

from leakgauge.model.densities import density_warning
from leakgauge.model.hoaxes import Hoaxes
from leakgauge.model.parts import Loaded
from leakgauge.model.procedure import Procedure
from leakgauge.model.scenario import Scenario
from leakgauge.model.states import cut_off, drawn_states, is_unlisted, list_states, typical_states
from leakgauge.model.study import Study
from leakgauge.model.syntax import is_condition, parse
from leakgauge.model.values import Range, Rows
from leakgauge.model.world import World, ancestors_in
from leakgauge.parallel.streams import probe

_CUT_OFF_WORTH_SAYING = 1e-3
NO_CONDITION = (
    "'accept' takes a number as a condition, so any mean but 0 counts as true. "
    "Compare it with something, as in green > 0.5."
)


def assumption_warnings(study: Study, procedure: Procedure, names: Sequence[str]) -> Iterator[str]:
    """For the variables, rules and data files that these names rest on."""
    worlds, variables = procedure.worlds, procedure.variables
    used = set().union(*(world.ancestors(names) for world in worlds))
    for name in filter(used.__contains__, variables):
        roles = dict(zip(("truth", "prior"), worlds, strict=True))
        if variables[name].prior is None:
            del roles["prior"]
            yield f"{name} has no prior, so the inspector's is taken to be its truth."
        for role, world in roles.items():
            if (share := cut_off(world, name)) >= _CUT_OFF_WORTH_SAYING:
                yield (
                    f"The values of {name} cut off {100 * share:.3g}% of its {role}; "
                    "the rest is rescaled."
                )
            yield from density_warnings(world, name)
    if any(name in names and not is_condition(x.tree) for name, x in procedure.rules.items()):
        yield NO_CONDITION
    for name, entry in study.data.items():
        doubts = entry.warnings if isinstance(entry, Loaded) else ()
        if doubts and name in _with_tables(study, procedure, used):
            yield from (f"data.{name}: {doubt}" for doubt in doubts)


def _with_tables(study: Study, procedure: Procedure, used: set[str]) -> set[str]:
    """These names, and those behind their values, a hoax, the rule or the utility."""
    worlds, formulas = (
        procedure.worlds,
        [parse(study.utility or "0", "utility"), *procedure.rules.values()],
    )
    names = used.union(*(formula.names for formula in formulas))
    names = ancestors_in(worlds, names | Hoaxes(study, "", worlds[0]).names)
    values = (variable.values for name, variable in worlds[0].variables.items() if name in names)
    return names | {rows.name for rows in values if isinstance(rows, Rows)}


def density_warnings(world: World, name: str) -> Iterator[str]:
    law = world.variables[name]
    if not isinstance(law.values, Range) and (law.is_density or law.is_formula):
        parents = drawn_states(world, world.ancestors([name]) - {name}, 16, probe())
        if warning := density_warning(law, parents):
            yield warning


def fixed_keys(scenario: Scenario) -> Iterator[str]:
    """Why an inspector with the right likelihood may still seem misled about the secrets."""
    (truth, belief), revealed = scenario.worlds, scenario.revealed
    hidden = truth.ancestors(revealed).difference(revealed, scenario.secret_names)
    for name in filter(hidden.__contains__, truth.variables):
        if _has_one_value(truth, name) and not _has_one_value(belief, name):
            yield (
                f"{name} has one value in truth, and the inspector does not know it. Natural "
                f"learning is that of an inspector who does. If {name} is a secret random key, "
                "give its distribution as 'truth'."
            )


def _has_one_value(world: World, name: str) -> bool:
    names = world.ancestors([name])
    is_long = is_unlisted(world, names)
    frame = typical_states(world, names) if is_long else list_states([world], names).frame
    return bool((frame.columns[name] == frame.columns[name][0]).all())
