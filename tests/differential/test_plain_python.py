"""Loops, jumps, slices and calls do what Python does with the same text.

The programs keep to int32 and to exact operators, so Python needs only to wrap what is stored.
"""

import ast
import copy
import math

import numpy as np
import pytest

import alluvion as allo
from tests.differential import Options, check, generate, kinds, seeds

OMITTED = {"struct", "bit_assignment", "bits", "bit_cast", "shift", "unary", "math_function"}
OPTIONS = Options((lambda _: kinds.INT32,), faults=False, state=False, omitted=frozenset(OMITTED))
SEEDS = seeds(150)


def wrapped(value):
    """An int32 for a number. An array is changed in place, for the sake of its other names."""
    if isinstance(value, np.ndarray):
        value[...] = (value + 2**31) % 2**32 - 2**31
        return value
    return (int(value) + 2**31) % 2**32 - 2**31


def declared(shape, value):
    return wrapped(np.broadcast_to(np.array(value, object), shape).copy() if shape else value)


def assigned(old, new):
    if not isinstance(old, np.ndarray):
        return wrapped(new)
    old[...] = new
    return wrapped(old)


def returned(*values):
    copies = [wrapped(value.copy() if isinstance(value, np.ndarray) else value) for value in values]
    return tuple(copies) if len(copies) > 1 else copies[0]


def quotient(left, right):
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def statements(text):
    return ast.parse(text).body


class AsPlainPython(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.returns = None
        for parameter in node.args.args:
            parameter.annotation = None
            node.body[:0] = statements(f"{parameter.arg} = wrapped({parameter.arg})")
        return node

    def visit_AnnAssign(self, node):
        shape = ast.unparse(node.annotation).removeprefix("int32") or "[]"
        value = ast.unparse(self.visit(node.value)) if node.value else 0
        return statements(f"{node.target.id} = declared({shape}, {value})")

    def visit_Assign(self, node):
        self.generic_visit(node)
        [target] = getattr(node, "targets", None) or [node.target]
        # Here kernels differ on purpose: assigning to an array that exists copies into it.
        if isinstance(node, ast.Assign) and getattr(target, "id", "r")[0] != "r":
            return statements(f"{target.id} = assigned({target.id}, {ast.unparse(node.value)})")
        # NumPy gets some overlapping assignments with unequal strides wrong.
        node.value = ast.Call(ast.Name("copy"), [node.value], [])
        items = target.elts if isinstance(target, ast.Tuple) else [target]
        names = [ast.unparse(item).partition("[")[0] for item in items]
        return [node, *statements("\n".join(f"{name} = wrapped({name})" for name in names))]

    visit_AugAssign = visit_Assign

    def visit_Return(self, node):
        if self.generic_visit(node).value:
            values = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            node.value = ast.Call(ast.Name("returned"), values, [])
        return node

    def visit_BinOp(self, node):
        if isinstance(self.generic_visit(node).op, ast.Div):
            return ast.Call(ast.Name("quotient"), [node.left, node.right], [])
        return node


def in_python(program):
    names = {"allo": allo, "math": math, "int32": wrapped, "copy": copy.copy}
    names |= {
        helper.__name__: helper for helper in (wrapped, declared, assigned, returned, quotient)
    }
    exec(ast.unparse(AsPlainPython().visit(ast.parse(program.definitions))), names)

    def narrowed(value):
        return value.astype(np.int32) if isinstance(value, np.ndarray) else value

    def run(*arguments):
        exact = [a.astype(object) if isinstance(a, np.ndarray) else a for a in arguments]
        results = names[program.top.name](*exact)
        for argument, after in zip(arguments, exact, strict=True):
            if isinstance(argument, np.ndarray):
                argument[...] = after
        return tuple(map(narrowed, results)) if isinstance(results, tuple) else narrowed(results)

    def plain_python(_):
        return run

    return plain_python


@pytest.mark.parametrize("start", range(0, len(SEEDS), 50))
def test_python_agrees(start):
    programs = [generate(seed, OPTIONS) for seed in SEEDS[start : start + 50]]
    assert any([check(program, in_python(program)) for program in programs])
