"""Check that readings taken once, and protocols that are combined, fit together."""

from leakgauge.errors import InputError, shown, suggest
from leakgauge.model.law import Law
from leakgauge.model.parts import SCOPES, Protocol, Scope, StudyKeys
from leakgauge.model.syntax import parse


def narrowest(*scopes: Scope) -> Scope:
    return max(scopes, key=SCOPES.index, default="class")


def scopes_of(study: StudyKeys, where: str, protocol: Protocol) -> dict[str, Scope]:
    """Each name's, checked. Where the truth and the inspector differ, it is the narrower."""
    variables, stated = study.variables | protocol.variables, protocol.scopes
    scopes = {name: narrowest(v.scope, v.assumed_scope or v.scope) for name, v in variables.items()}
    scopes |= dict.fromkeys(protocol.choices, "measurement")
    for name, text in protocol.formulas.items():
        texts = {"outputs": text, "assumed": protocol.assumed.get(name)}
        parsed = (parse(x, f"{where}.{table}.{name}") for table, x in texts.items() if x)
        laws = [Law.of(expression, frozenset(study.functions)) for expression in parsed]
        used = [(law, parent) for law in laws for parent in sorted(law.names & scopes.keys())]
        least = narrowest(*(scopes[parent] for _, parent in used))
        scopes[name] = stated.get(name, "measurement" if any(x.is_random for x in laws) else least)
        for law, parent in used:
            if narrowest(scopes[parent], scopes[name]) != scopes[name]:
                raise InputError(
                    law.where,
                    f"has {scopes[name]} scope, and cannot depend on {parent}, which may change "
                    f'with each {scopes[parent]}. Give {name} scope = "{least}", or widen the '
                    f"scope of {parent}.",
                )
    return scopes


def check_combination(study: StudyKeys, where: str, protocol: Protocol) -> None:
    for key in ("outputs", "variables", "choices", "assumed", "reveal", "accept"):
        if getattr(protocol, key) not in ({}, None):
            raise InputError(
                f"{where}.{key}",
                "cannot stand beside 'combine'. Move it to a part, or to a protocol of its own.",
            )
    if not protocol.combine:
        raise InputError(f"{where}.combine", "is empty. Write { NAME = 1, OTHER = 5 }.")
    for name in protocol.combine:
        place, part = f"{where}.combine.{name}", study.protocols.get(name)
        if part is None:
            others = (other for other, own in study.protocols.items() if own.combine is None)
            raise InputError(place, f"is not a protocol. {suggest(name, others)}")
        if part is protocol:
            raise InputError(
                place, "combines the protocol with itself. To repeat it, raise 'measurements'."
            )
        if part.combine is not None:
            raise InputError(
                place, f"{shown(name)} combines others, so it cannot be a part. List its parts."
            )
