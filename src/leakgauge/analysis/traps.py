"""What a study may say by mistake, as far as its scopes and its names show."""

from collections.abc import Iterator

from leakgauge.analysis.request import Request
from leakgauge.model.hoaxes import Hoaxes
from leakgauge.model.outline import joined
from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.syntax import parse
from leakgauge.model.world import ancestors_in


def traps_in(request: Request) -> Iterator[str]:
    """Each once, with the protocols that it applies to."""
    found: dict[str, list[str]] = {}
    unused = set(request.study.variables)
    for protocol in request.protocols:
        scenario = request.scenario(protocol)
        used = _used(request, protocol)
        unused -= {*used, *(name.partition(".")[2] for name in used)}
        n, items = (max(request.counts(protocol, name)) for name in ("measurements", "items"))
        own = request.study.protocols[protocol]
        idle = [name for name in (*own.variables, *own.choices, *own.outputs) if name not in used]
        for text in (*_of_noise(scenario, n), *_of_secrets(scenario, items), *_of_idle(idle)):
            found.setdefault(text, []).append(protocol)
    for text, protocols in found.items():
        is_everywhere = len(protocols) == len(request.study.protocols)
        yield text if is_everywhere else f"Under {joined(protocols)}: {text}"
    if len(request.protocols) == len(request.study.protocols):
        yield from _of_idle([name for name in request.study.variables if name in unused])


def _used(request: Request, protocol: str) -> set[str]:
    """Settings are always shown, so they count only where something rests on them."""
    study, procedure = request.study, request.procedure(protocol)
    truth = procedure.worlds[TRUTH]
    names = {*procedure.revealed} - {*truth.settings} | Hoaxes(study, protocol, truth).names
    names.update(*(part.names for secret in study.all_secrets for part in request.parts(secret)))
    names.update(*(rule.names for rule in procedure.rules.values()))
    # A hidden output that is summed out on paper is no ancestor of anything.
    own = study.protocols[protocol]
    for text in (*own.formulas.values(), *own.assumed.values()):
        names |= parse(text, "").names & own.outputs.keys()
    return ancestors_in(procedure.worlds, names)


def _of_idle(names: list[str]) -> Iterator[str]:
    if names:
        yield (
            f"Nothing that is shown or secret depends on {joined(names, 'or')}. Check the outputs "
            "and 'reveal'."
        )


def _of_noise(scenario: Scenario, measurements: int) -> Iterator[str]:
    """About hidden draws that owe nothing to a secret, where they are met more than once."""
    truth, secret = scenario.worlds[TRUTH], {*scenario.secret_names}
    random = [name for name in truth.outputs if name in truth.sources([name])]
    scopes = {name: law.scope for name, law in truth.variables.items()}
    scopes |= {name: str(truth.stage_of(name).scope) for name in random}
    shown = truth.ancestors(scenario.revealed)
    outputs = (name for name in truth.outputs if name in shown)
    met = truth.ancestors(name for name in outputs if truth.stage_of(name).count(measurements) > 1)
    hidden = met.difference(scenario.revealed, truth.ancestors(secret))
    hidden -= {name for name in truth.variables if _is_known(scenario, name)}
    noise = [n for n in scopes if n in hidden and secret.isdisjoint(truth.ancestors([n]))]
    if kept := [name for name in noise if scopes[name] != "measurement"]:
        yield (
            f"More measurements meet the same {joined(kept)}. Noise that is kept does not average "
            "out, and a key that is kept can be learnt as they add up. For a fresh draw each time, "
            'write scope = "measurement".'
        )
    if fresh := [n for n in noise if scopes[n] == "measurement" and n in truth.variables]:
        yield (
            f"Each measurement has a fresh {joined(fresh)}. What is redrawn can average out, and "
            'then hides less and less. To keep one draw for each item, write scope = "item".'
        )


def _is_known(scenario: Scenario, name: str) -> bool:
    """Whether both worlds fix a variable at one number."""
    true, believed = (world.variables[name].given for world in scenario.worlds)
    return isinstance(true, float) and isinstance(believed, float)


def _of_secrets(scenario: Scenario, items: int) -> Iterator[str]:
    worlds, variables = scenario.worlds, scenario.worlds[TRUTH].variables
    shown, untold, of_class, of_item = ancestors_in(worlds, scenario.revealed), [], [], []
    for secret, parts in scenario.secrets.items():
        names = {name for part in parts for name in part.names if name in variables}
        if shown.isdisjoint(ancestors_in(worlds, names) & variables.keys()):
            untold.append(secret)
        elif all(variables[name].scope == "class" for name in names):
            of_class.append(secret)
        else:
            of_item.append(secret)
    if untold:
        yield f"Nothing that is shown depends on {joined(untold, 'or')}, so the leak is 0."
    truth = worlds[TRUTH]
    scopes = {str(truth.stage_of(name).scope) for name in truth.sources(scenario.revealed)}
    scopes |= {law.scope for name, law in variables.items() if name in shown}
    if of_class and items == 1 and scopes != {"class"}:
        yield (
            f"All items share {joined(of_class)}, and only one is measured. An inspector who "
            "measures more can learn more: set 'items'."
        )
    if items > 1 and not scenario.links_items:
        yield (
            "The items share nothing, so the others tell nothing about the first, which is the "
            'one that the results are about. Give what they have in common scope = "class".'
        )
    elif items > 1 and of_item:
        yield f"Each item has its own {joined(of_item)}. The results are about the first item's."
