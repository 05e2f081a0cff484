"""Finds state that a model carries from one call to the next, which a kernel would freeze.

Many models write attributes harmlessly: they cache a table, or keep an activation to look at. So
a change is only a reason to trace two calls in a row, and see whether the second is like the first.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from alluvion.errors import CompileError
from alluvion.frontend.network import to_numpy
from alluvion.frontend.snapshot import Snapshot


def _generator_states() -> str:
    return repr((random.getstate(), np.random.get_state()))


@contextmanager
def undoing_each_call(model: torch.nn.Module) -> Iterator[list[bool]]:
    """Gives a list that gains, for each call, whether that call may have left something behind.

    Hooks see what `forward` does, without the stand-ins that tracing puts in and takes out.
    """
    started: list[tuple[Snapshot, str]] = []
    suspect: list[bool] = []

    def before(*_: Any) -> None:
        started.append((Snapshot(model), _generator_states()))

    def after(*_: Any) -> None:
        snapshot, generators = started.pop()
        changed = snapshot.differences(Snapshot(model))
        suspect.append(bool(changed) or snapshot.hides_state or generators != _generator_states())
        snapshot.restore()

    with (
        model.register_forward_pre_hook(before, prepend=True),
        model.register_forward_hook(after, always_call=True),
    ):
        yield suspect


class _Twice(torch.nn.Module):  # type: ignore[misc]
    """Returns the tensors that each of two calls gives or leaves behind. Their names, and any
    other values, go to `record`."""

    def __init__(self, model: torch.nn.Module, record: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self.model, self.record = model, record

    def forward(self, *calls: tuple[Any, ...]) -> list[torch.Tensor]:
        start, tensors = Snapshot(self.model), []
        for inputs in calls:
            results = tree_leaves((self.model(*inputs), inputs))
            now = Snapshot(self.model)
            # A hook may collect what it sees. If it acts on that, the results show it.
            names = [name for name in start.differences(now) if "_hooks[" not in name]
            left = {name: now.values.get(name) for name in names}
            left |= {f"#{position}": value for position, value in enumerate(results)}
            self.record(left)
            tensors += [value for value in left.values() if isinstance(value, torch.Tensor)]
        start.restore()
        return tensors


def _expressions(program: Any, call: int, known: dict[str, int]) -> list[int]:
    """A number for each result. It is the same where the same operators act on the same constants
    and on the same inputs of this `call`."""
    nodes, specs = list(program.graph.nodes), program.graph_signature.input_specs
    inputs = [node for node, spec in zip(nodes, specs, strict=False) if _is_input(spec)]
    own = inputs[call * len(inputs) // 2 :][: len(inputs) // 2]
    texts = {node: f"input {position}" for position, node in enumerate(own)}
    for node, spec in zip(nodes, specs, strict=False):
        if spec.kind == InputKind.CONSTANT_TENSOR:
            values = to_numpy(program.constants[spec.target])
            texts[node] = f"{values.dtype} {values.shape} {hash(values.tobytes())}"
    numbers: dict[Node, int] = {}
    for node in nodes:
        operands = map_arg((node.args, node.kwargs), lambda operand: {numbers[operand]})
        numbers[node] = known.setdefault(texts.get(node, f"{node.target} {operands}"), len(known))
    returned = zip(nodes[-1].args[0], program.graph_signature.output_specs, strict=True)
    return [numbers[node] for node, spec in returned if spec.kind == OutputKind.USER_OUTPUT]


def _is_input(spec: Any) -> bool:
    return bool(spec.kind == InputKind.USER_INPUT)


def refuse_state(
    model: torch.nn.Module, calls: tuple[Any, Any], export: Callable[[torch.nn.Module, Any], Any]
) -> None:
    """If the second call gives and leaves just what the first does, so does every later one."""
    left: list[dict[str, Any]] = []
    program = export(_Twice(model, lambda values: left.append(values)), calls)
    known: dict[str, int] = {}
    described, position = [], 0
    for call, values in enumerate(left):
        numbers, texts = _expressions(program, call, known), {}
        for name, value in values.items():
            is_tensor = isinstance(value, torch.Tensor)
            texts[name] = f"tensor {numbers[position]}" if is_tensor else repr(value)
            position += is_tensor
        described.append(texts)
    first, second = described
    if first == second:
        return
    changed = [name for name in first | second if not name.startswith("#")]
    unsettled = [name for name in changed if first.get(name) != second.get(name)]
    if culprit := next(iter(unsettled or changed), None):
        problem = (
            f"it changes `{culprit}`, which the next call would see; "
            "take that as an input, and return the new value from `forward` instead"
        )
    else:
        problem = "a second call computes something else; take what varies as an input"
    raise CompileError(f"`{type(model).__name__}` keeps state: {problem}", "unsupported-operator")
