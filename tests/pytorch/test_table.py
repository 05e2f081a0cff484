"""Every operator in the importer's table against PyTorch, on seeded random arguments.

Cases are chosen so that each argument decides the result of at least one, and so an argument that
the importer dropped would show. `ALLUVION_TEST_SCALE=50` runs a long round.
"""

import functools
import random
import warnings
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

from alluvion import CompileError
from alluvion.frontend import from_pytorch
from alluvion.frontend.operators.table import HANDLERS, aten, handles
from tests.differential.running import seeds
from tests.pytorch import generators
from tests.pytorch.networks import Function

FIRST_SEED, FURTHER_CASES = seeds(1)[0], len(seeds(1))
# Tracing and compiling have a fixed cost, so one model holds many cases.
CASES_IN_A_MODEL = 50
GROUPS = 8
# Their later results are for the backward pass, and using one is refused.
FIRST_RESULT_ONLY = ("batch_norm", "group_norm", "dropout")
# Any other value is refused.
HELD_FIXED = ("dropout_p", "training")


class Case(NamedTuple):
    overload: Any
    seed: int
    arguments: dict[str, Any]
    expected: list[torch.Tensor]
    inputs: list[torch.Tensor]
    """Those of its tensors that the model takes. The rest are constants."""

    def __str__(self):
        known = [name for name, value in self.arguments.items() if not self.is_input(value)]
        return f"{self.overload}, seed {self.seed}, with {known} constant: {self.arguments}"

    def is_input(self, value):
        return any(leaf is each for leaf in tree_leaves(value) for each in self.inputs)


def call(overload, arguments):
    schema = overload._schema.arguments
    positional = [arguments[each.name] for each in schema if not each.kwarg_only]
    keywords = {each.name: arguments[each.name] for each in schema if each.kwarg_only}
    results = tree_leaves(overload(*positional, **keywords))
    if any(name in str(overload) for name in FIRST_RESULT_ONLY):
        results = results[:1]
    return results


def in_pytorch(overload, arguments):
    """No results if PyTorch refuses the arguments."""
    try:
        return [result for result in call(overload, arguments) if result.numel()]
    except (RuntimeError, IndexError, ValueError, TypeError):
        return []


def drawn_cases(overload):
    for seed in range(FIRST_SEED, FIRST_SEED + 1000 + 20 * FURTHER_CASES):
        try:
            arguments = generators.arguments(overload, seed)
        except (RuntimeError, IndexError):
            continue
        if expected := in_pytorch(overload, arguments):
            masks = [each for each in tree_leaves(arguments.get("indices")) if is_mask(each)]
            tensors = [
                each
                for each in tree_leaves(arguments)
                if torch.is_tensor(each) and each.numel() and not any(each is m for m in masks)
            ]
            choices = random.Random(seed)
            inputs = [each for each in tensors if choices.random() < 0.7] or tensors[:1]
            yield Case(overload, seed, arguments, expected, inputs)


def is_mask(index):
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def tolerance(case, expected):
    """Relative and absolute. Only an operator that rounds has any."""
    name = case.overload.overloadpacket.__name__
    if not expected.is_floating_point() or name in ("_to_copy", "copy", "cat", "where", "clamp"):
        return 0, 0
    unit = torch.finfo(expected.dtype).eps
    if torch.Tag.pointwise in case.overload.tags and name not in ("add", "sub", "gelu"):
        return 4 * unit, torch.finfo(expected.dtype).tiny
    sizes = expected.double().abs().nan_to_num(0, 0, 0)
    # PyTorch rounds some partial results of 16-bit floats, and we do not.
    units = 4 if expected.itemsize == 2 else 32
    return units * unit, units * unit * max(4, sizes.median().item())


def agree(case, results):
    return len(results) == len(case.expected) and all(
        ours.shape == theirs.shape and is_close(ours, theirs, *tolerance(case, theirs))
        for ours, theirs in zip(results, case.expected, strict=True)
    )


def is_close(ours, theirs, relative, absolute):
    if not theirs.is_floating_point():
        return torch.equal(ours.long(), theirs.long())
    return torch.allclose(ours.double(), theirs.double(), relative, absolute, equal_nan=True)


