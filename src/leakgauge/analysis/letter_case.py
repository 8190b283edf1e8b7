"""Labels in data, spelt as the study spells them."""

import ast

import numpy as np

from leakgauge.model.syntax import called, descendants
from leakgauge.model.world import World
from leakgauge.numerics import Values, is_text


def as_in_study(world: World, name: str, cells: Values) -> Values:
    """A cell is changed only if just one of the name's labels has its letters."""
    if not is_text(cells):
        return cells
    spellings = dict[str, list[str]]()
    for label in _labels(world, name):
        spellings.setdefault(label.casefold(), []).append(label)
    only = {letters: labels[0] for letters, labels in spellings.items() if len(labels) == 1}
    typed, places = np.unique(cells, return_inverse=True)
    found = np.array([only.get(cell.casefold(), cell) for cell in typed.tolist()], str)
    return found[places].reshape(cells.shape)


def _labels(world: World, name: str) -> set[str]:
    """All that it could show; none if a user's function, whose labels are not known, has a part."""
    space, found = world.space, list[object]()
    for used in space.reached([name]):
        if used in world.variables and is_text(points := world.variables[used].points):
            found += points.tolist()
        for node in descendants(space.definitions[used].tree) if used in space.definitions else ():
            if called(node) in space.functions:
                return set()
            found.append(node.value if isinstance(node, ast.Constant) else None)
    return {label for label in found if isinstance(label, str)}
