"""Parse an expression into a tree of allowed nodes. Nothing is ever passed to `eval`."""

import ast
import re
import threading
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.process import EXPRESSION_FILE, own_warning_filters

_ALLOWED = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.keyword, ast.Name, ast.Load),
    *(ast.Constant, ast.Subscript, ast.Slice, ast.List, ast.And, ast.Or, ast.Not),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.MatMult),
    *(ast.UAdd, ast.USub, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_ADVICE: dict[type[ast.AST], str] = {
    ast.BitXor: "there is no '^'. Write ** for a power, or (a + b) % 2 for the XOR of two bits.",
    ast.LShift: "there is no '<<'. Write x * 2 ** k.",
    ast.RShift: "there is no '>>'. Write x // 2 ** k.",
    ast.Attribute: "there is no attribute access with '.'. Write plain names, such as exp(x).",
    ast.IfExp: "there is no 'if'. Write where(condition, a, b).",
    ast.Tuple: "a comma is out of place. Write 0.5 for a decimal, and t[row][column] for a cell.",
    ast.In: "there is no 'in'. Write x == a or x == b.",
}
_LOGIC_OR_BITS: dict[type[ast.AST], tuple[str, str, str]] = {
    ast.BitAnd: ("&", "and", "x % 2 for the lowest bit, or x // 2 ** k % 2 for bit k"),
    ast.BitOr: ("|", "or", "max(a, b) for two bits, where bit k of x is x // 2 ** k % 2"),
    ast.Invert: ("~", "not", "2 ** k - 1 - x to flip k bits"),
}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_parsing = threading.Lock()  # in Python 3.11, ast.parse can fail if two threads are inside it


def normalised(name: str) -> str:
    """A name as Python's parser reads it."""
    return unicodedata.normalize("NFKC", name)


def operands(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions directly inside a node; the name of a called function is not one."""
    if isinstance(node, ast.BinOp):  # the commonest kinds first, since every pass walks the trees
        return iter((node.left, node.right))
    if isinstance(node, ast.Name | ast.Constant):
        return iter(())
    if isinstance(node, ast.Call):
        return iter((*node.args, *(keyword.value for keyword in node.keywords)))
    return (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


def descendants(node: ast.expr) -> Iterator[ast.expr]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack.extend(operands(node))


def called(node: ast.AST) -> str:
    """The name of the function that a node calls, or ''."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def is_product(node: ast.AST) -> bool:
    """Whether it is an `@`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult)


def is_condition(node: ast.expr) -> bool:
    """Whether it is made of comparisons alone, joined by and, or and not."""
    if isinstance(node, ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not):
        return all(map(is_condition, operands(node)))
    return isinstance(node, ast.Compare)


@dataclass(frozen=True, eq=False)
class Expression:
    """A parsed expression, and the key of the study that it came from."""

    where: str
    tree: ast.expr

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(n.id for n in descendants(self.tree) if isinstance(n, ast.Name))

    @property
    def bare_name(self) -> str | None:
        return self.tree.id if isinstance(self.tree, ast.Name) else None

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    def replacing(self, trees: Mapping[str, ast.expr]) -> "Expression":
        """With these in place of some names."""
        if self.names.isdisjoint(trees):
            return self
        names = (node for node in descendants(self.tree) if isinstance(node, ast.Name))
        stand_ins = {id(node): trees[node.id] for node in names if node.id in trees}
        return Expression(self.where, _copied(self.tree, stand_ins))


def _copied(node: Any, stand_ins: Mapping[int, ast.expr]) -> Any:
    if isinstance(node, list):
        return [_copied(each, stand_ins) for each in node]
    if id(node) in stand_ins or not isinstance(node, ast.AST):
        return stand_ins.get(id(node), node)
    return type(node)(**{key: _copied(x, stand_ins) for key, x in ast.iter_fields(node)})


def literal(value: float | str, where: str) -> Expression:
    return Expression(where, ast.Constant(value))


def reference(name: str, where: str) -> Expression:
    return Expression(where, ast.Name(name, ast.Load()))


def formula(text: str, where: str, **parts: Expression | str | float) -> Expression:
    """One of our own, in which names stand for expressions, for other names or for numbers."""

    def tree_of(part: Expression | str | float) -> ast.expr:
        if isinstance(part, Expression):
            return part.tree
        return ast.Name(part) if isinstance(part, str) else ast.Constant(part)

    return parse(text, where).replacing({key: tree_of(part) for key, part in parts.items()})


def renaming(names: Mapping[str, str]) -> dict[str, ast.expr]:
    return {old: ast.Name(new) for old, new in names.items()}


def parse(text: str, where: str) -> Expression:
    if len(text) > limits.EXPRESSION_LENGTH:
        raise TooLargeError(
            where,
            f"the expression has {len(text):,} characters, and the limit is "
            f"{limits.EXPRESSION_LENGTH:,}. Move its numbers to [constants] or [data].",
        )
    if "#" in _QUOTED.sub("", text):
        raise InputError(where, "'#' cannot stand in an expression. Put the comment after it.")
    try:
        with _parsing, own_warning_filters:
            tree = ast.parse(re.sub(r"[\r\n]", " ", text).strip(), EXPRESSION_FILE, "eval").body
    except (RecursionError, MemoryError):
        raise _too_deep(where) from None
    except (SyntaxError, ValueError) as error:
        if "too many nested" in str(error):
            raise _too_deep(where) from None
        raise InputError(
            where,
            f"{shown(text)} is no expression ({getattr(error, 'msg', error)}). Check its "
            "brackets and operators: write 2 * x for a product, == for a comparison, and "
            "'and', 'or' and 'not' for logic.",
        ) from None
    _check_nodes(tree, text, where)
    return Expression(where, tree)


def _too_deep(where: str) -> TooLargeError:
    return TooLargeError(
        where,
        f"the expression is nested more than {limits.EXPRESSION_DEPTH} deep. "
        "Split it over several outputs, or use sum() on a vector.",
    )


def _check_nodes(tree: ast.expr, text: str, where: str) -> None:
    stack: list[tuple[ast.AST, int]] = [(tree, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > limits.EXPRESSION_DEPTH:
            raise _too_deep(where)
        if isinstance(node, ast.Call) and not called(node):
            node = node.func if isinstance(node.func, ast.Attribute) else ast.Pass()
        if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in _LOGIC_OR_BITS:
            raise InputError(where, f"in {shown(text)}, {_logic_or_bits(node, tree)}")
        if not isinstance(node, _ALLOWED) or not _plain(node):
            advice = "only arithmetic, comparisons, calls and indexing are allowed."
            raise InputError(where, f"in {shown(text)}, {_ADVICE.get(type(node), advice)}")
        stack.extend((child, depth + 1) for child in ast.iter_child_nodes(node))


def _logic_or_bits(node: ast.BinOp | ast.UnaryOp, tree: ast.expr) -> str:
    """NumPy's users write & between conditions, and programmers between whole numbers."""
    sign, word, arithmetic = _LOGIC_OR_BITS[type(node.op)]
    sides = list(operands(node))
    # Python reads x > 1 & y < 2 as the chain x > (1 & y) < 2.
    chains = (n.comparators[:-1] for n in descendants(tree) if isinstance(n, ast.Compare))
    if any(isinstance(s, ast.Compare) for s in sides) or any(node in inner for inner in chains):
        return f"there is no '{sign}'. Write '{word}'."
    advice = f"there is no '{sign}' on bits. Write {arithmetic}."
    on_numbers = any(isinstance(side, ast.Constant) for side in sides)
    return advice if on_numbers else f"{advice} For conditions, write '{word}'."


def _plain(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str)
    return not (isinstance(node, ast.keyword) and node.arg is None)


def bind(call: ast.Call, parameters: tuple[str, ...], where: str) -> list[ast.expr]:
    """A call's arguments in the order of the parameters."""
    given = dict(zip(parameters, call.args, strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    if set(given) != set(parameters) or len(call.args) + len(call.keywords) != len(parameters):
        raise InputError(
            where,
            f"{shown(ast.unparse(call))} has the wrong arguments. "
            f"Write {called(call)}({', '.join(parameters)}).",
        )
    return [given[name] for name in parameters]
