"""Which protocol to use, in sentences. The first is the page's headline."""

import math
from collections.abc import Iterator, Sequence

from leakgauge.page.candidates import Candidate, Shortlist, Standing, by_leak
from leakgauge.page.findings import Findings, Floor
from leakgauge.page.guessed import guessed
from leakgauge.page.leaks import Leak
from leakgauge.page.summary import caveats, meaning, ranking_by_leak
from leakgauge.page.words import as_typed, joined, leak_amount, named, percent, with_leaks
from leakgauge.results.digits import rounded, rounded_down
from leakgauge.results.rows import CompareRow


def recommendation(findings: Findings) -> list[str]:
    if not findings.compared:
        return [*_by_leak_alone(findings)]
    shortlist = Shortlist.of(findings.candidates)
    leading = shortlist.qualified or shortlist.borderline
    shown = leading[0] if leading else _nearest(findings, shortlist)
    found = [_headline(findings, shortlist), _requirements(findings)]
    found += _rivals(findings, shortlist.qualified)
    found.append(_performance(findings, shown, "" if leading else "The nearest is "))
    found += _borderline(findings, shortlist)
    found += _better_rule(findings, shortlist)
    found += _hardest(shortlist.first or shown)
    found += [_floor(findings, floor, floor is findings.floors[0]) for floor in findings.floors]
    found += caveats(findings)
    found += guessed(findings, shown.assessed)
    if leading:
        found.append(meaning(shown.assessed, findings.request))
    return found


def _by_leak_alone(findings: Findings) -> Iterator[str]:
    has_hoaxes = findings.request.study.hoaxes
    cause = "it could not be computed" if has_hoaxes else "the study describes no hoax"
    yield f"Nothing can be recommended on detection: {cause}."
    yield "What follows goes by leak alone, and a protocol that leaks little may catch no cheat."
    if findings.required.limit is not None:
        words = {Standing.MEETS: "Within", Standing.BORDERLINE: "Borderline, given the errors, for"}
        for standing, word in words.items():
            if own := [named(c) for c in findings.candidates if c.hiding is standing]:
                yield f"{word} the limit of {_limit(findings)}: {joined(own)}."
        if not any(candidate.hiding for candidate in findings.candidates):
            yield f"No protocol is within the limit of {_limit(findings)}."
    yield from ranking_by_leak(findings)


def _headline(findings: Findings, shortlist: Shortlist) -> str:
    if not shortlist.qualified:
        if shortlist.borderline:
            return f"No protocol clearly qualifies: {named(shortlist.borderline[0])} is borderline."
        return "No protocol qualifies" + " as it stands" * bool(shortlist.mendable) + "."
    first, *others = qualified = shortlist.qualified
    leak, tied = leak_amount(findings, first), _tied(qualified)
    if first.leak.value is None or first.leak.is_misled:
        why = (
            "its utility is undefined" if first.leak.value is None else "it misleads the inspector"
        )
        return f"{named(first)} qualifies, but its leak is not known, since {why}."
    if len(tied) > 1:
        return (
            f"{joined(map(named, tied))} qualify, and tie for the least leak within the errors: "
            f"{leak}."
        )
    if others:
        sound = " and do not mislead the inspector" * any(c.leak.is_misled for c in others)
        return f"Use {named(first)}. Of those that qualify{sound}, it leaks least: {leak}."
    only = "the only one that " + "clearly " * bool(shortlist.borderline)
    return f"Use {named(first)}. It is {only}qualifies, and leaks {leak}."


def _tied(ranked: Sequence[Candidate]) -> list[Candidate]:
    first = ranked[0].leak
    return [c for c in ranked if c.leak.ties(first) and c.leak.is_misled == first.is_misled]


def _limit(findings: Findings) -> str:
    limit, request = f"{findings.required.limit:.12g}", findings.request
    if findings.by_utility:
        return f"{limit} by the utility"
    return f"{limit} {request.unit}" + " about any one secret" * (len(request.secrets) > 1)


def _requirements(findings: Findings) -> str:
    required = findings.required
    text = (
        "To qualify, a protocol's own rule must catch every hoax at least "
        f"{as_typed(required.detection)} of the time, and reject at most "
        f"{as_typed(required.false_alarm)} of genuine items. "
    )
    if required.limit is None:
        return text + "No limit is set on the leak."
    return text + f"It may leak at most {_limit(findings)}."


def _rivals(findings: Findings, qualified: Sequence[Candidate]) -> Iterator[str]:
    if len(qualified) < 2:
        return
    first, *others = qualified
    is_plain = first.leak.value is not None and not first.leak.is_misled
    if rest := [c for c in others if not (is_plain and c in _tied(qualified))]:
        yield f"Also qualifying: {with_leaks(findings, rest)}."
    if lower := [c for c in rest if c.leak.is_misled and c.leak.rank < first.leak.rank]:
        yield (
            f"The figure for {joined(map(named, lower))} is lower, but that misleads the "
            "inspector, who could learn more with a mended model."
        )


def _nearest(findings: Findings, shortlist: Shortlist) -> Candidate:
    """Of those with a rule, the one that falls least short. Else the one that could catch most."""
    if ruled := by_leak(findings.candidates, lambda candidate: candidate.has_rule):
        return min(ruled, key=lambda candidate: candidate.shortfall)
    return shortlist.first or max(findings.candidates, key=lambda c: c.joint or 0)


