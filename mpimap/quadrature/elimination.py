"""Sums of e^(a sum of tables) over all their variables, one group of variables after another.

A *table* is an array over some of the variables, its *scope*, in increasing order. If the graph
that joins the variables of each scope is thin, no table of them all is ever needed: the cost is
that of the largest scope that elimination meets, whatever the number of variables.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from typing import Any

import numpy as np

from mpimap.arrays import Floats

Scope = tuple[int, ...]
Table = tuple[Scope, Floats]

_DEEPEST = 200.0  # a floor on logarithms, which keeps products away from slow subnormal numbers


@dataclass(frozen=True)
class Bucket:
    scope: Scope
    separator: Scope  # what is left of the scope once the bucket's own variables are summed out

    @cached_property
    def own(self) -> tuple[int, ...]:
        """Their places in the scope."""
        return tuple(k for k, variable in enumerate(self.scope) if variable not in self.separator)


def buckets(
    scopes: Iterable[Scope], sizes: Mapping[int, int], kept: Collection[int] = ()
) -> list[Bucket]:
    """An order of elimination for all variables but those `kept`, by the smallest table next."""
    left, order = {frozenset(scope) for scope in scopes}, []

    def joined(variable: int) -> frozenset[int]:
        return frozenset().union(*(scope for scope in left if variable in scope))

    while free := sorted(frozenset().union(*left).difference(kept)):
        scope = min(map(joined, free), key=lambda own: math.prod(sizes[k] for k in own))
        own = {variable for variable in scope.difference(kept) if joined(variable) <= scope}
        left = {other for other in left if not other & own} | {scope - own}
        order.append(Bucket(tuple(sorted(scope)), tuple(sorted(scope - own))))
    return order


def table_entries(order: Iterable[Bucket], sizes: Mapping[int, int]) -> int:
    return sum(math.prod(sizes[variable] for variable in bucket.scope) for bucket in order)


def widened(table: Floats, scope: Scope, wider: Scope) -> Floats:
    """The table, ready to broadcast over a wider scope."""
    lengths = dict(zip(scope, table.shape, strict=True))
    return table.reshape([lengths.get(variable, 1) for variable in wider])


def narrowed(table: Floats, scope: Scope, narrower: Scope) -> Floats:
    others = tuple(k for k, variable in enumerate(scope) if variable not in narrower)
    return table.sum(others) if others else table


def _first_holding(order: Sequence[Bucket], scope: Scope, start: int = 0) -> int:
    return next(k for k in range(start, len(order)) if set(scope) <= set(order[k].scope))


@dataclass(frozen=True)
class _Stack:
    """Several tables of one scope."""

    numbers: list[int]
    scope: Scope
    tables: Floats


class Beliefs:
    """The distribution that is proportional to e^(the sum of some tables)."""

    def __init__(self, order: Sequence[Bucket], logs: Iterable[Table]) -> None:
        self.order = order
        self._parents = [
            _first_holding(order, bucket.separator, k + 1) if bucket.separator else None
            for k, bucket in enumerate(order)
        ]
        self.conditionals: list[Floats] = []  # of each bucket's own variables, given the rest
        self.log_total = 0.0
        sums = self._by_bucket(logs)
        for k, bucket in enumerate(order):
            peaks = sums[k].max(bucket.own, keepdims=True)
            table = np.subtract(sums[k], peaks)
            np.exp(np.maximum(table, -_DEEPEST, out=table), out=table)
            totals = table.sum(bucket.own, keepdims=True)
            table *= 1 / totals
            self.conditionals.append(table)
            self.log_total += self._pass_up(k, peaks + np.log(totals), sums)

    def _by_bucket(self, tables: Iterable[Table]) -> list[Floats]:
        sums = [np.zeros([1] * len(bucket.scope)) for bucket in self.order]
        for scope, table in sorted(tables, key=lambda table: table[1].size):
            k = _first_holding(self.order, scope)
            sums[k] = sums[k] + widened(table, scope, self.order[k].scope)
        return sums

    def _pass_up(self, k: int, message: Floats, sums: list[Floats]) -> float:
        """Add a bucket's message to its parent's table. A root's is a number, and is returned."""
        bucket, parent = self.order[k], self._parents[k]
        if parent is None:
            return float(message.item())
        wider = self.order[parent].scope
        sums[parent] = sums[parent] + widened(message.squeeze(bucket.own), bucket.separator, wider)
        return 0.0

    def _from_parent(self, k: int, tables: list[Floats], at_a_root: float) -> Floats:
        """The parent's table, summed down to the separator."""
        bucket, parent = self.order[k], self._parents[k]
        if parent is None:
            return np.array(at_a_root)
        table = narrowed(tables[parent], self.order[parent].scope, bucket.separator)
        return widened(table, bucket.separator, bucket.scope)

    @cached_property
    def masses(self) -> list[Floats]:
        """The marginal on each bucket's scope."""
        masses = list(self.conditionals)
        for k in reversed(range(len(masses))):
            if self._parents[k] is not None:
                outer = np.maximum(self._from_parent(k, masses, 1.0), math.exp(-_DEEPEST))
                masses[k] = masses[k] * outer
        return masses

    def weighted(self, function: Iterable[Table]) -> list[Floats]:
        """`masses`, with each point's mass multiplied by the sum of these tables there."""
        sums, mean = self._by_bucket(function), 0.0
        if len(sums) == 1:
            return [self.masses[0] * sums[0]]
        for k, bucket in enumerate(self.order):
            expected = (self.conditionals[k] * sums[k]).sum(bucket.own, keepdims=True)
            mean += self._pass_up(k, expected, sums)
            sums[k] = sums[k] - expected
        for k in reversed(range(len(sums))):
            rest = self.conditionals[k] * self._from_parent(k, sums, mean)
            sums[k] = self.masses[k] * sums[k] + rest
        return sums

    def products(self, tables: Sequence[Table]) -> Floats:
        """The mean of the product of each two of these tables.

        A table's mean given the separator passes from bucket to bucket, and two are multiplied
        where they first meet.
        """
        products = np.zeros((len(tables),) * 2)
        roots: list[_Stack] = []
        stacks: list[list[_Stack]] = [[] for _ in self.order]
        for number, (scope, table) in enumerate(tables):
            products[number, number] = np.vdot(self.on(scope, self.masses), table * table)
            stacks[_first_holding(self.order, scope)].append(_Stack([number], scope, table[None]))
        for k, (bucket, parent) in enumerate(zip(self.order, self._parents, strict=True)):
            own, stacks[k] = sorted(stacks[k], key=lambda stack: len(stack.numbers)), []
            for few, many in combinations(own, 2):
                for number, table in zip(few.numbers, few.tables, strict=True):
                    masses = self.masses[k] * widened(table, few.scope, bucket.scope)
                    masses = narrowed(masses, bucket.scope, many.scope)
                    means = np.tensordot(many.tables, masses, masses.ndim)
                    products[number, many.numbers] = products[many.numbers, number] = means
            if own:
                passed = _Stack(
                    [number for stack in own for number in stack.numbers],
                    bucket.separator,
                    np.concatenate([self._given_separator(k, stack) for stack in own]),
                )
                (roots if parent is None else stacks[parent]).append(passed)
        for one, other in permutations(roots, 2):  # they are independent
            products[np.ix_(one.numbers, other.numbers)] = np.outer(one.tables, other.tables)
        return products

    def _given_separator(self, k: int, stack: _Stack) -> Floats:
        bucket = self.order[k]
        scope = tuple(sorted({*stack.scope, *bucket.separator}))
        conditional = narrowed(self.conditionals[k], bucket.scope, scope)
        own, kept = ([scope.index(v) for v in part] for part in (stack.scope, bucket.separator))
        operands: list[Any] = [stack.tables, [..., *own], conditional, list(range(len(scope)))]
        return np.einsum(*operands, [..., *kept], optimize=True)

    def on(self, scope: Scope, tables: list[Floats]) -> Floats:
        """From a table for each bucket, such as `masses`, the marginal on a scope within one."""
        k = _first_holding(self.order, scope)
        return narrowed(tables[k], self.order[k].scope, scope)


