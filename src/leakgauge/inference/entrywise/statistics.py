"""Write a secret as a formula over a few statistics, each of them a sum over components."""

import ast
from collections.abc import Collection
from typing import NamedTuple

from leakgauge.errors import TooLargeError, shown
from leakgauge.inference.entrywise.forms import Forms, with_operands
from leakgauge.model.syntax import Expression, is_product, operands

_FEW_ENTRIES = 64


class Formula(NamedTuple):
    """The `outer` expression names the `statistics`. One that is a vector stands for its sum."""

    outer: Expression
    statistics: dict[str, Expression]


def formula_of(part: Expression, forms: Forms, local: Collection[str]) -> Formula:
    statistics: dict[str, Expression] = {}

    def statistic(node: ast.expr) -> ast.expr:
        statistics[name := f"sum of {ast.unparse(node)}"] = Expression(part.where, node)
        return ast.Name(name)

    def outer(node: ast.expr) -> ast.expr:
        if forms.sources(node).isdisjoint(local):
            return node
        length, name, inner = forms.length(node), forms.trial.space.built_in(node), operands(node)
        if length is not None:
            if length > _FEW_ENTRIES:
                raise TooLargeError(
                    part.where,
                    f"{shown(part)} needs the joint values of {length:,} entries. Make the secret "
                    "entries, or a formula over a few entries and over sum(), mean() or @ of many.",
                )
            entries = (ast.Subscript(node, ast.Constant(entry)) for entry in range(length))
            return ast.List([statistic(entry) for entry in entries])
        if isinstance(node, ast.Name | ast.Subscript):
            return statistic(node)
        if name == "sum":
            return statistic(next(inner))
        if name == "mean":
            count = ast.Constant(forms.length(vector := next(inner)))
            return ast.BinOp(statistic(vector), ast.Div(), count)
        if is_product(node):
            return statistic(ast.BinOp(next(inner), ast.Mult(), next(inner)))
        if len(terms := _terms(node)) > 2 and all(map(_is_simple, terms)):
            return statistic(ast.List(terms))
        return with_operands(node, {operand: outer(operand) for operand in inner})

    def _is_simple(term: ast.expr) -> bool:
        """Whether it uses one entry at most."""
        names = forms.sources(term) & set(local)
        if len(names) > 1 or not any(forms.kinds[name].length for name in names):
            return len(names) <= 1
        inner = formula_of(Expression(part.where, term), forms, local).statistics.values()
        return len(inner) == 1 and all(forms.length(each.tree) is None for each in inner)

    return Formula(Expression(part.where, outer(part.tree)), statistics)


def _terms(node: ast.expr) -> list[ast.expr]:
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)):
        return [node]
    last = node.right if isinstance(node.op, ast.Add) else ast.UnaryOp(ast.USub(), node.right)
    return [*_terms(node.left), last]