def _performance(findings: Findings, candidate: Candidate, opening: str) -> str:
    if not candidate.has_rule:
        return "No protocol here has an accept rule, so none passes or rejects an item."
    row = candidate.hardest
    notes = {Standing.MEETS: "", Standing.BORDERLINE: " (borderline)"}
    passing, catching = (
        notes.get(standing, " (too few)") for standing in (candidate.passing, candidate.catching)
    )
    subject = (
        f"{opening}{named(candidate)}. Its rule" if opening else f"The rule of {named(candidate)}"
    )
    text = (
        f"{subject} passes {percent(candidate, row, 'completeness')} of genuine items{passing}, "
        f"and catches {percent(candidate, row, 'detection')} of the hardest hoax{catching}."
    )
    if candidate.as_it_stands is Standing.MEETS and not candidate.leak.is_misled:
        return text
    hiding = notes.get(candidate.hiding, " (over the limit)")
    return f"{text} It leaks {leak_amount(findings, candidate)}{hiding}."


def _borderline(findings: Findings, shortlist: Shortlist) -> Iterator[str]:
    if others := shortlist.borderline[0 if shortlist.qualified else 1 :]:
        yield f"Borderline{'' if shortlist.qualified else ' too'}: {with_leaks(findings, others)}."
    if shortlist.borderline:
        yield (
            "A borderline figure is within two standard errors of a requirement. A smaller "
            "tolerance may settle it."
        )


def _better_rule(findings: Findings, shortlist: Shortlist) -> Iterator[str]:
    """Beside a protocol that qualifies, only one that would leak less is worth the words."""
    mendable = shortlist.mendable
    if shortlist.qualified:
        bar = shortlist.qualified[0].leak
        mendable = [c for c in mendable if c.leak.rank < bar.rank and not c.leak.ties(bar)]
    if not mendable:
        if not shortlist.first:
            yield from _no_rule(findings)
        return
    first, *others = mendable
    verb = "would qualify" if first.with_best_rule is Standing.MEETS else "would be borderline"
    yield (
        f"A {'better ' * first.has_rule}rule on the readings of {named(first)} {verb}: the best "
        f"test catches {percent(first, first.hoaxes[0], 'joint_detection')} of its hardest hoax, "
        f"and the readings leak {leak_amount(findings, first)}."
    )
    if others := [c for c in others if c.with_best_rule is first.with_best_rule]:
        yield f"The same holds for {with_leaks(findings, others)}."


def _no_rule(findings: Findings) -> Iterator[str]:
    candidates = findings.candidates
    if telling := by_leak(candidates, lambda candidate: bool(candidate.telling)):
        yield (
            f"The readings that could catch enough are all over the limit. Those of "
            f"{named(telling[0])} leak {leak_amount(findings, telling[0])}."
        )
    elif all(candidate.joint is not None for candidate in candidates):
        best = max(candidates, key=lambda candidate: candidate.joint or 0)
        yield (
            "No rule on any of these readings would qualify, so there is no floor to aim for. The "
            f"readings of {named(best)} tell most, and no one test on them catches more than "
            f"{percent(best, best.hoaxes[0], 'joint_detection')} of every hoax. "
            "Measure more often, or in another way."
        )


def _hardest(candidate: Candidate) -> Iterator[str]:
    field = "detection" if candidate.has_rule else "best_detection"
    row, judge = candidate.hardest, "rule of" if candidate.has_rule else "best test on"
    tied = [other for other in candidate.hoaxes if _is_tied(other, row, field)]
    names = joined(f"“{other.hoax}”" for other in tied)
    if len(candidate.hoaxes) == 1:
        text = f"The hardest hoax, and the only one, is {names}."
    elif len(tied) > 1:
        text = f"For the {judge} {named(candidate)}, {names} tie as the hardest hoax."
    else:
        text = f"For the {judge} {named(candidate)}, the hardest hoax is {names}."
    if row.hardest:  # the best test's hardest member, which need not be the rule's
        text += f" Of the members of “{row.hoax}”, the best test finds {row.hardest} hardest."
    yield text


def _is_tied(one: CompareRow, other: CompareRow, field: str) -> bool:
    margin = 1e-12 + 2 * math.hypot(one.stderr[field], other.stderr[field])
    return bool(abs(getattr(one, field) - getattr(other, field)) <= margin)


def _floor(findings: Findings, floor: Floor, is_first: bool) -> str:
    candidate, unit = floor.candidate, findings.request.unit
    secret, name = candidate.assessed.secret, f"“{candidate.protocol}”"
    if floor.is_reached:
        return f"{named(candidate)} leaks nothing about {secret}, so it is at the floor."
    least = rounded(floor.least, floor.error) if floor.error else rounded_down(floor.least)
    least += f" {unit} about {secret}"
    if not is_first:
        return f"For the readings of {named(candidate)}, which tell most, the floor is {least}."
    text = (
        f"The floor for the readings of {named(candidate)} is {least}: no pass-or-fail light on "
        "them, shown once for one item, meets both rates and leaks less."
    )
    if (row := findings.of_one_item(candidate)) is None:
        return text
    own, of_one = Leak.of(row), " for one item" * (candidate.assessed.items > 1)
    if own.ties(Leak(floor.least, floor.error, False)):
        return f"{text} Within the errors, {name} is at the floor{of_one}."
    if own.rank < floor.least:
        return text
    above = rounded(own.rank - floor.least, math.hypot(own.error, floor.error))
    # The true floor may lie a gap higher.
    up_to = "up to " if floor.gap > max(1e-3 * (own.rank - floor.least), floor.error) else ""
    if own.is_misled:
        return f"{text} Even its natural learning{of_one} is {up_to}{above} {unit} above the floor."
    return f"{text} {name} leaks {up_to}{above} {unit} more than the floor{of_one}."