def _merged(tables: Iterable[Table]) -> list[Table]:
    """With each table added to a wider one, if any holds its scope.

    Large parts of them may cancel, which they must do before each is scaled by its own peak.
    """
    merged: dict[Scope, Floats] = {}
    for scope, table in sorted(tables, key=lambda entry: -len(entry[0])):
        wider = next((other for other in merged if set(scope) <= set(other)), scope)
        merged[wider] = merged.get(wider, 0.0) + widened(table, scope, wider)
    return list(merged.items())


def summed_out(logs: Sequence[Table], kept: Collection[int]) -> list[Table]:
    """Tables of the kept variables, whose sum is log Σ e^(the sum of `logs`) over the others.

    Each step is a product of matrices, so it never holds a table of its whole scope.
    """
    sizes = {k: n for scope, table in logs for k, n in zip(scope, table.shape, strict=True)}
    tables = list(logs)
    for bucket in buckets([scope for scope, _ in logs], sizes, kept):
        own = set(bucket.scope) - set(bucket.separator)
        operands: list[Floats | list[int]] = []
        scale = np.zeros([1] * len(bucket.scope))
        for scope, table in _merged(entry for entry in tables if own & set(entry[0])):
            peaks = table.max(tuple(k for k, v in enumerate(scope) if v in own), keepdims=True)
            scale = scale + widened(peaks, scope, bucket.scope)
            places = [bucket.scope.index(variable) for variable in scope]
            operands += np.exp(np.maximum(table - peaks, -_DEEPEST)), places
        rest = [bucket.scope.index(variable) for variable in bucket.separator]
        total = np.maximum(np.einsum(*operands, rest, optimize=("greedy", 2**26)), 1e-300)
        tables = [entry for entry in tables if not own & set(entry[0])]
        tables.append((bucket.separator, np.log(total) + scale.squeeze(bucket.own)))
    return tables
