"""Sum hidden outputs out on paper, where what is made of them has a distribution of its own."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from leakgauge.errors import InputError
from leakgauge.model.as_variable import as_variables, extreme_states
from leakgauge.model.families.continuous import Laplace, Normal
from leakgauge.model.families.counts import Poisson
from leakgauge.model.families.positive import Gamma, Lognormal
from leakgauge.model.families.student import StudentT
from leakgauge.model.families.uniform import Uniform
from leakgauge.model.frame import Frame
from leakgauge.model.functions import ADD_RATES, THIN_RATE
from leakgauge.model.intervals import is_smooth, smooth_names
from leakgauge.model.law import Law
from leakgauge.model.states import length_of
from leakgauge.model.syntax import Expression, descendants, formula, literal, reference
from leakgauge.model.world import World, Worlds


def with_closed_forms(worlds: Worlds, revealed: Collection[str]) -> Worlds:
    true, other = (_merge_noises(_merge_poissons(w, revealed), revealed) for w in worlds)
    return true, other


def to_integrate(worlds: Worlds, revealed: Collection[str]) -> set[str]:
    """The hidden readings that are left behind a shown number, and can become variables, whose
    integral takes the place of a closed form."""
    with suppress(InputError):  # its channel is then simulated, or refused with the cause
        hidden = {name for world in worlds for name in _behind_numbers(world, revealed)}
        for world in as_variables(worlds, hidden) if hidden else ():
            _check_tails(world, revealed)
        return hidden
    return set()


def _uses(laws: Iterable[Law], revealed: Iterable[str]) -> Counter[str]:
    nodes = (node for law in laws for part in law.expressions for node in descendants(part.tree))
    return Counter(revealed) + Counter(node.id for node in nodes if isinstance(node, ast.Name))


def _merge_poissons(world: World, revealed: Iterable[str]) -> World:
    """A sum of hidden Poisson outputs, or a binomial share of one, is itself a Poisson output."""
    outputs = dict(world.outputs)
    probe = Frame(world.space, {name: v.example for name, v in world.variables.items()})
    uses = _uses(outputs.values(), revealed)

    def is_settled(names: Iterable[str]) -> bool:
        """Whether the variables alone decide these."""
        return not replace(world, outputs=outputs).sources(names)

    def is_source(name: str) -> bool:
        law = outputs.get(name)
        if law is None or uses[name] > 1 or not isinstance(law.family, Poisson):
            return False
        return is_settled(law.names)

    for name, law in world.outputs.items():
        first, *rest = law.expressions
        sources = _terms(first.tree)
        is_sum = not law.is_random and len(sources) > 1
        is_share = law.family.name == "binomial" and is_settled(rest[0].names)
        if not ((is_sum or is_share) and all(map(is_source, sources))):
            continue
        if {*map(world.stage_of, sources)} != {world.stage_of(name)}:
            continue
        rates = [outputs[source].expressions[0] for source in sources]
        shapes = [probe.raw(part).shape for part in (*rates, *rest)]
        # One count that is spread over a vector would tie its entries together.
        if len(set(shapes[: len(rates)])) == 1 and shapes[-1] in (shapes[0], (1,)):
            rate = ast.Call(ast.Name(ADD_RATES), [part.tree for part in rates], [])
            if is_share:
                rate = ast.Call(ast.Name(THIN_RATE), [rate, rest[0].tree], [])
            outputs[name] = Law(law.where, Poisson(), (Expression(law.where, rate),))
    return replace(world, outputs=outputs)


def _terms(tree: ast.expr) -> list[str]:
    """The names in a plain sum of names; '' for any other term."""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add):
        return _terms(tree.left) + _terms(tree.right)
    return [tree.id if isinstance(tree, ast.Name) else ""]


def _merge_noises(world: World, revealed: Collection[str]) -> World:
    """A hidden reading keeps its family when it is scaled, and most do when shifted. Normal noise
    upon Normal noise is Normal."""
    for name in world.outputs if world.space.continuous - {*revealed} else ():
        with suppress(InputError):  # the fault is found again when the output is used
            while merged := _with_noise_taken_in(world, name, revealed):
                world = replace(world, outputs={**world.outputs, name: merged})
    return world


def _with_noise_taken_in(world: World, name: str, revealed: Collection[str]) -> Law | None:
    law, needed = world.outputs[name], world.ancestors(revealed)
    if name not in needed or (law.is_random and not isinstance(law.family, Normal)):
        return None
    uses = _uses((own for n, own in world.outputs.items() if n in needed), revealed)
    alone = {n for n in world.outputs if uses[n] == 1 and world.stage_of(n) == world.stage_of(name)}
    centre, length = law.expressions[0], length_of(world, reference(name, law.where))
    while formulas := centre.names & alone & world.space.definitions.keys():
        centre = centre.replacing({n: world.space.definitions[n].tree for n in formulas})
    noises = [
        (source, own, slope)
        for source, slope in _linear_terms(centre, literal(1, law.where))
        if source in alone and _keeps_family(own := world.outputs[source], source, centre)
        if length_of(world, reference(source, law.where)) == length
    ]
    normals = [noise for noise in noises if isinstance(noise[1].family, Normal)]
    if not (normals if law.is_random else len(normals) > 1 or (noises and name in revealed)):
        return None
    source, noise, slope = (normals or noises)[0]
    if not isinstance(noise.family, Normal | Laplace):
        return _moved(noise, source, centre, slope)
    at_fault = noise if _is_never_zero(world, slope) else law
    scale = formula("abs(k) * s", at_fault.where, k=slope, s=noise.expressions[1])
    if law.is_random:  # a negative sd must stay a fault
        total = "where(min(a, s) < 0, min(a, s), sqrt(a ** 2 + b ** 2))"
        scale = formula(total, law.where, a=law.expressions[1], b=scale, s=noise.expressions[1])
    elif name not in revealed and not _is_never_zero(world, slope):
        return None
    return Law(
        law.where, noise.family, (centre.replacing({source: noise.expressions[0].tree}), scale)
    )


def _keeps_family(noise: Law, name: str, line: Expression) -> bool:
    """Whether a straight line in this reading is of its family. One above 0 cannot be shifted."""
    if isinstance(noise.family, Gamma | Lognormal):
        return _is_multiple(line.tree, name)
    return isinstance(noise.family, Normal | Laplace | StudentT | Uniform)


def _is_multiple(tree: ast.expr, name: str) -> bool:
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult | ast.Div):
        return _is_multiple(tree.left, name) or _is_multiple(tree.right, name)
    return isinstance(tree, ast.Name) and tree.id == name


def _moved(noise: Law, name: str, line: Expression, slope: Expression) -> Law:
    """The law of that line, for the families whose arguments are not just a centre and a scale."""
    given, where = noise.expressions, line.where
    at = [line.replacing({name: part.tree}) for part in given]
    if isinstance(noise.family, Uniform):  # ends in the wrong order must stay a fault
        parts = {"low": given[0], "high": given[1], "a": at[0], "b": at[1]}
        ends = ("where(low < high, min(a, b), low)", "where(low < high, max(a, b), high)")
        moved = [formula(end, where, **parts) for end in ends]
    elif isinstance(noise.family, StudentT):
        moved = [given[0], at[1], formula("abs(k) * s", where, k=slope, s=given[2])]
    else:
        moved = [at[0], given[1]] if isinstance(noise.family, Lognormal) else [*given[:-1], at[-1]]
    return Law(where, noise.family, tuple(moved))


def _is_never_zero(world: World, expression: Expression) -> bool:
    is_constant = expression.names <= world.base.constants.keys()
    return is_constant and bool(Frame(world.base, {}).value(expression).all())


def _linear_terms(whole: Expression, slope: Expression) -> Iterator[tuple[str, Expression]]:
    """The names of which it is a straight line, each with its slope but for the sign."""
    where = whole.where
    match whole.tree:
        case ast.Name(id=name):
            yield name, slope
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=inner):
            yield from _linear_terms(Expression(where, inner), slope)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op):
            left, right = Expression(where, whole.tree.left), Expression(where, whole.tree.right)
            for own, other in [(left, right), (right, left)][: 1 if isinstance(op, ast.Div) else 2]:
                scaled = Expression(where, ast.BinOp(slope.tree, op, other.tree))
                yield from _linear_terms(
                    own, slope if isinstance(op, ast.Add | ast.Sub) else scaled
                )


def _behind_numbers(world: World, revealed: Collection[str]) -> set[str]:
    """The hidden continuous numbers with which a shown number moves, and their sources."""
    found, space = set[str](), world.space
    shown = [law for name, law in world.outputs.items() if name in revealed and law.is_random]
    parts = [
        x
        for law in shown
        if law.family.unbounded or not law.family.discrete
        for x in law.expressions
    ]
    for name in space.continuous - {*revealed}:
        moving, sources = smooth_names(space, frozenset([name])), world.sources([name])
        if not any(is_smooth(part.tree, space, moving) for part in parts):
            continue
        is_own = all(n not in revealed and world.stage_of(n).is_repeated for n in sources)
        if is_own and not any(length_of(world, reference(n, "")) for n in sources):
            found |= sources
    return found


def _check_tails(world: World, revealed: Collection[str]) -> None:
    """An integral goes further than draws do, as to a negative rate in poisson() of a Normal."""
    for law in (law for name, law in world.outputs.items() if name in revealed):
        if law.is_random and not world.sources(law.names):
            law.arguments(extreme_states(world, law.names))
