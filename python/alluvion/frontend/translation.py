"""Walks a traced model: it computes what is constant, and writes the rest as a kernel."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map

from alluvion.errors import CompileError
from alluvion.frontend.formats import Choices, Formats, native_format
from alluvion.frontend.leaves import with_leaves_replaced
from alluvion.frontend.network import Source, to_numpy
from alluvion.frontend.operators.kinds import all_kinds, kinds_of
from alluvion.frontend.operators.operation import Constant, Operation
from alluvion.frontend.operators.table import HANDLERS, arguments_of, aten, unsupported
from alluvion.frontend.source import Piece, Writer
from alluvion.frontend.tensors import Array, Origin, Tensor
from alluvion.frontend.tracing import error_at, evaluating, examples_of, modules_of, trace
from alluvion.ir.types import Number

# A longer chain of operators is stored on the way, which bounds our recursion and a loop's body.
_DEEPEST = 40


def _results(node: Node) -> list[torch.Tensor]:
    """Stand-ins with the shapes and dtypes of the tensors that a node gives."""
    return [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def _has_open_shape(node: Node) -> bool:
    return not all(isinstance(size, int) for result in _results(node) for size in result.shape)


def _computed(node: Node, arguments: Any, keywords: Any) -> Any:
    try:
        return node.target(*arguments, **keywords)
    except (RuntimeError, IndexError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise CompileError(f"PyTorch cannot compute it: {cause}", "untraceable") from error


class _Translator:
    def __init__(self, model: torch.nn.Module, op_dtypes: Mapping[str, Any]) -> None:
        paths = [path for path, _ in model.named_modules(remove_duplicate=False) if path]
        self.choices = Choices(op_dtypes, paths, all_kinds())
        self.model = model
        self.writer = Writer()
        self.values: dict[Node, Any] = {}
        self.inputs: list[str] = []
        self.fixed: dict[str, Any] = {}
        self.held: dict[Node, torch.Tensor] = {}
        """The model's parameters and buffers."""

    def formats(self, node: Node) -> Formats:
        first, paths = _results(node)[0], [path for path, _ in modules_of(node) if path]
        return self.choices.operator(paths, kinds_of(node.target, first.ndim), first.dtype)

    def add_placeholders(self, program: Any, examples: Iterator[Any]) -> None:
        nodes = program.graph.find_nodes(op="placeholder")
        constants: dict[int, Constant] = {}
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                self.add_input(node, next(examples))
                continue
            if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
                tensor = self.held[node] = operator.attrgetter(spec.target)(self.model)
            else:
                tensor = program.constants[spec.target]
            constant = Constant(
                tensor.detach().cpu(), spec.target, spec.kind == InputKind.PARAMETER
            )
            self.values[node] = constants.setdefault(id(tensor), constant)

    def add_input(self, node: Node, example: Any) -> None:
        self.inputs.append(node.name)
        if not isinstance(example, torch.Tensor):
            self.values[node] = self.fixed[node.name] = example
        elif example.numel():
            dtype, shape = self.choices.port("inputs", example.dtype), tuple(example.shape)
            self.values[node] = self.writer.parameter(node.name, shape, dtype).whole()
        else:
            raise unsupported(f"an empty input, as `{node.name}` is,")

    def make_weights_parameters(self) -> None:
        """Each has the format that its first reader asks for."""
        for name, tensor in [*self.model.named_parameters(), *self.model.named_buffers()]:
            nodes = [node for node, own in self.held.items() if own is tensor]
            users = (user for node in nodes for user in node.users if user.op == "call_function")
            reader = next(filter(_results, users), None)
            dtype = native_format(tensor.dtype)
            if reader and tensor.is_floating_point() and _results(reader)[0].is_floating_point():
                formats = self.formats(reader)
                dtype = formats.weight if tensor.ndim > 1 else formats.working
            array = self.writer.parameter(name, tuple(tensor.shape), dtype)
            self.writer.given_weights.add(array)
            self.writer.weights[array.name] = to_numpy(tensor.detach().clone())
            self.values.update(dict.fromkeys(nodes, array.whole()))

    def add_operator(self, node: Node) -> None:
        try:
            value = self.evaluate(node)
        except CompileError as error:
            culprit = node.args[0] if node.target is operator.getitem else node
            raise error_at(culprit, str(error), error.code) from None
        for tensor in tree_leaves(value):
            if isinstance(tensor, Tensor) and tensor.steps:
                tensor.origin = tensor.origin or self.writer.origin
        if isinstance(value, Tensor):
            # Each reader would compute it again.
            if value.steps and len(node.users) > 1 or value.depth > _DEEPEST:
                value = self.writer.store(value).whole()
        self.values[node] = value

    def evaluate(self, node: Node) -> Any:
        target = node.target
        if isinstance(target, torch._ops.HigherOrderOperator):
            raise unsupported("this operator")
        if target == aten._assert_tensor_metadata.default:
            return None
        operands = tree_leaves([self.values[each] for each in node.all_input_nodes])
        is_constant = not any(isinstance(each, Tensor) for each in operands)
        if not is_constant and (_has_open_shape(node) or target == aten.nonzero_static.default):
            raise unsupported("a shape that depends on the values in a tensor")
        results = _results(node)
        if len(results) == 1 and not _has_open_shape(node) and not results[0].numel():
            return Constant(torch.empty(results[0].shape, dtype=results[0].dtype), node.name)
        if target is operator.getitem:
            made, position = self.values[node.args[0]], node.args[1]
            if position >= len(made) and node.users:
                raise unsupported(f"using its result number {position + 1}")
            return made[position] if node.users else None
        if torch.Tag.nondeterministic_seeded in getattr(target, "tags", ()):
            if target not in HANDLERS:
                raise unsupported("an operator that draws random numbers")
            # Its handler draws nothing, even on constants, or else refuses.
            if target != aten.scaled_dot_product_attention.default:
                return self.write(node, results[0])
            arguments_of(node)
        if is_constant:
            return self.fold(node, operands)
        if target == aten._local_scalar_dense.default:
            raise unsupported("taking a Python number out of a tensor")
        if target not in HANDLERS:
            raise unsupported("this operator")
        return self.write(node, results[0])

    def fold(self, node: Node, operands: list[Any]) -> Any:
        """Lets PyTorch compute an operator whose operands are all known, supported or not."""
        origin = next((each for each in operands if getattr(each, "learned", False)), None)
        arguments, keywords = tree_map(
            lambda each: each.values if isinstance(each, Constant) else each,
            map_arg((node.args, dict(node.kwargs)), self.values.__getitem__),
        )

        def wrapped(result: Any) -> Any:
            if not isinstance(result, torch.Tensor):
                return result
            return origin.changed(result) if origin else Constant(result, node.name)

        return tree_map(wrapped, _computed(node, arguments, keywords))

    def write(self, node: Node, first: torch.Tensor) -> Any:
        path = next(iter(modules_of(node)), ("", ""))[0]
        self.writer.origin = Origin(kinds_of(node.target, first.ndim)[0], path or node.name)
        picks = [user for user in node.users if user.target is operator.getitem and user.users]
        dtypes = {
            self.values[operand]: _results(operand)[0].dtype
            for operand in node.all_input_nodes
            if isinstance(self.values[operand], Tensor)
        }
        operation = Operation(
            self.writer,
            self.formats(node),
            tuple(first.shape),
            first.dtype,
            [pick.args[1] for pick in picks],
            dtypes,
        )
        arguments = map_arg(arguments_of(node), self.values.__getitem__)
        return HANDLERS[node.target].write(operation, **arguments)

    def result(self, node: Node, dtype: Number | None = None) -> Array:
        """An array that is no parameter, so it outlives any change to the inputs."""
        [example], writer = _results(node), self.writer
        writer.origin = Origin("output", "output")
        dtype = dtype or self.choices.port("outputs", example.dtype)
        operation = Operation(writer, Formats(dtype, dtype, dtype, dtype), (), example.dtype)
        try:
            tensor = operation.tensor(self.values[node], dtype)
        except CompileError as error:
            raise error_at(node, str(error), error.code) from None
        if tensor.array and (tensor.array in writer.parameters or tensor.array.values is not None):
            tensor = writer.assemble(tensor.shape, dtype, [Piece(tensor)])
        return writer.store(tensor)

    def finish(self, program: Any) -> str:
        results, updates = [], []
        placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        returned = program.graph.output_node().args[0]
        for node, spec in zip(returned, program.graph_signature.output_specs, strict=True):
            if spec.kind == OutputKind.USER_INPUT_MUTATION and _results(node)[0].ndim:
                target = self.values[placeholders[spec.target]].array
                updates.append((target, self.result(node, target.dtype)))
            elif spec.kind != OutputKind.USER_OUTPUT:
                problem = f"it changes `{spec.target}`; return the new value from `forward` instead"
                raise error_at(node, problem, "unsupported-operator")
            elif isinstance(node, Node) and _results(node):
                results.append(self.result(node))
            elif node is not None:
                raise unsupported(f"a result that is no tensor, as {node!r} is,")
        return self.writer.text(results, updates)


def translate(
    model: torch.nn.Module,
    example_inputs: Any,
    leaf_modules: tuple[type, ...],
    op_dtypes: Mapping[str, Any],
    weights_as_args: bool,
) -> Source:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a `torch.nn.Module`, not {model!r}")
    translator = _Translator(model, op_dtypes)
    examples = examples_of(example_inputs)
    nesting = tree_map(lambda each: getattr(each, "ndim", 0), examples)
    # The weights too are read in the mode for inference, which may have changed them.
    with evaluating(model):
        with with_leaves_replaced(model, examples, leaf_modules) as examples:
            program = trace(model, examples, HANDLERS)
        translator.add_placeholders(program, iter(tree_leaves(examples)))
        if weights_as_args:
            translator.make_weights_parameters()
        for node in program.graph.nodes:
            if node.op == "call_function":
                translator.add_operator(node)
        text, writer = translator.finish(program), translator.writer
    inputs, fixed, replaceable = translator.inputs, translator.fixed, len(writer.given_weights)
    return Source(text, writer.names, inputs, nesting, fixed, writer.weights, replaceable)