def decides(case, argument, others):
    """Whether another value for this argument gives another result, or else none at all."""
    value = case.arguments[argument.name]
    if any(map(torch.is_tensor, tree_leaves(value))):
        variants = [tree_map(lambda x: x if x is None else torch.zeros_like(x), value)]
    else:
        variants = [other.arguments[argument.name] for other in others]
        variants = [each for each in variants if not torch.is_tensor(each) and each != value]
        if argument.has_default_value() and value == argument.default_value:
            return False
    changed = [in_pytorch(case.overload, case.arguments | {argument.name: v}) for v in variants]
    # Some arguments fit the tensors at one value only, as the bounds of `slice_scatter` do.
    if changed and not any(changed):
        return not any(map(torch.is_tensor, tree_leaves(value)))
    return any(results and not agree(case, results) for results in changed)


@functools.cache
def chosen_cases(overload):
    """The cases to run, and the arguments that decide none of them."""
    ignored = ["self" if name == "x" else name for name in HANDLERS[overload].ignores]
    undecided = [each for each in overload._schema.arguments if each.name not in HELD_FIXED]
    chosen, earlier, further = [], [], FURTHER_CASES
    for case in drawn_cases(overload):
        left = [each for each in undecided if not decides(case, each, earlier[-8:])]
        if len(left) < len(undecided):
            chosen.append(case)
        elif further:
            chosen.append(case)
            further -= 1
        undecided = left
        earlier.append(case)
        is_done = len(earlier) >= 20 and all(each.name in ignored for each in undecided)
        if not further and (is_done or not undecided):
            break
    return chosen, [each.name for each in undecided if each.name not in ignored]


def imported(cases):
    """Each case's results from one imported model."""
    inputs = [each for case in cases for each in case.inputs]
    overloads = [case.overload for case in cases]
    sizes = [each.numel() for case in cases for each in call(case.overload, case.arguments)]

    def forward(*traced):
        stand_ins = dict(zip(map(id, inputs), traced, strict=True))
        arguments = tree_map(lambda x: stand_ins.get(id(x), x), [c.arguments for c in cases])
        results = tree_leaves(list(map(call, overloads, arguments)))
        return [result for result, size in zip(results, sizes, strict=True) if size]

    results = from_pytorch(Function(forward), inputs)(*inputs)
    results = iter(results if isinstance(results, tuple) else [results])
    return [[as_tensor(next(results), each) for each in case.expected] for case in cases]


def as_tensor(result, like):
    result = np.asarray(result)
    if like.ndim and like.dtype != torch.bool:
        assert f"torch.{result.dtype}" == str(like.dtype)
    return torch.from_numpy(result.astype(np.float64 if like.is_floating_point() else np.int64))


def failures(cases):
    try:
        results = imported(cases)
    except Exception as error:
        if len(cases) == 1:
            return [f"{cases[0]}\n  raises {error!r}"]
        return failures(cases[: len(cases) // 2]) + failures(cases[len(cases) // 2 :])
    return [
        f"{case}\n  gives {ours}\n  not {case.expected}"
        for case, ours in zip(cases, results, strict=True)
        if not agree(case, ours)
    ]


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


@pytest.mark.parametrize("group", range(GROUPS))
def test_operators_agree_with_pytorch(group):
    cases = []
    for overload in list(HANDLERS)[group::GROUPS]:
        chosen, undecided = chosen_cases(overload)
        assert chosen and not undecided, f"{undecided} of {overload} decides no case"
        cases += chosen
    starts = range(0, len(cases), CASES_IN_A_MODEL)
    found = [each for start in starts for each in failures(cases[start:][:CASES_IN_A_MODEL])]
    assert not found, "\n".join(found)


def test_an_operator_or_an_argument_with_no_generator_fails(monkeypatch):
    with pytest.raises(AssertionError, match="aten.sort.default has no generator"):
        generators.arguments(aten.sort.default, 0)
    monkeypatch.setitem(generators.GENERATORS, "sort", generators.pointwise)
    with pytest.raises(AssertionError, match="`dim` of aten.sort.default has no generator"):
        generators.arguments(aten.sort.default, 0)


def test_an_argument_that_a_handler_does_not_take_is_refused(monkeypatch):
    monkeypatch.setitem(HANDLERS, aten.gelu.default, None)
    handles(aten.gelu.default)(lambda operation, x: x)
    x = torch.ones(2)
    from_pytorch(torch.nn.GELU(), [x])
    with pytest.raises(CompileError, match="`approximate=tanh` is not supported"):
        from_pytorch(torch.nn.GELU("tanh"), [x])
