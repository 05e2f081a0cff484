"""Products, convolutions, normalisations and attention."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from alluvion.frontend.operators.conversions import promoted
from alluvion.frontend.operators.operation import Constant, Operation, Value
from alluvion.frontend.operators.reductions import reduced
from alluvion.frontend.operators.shapes import flip, reshaped, vector
from alluvion.frontend.operators.table import aten, handles, unsupported
from alluvion.frontend.source import Piece
from alluvion.frontend.tensors import Tensor
from alluvion.ir.types import Bool

Sizes = Sequence[int]


def _factor(operation: Operation, value: Value) -> Tensor:
    is_weight = isinstance(value, Constant) or value.array in operation.writer.given_weights
    return operation.tensor(
        value, operation.formats.weight if is_weight else operation.formats.input
    )


def _outputs_last(operation: Operation, weight: Value) -> tuple[Tensor, str]:
    """A layer's weights, and the expression that puts them back in PyTorch's order.

    Neighbouring outputs share vector lanes, so weights that are known are stored that way round.
    """
    if isinstance(weight, Tensor):
        return operation.tensor(weight, operation.formats.weight), "{1}"
    rank = len(weight.shape)
    back = (rank - 1, *range(rank - 1))
    stored = _factor(operation, weight.permute([*range(1, rank), 0]))
    return stored, "{1}.T" if rank == 2 else f"allo.transpose({{1}}, {back})"


def _weighted(
    operation: Operation, function: str, x: Value, weight: Value, bias: Value | None, options: str
) -> Tensor:
    stored, expression = _outputs_last(operation, weight)
    operands = [operation.tensor(x, operation.formats.input), stored]
    if bias is not None:
        operands.append(operation.tensor(bias, operation.formats.working))
        options = ", bias={2}" + options
    formula = f"allo.{function}({{0}}, {expression}{options}{operation.accumulating})"
    return operation.call(formula, *operands)


@handles(aten.linear.default)
def linear(operation: Operation, x: Value, weight: Value, bias: Value | None) -> Tensor:
    if len(weight.shape) == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return _weighted(operation, "linear", x, weight, bias, "")
    columns = weight.permute(range(len(weight.shape))[::-1])
    if bias is None:
        return matmul(operation, x, columns)
    return affine(operation, bias, x, columns, 1, 1)


@handles(aten.matmul.default)
def matmul(operation: Operation, x: Value, other: Value) -> Tensor:
    formula = f"allo.matmul({{0}}, {{1}}{operation.accumulating})"
    return operation.call(formula, _factor(operation, x), _factor(operation, other))


@handles(aten.mm.default, aten.bmm.default)
def matrix_product(operation: Operation, x: Value, mat2: Value) -> Tensor:
    return matmul(operation, x, mat2)


@handles(aten.addmm.default)
def affine(
    operation: Operation, x: Value, mat1: Value, mat2: Value, beta: float, alpha: float
) -> Tensor:
    """`x` is the bias."""
    if beta == alpha == 1 and len(mat2.shape) == 2 and x.shape == mat2.shape[1:]:
        formula = f"allo.linear({{0}}, {{1}}.T, bias={{2}}{operation.accumulating})"
        factors = _factor(operation, mat1), _factor(operation, mat2)
        return operation.call(formula, *factors, operation.tensor(x, operation.formats.working))
    if not operation.dtype.is_floating_point:
        beta, alpha = promoted(operation, beta), promoted(operation, alpha)
    product = matmul(operation.step(operation.formats.working, operation.shape), mat1, mat2)
    if beta == 0:
        return operation.each("{0} * {1}", product, alpha)
    return operation.each("{0} * {1} + {2} * {3}", product, alpha, x, beta)


@handles(aten.addmv.default)
def affine_vector(
    operation: Operation, x: Value, mat: Value, vec: Value, beta: float, alpha: float
) -> Tensor:
    return affine(operation, x, mat, vec, beta, alpha)


@handles(aten.convolution.default, ignores="output_padding")
def convolution(
    operation: Operation,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    groups: int,
) -> Tensor:
    axes = len(weight.shape) - 2
    if transposed:
        x = _spread_out(operation, x, weight.shape[2:], stride, padding, dilation)
        weight, stride, padding = _reversed_filter(operation, weight, groups), [1], [0]
    chosen = {"stride": (stride, 1), "padding": (padding, 0), "dilation": (dilation, 1)}
    options = "".join(
        f", {name}={each[0] if len(set(each)) == 1 else list(each)}"
        for name, (each, default) in chosen.items()
        if set(each) != {default}
    )
    options += f", groups={groups}" * (groups > 1)
    return _weighted(operation, f"conv{axes}d", x, weight, bias, options)


def _spread_out(operation: Operation, x: Value, window: Sequence[int], *settings: Any) -> Tensor:
    """The input of a transposed convolution, with the zeros that make it an ordinary one."""
    stride, padding, dilation = (np.broadcast_to(each, len(window)) for each in settings)
    x, reach = operation.tensor(x, operation.formats.input), (np.array(window) - 1) * dilation
    sizes = (reach + 2 * padding + operation.shape[2:]).tolist()
    starts, steps = [0, 0, *reach.tolist()], [1, 1, *stride.tolist()]
    piece = Piece(x, lambda _, at: [a + b * i for a, b, i in zip(starts, steps, at, strict=True)])
    whole = operation.writer.assemble((*x.shape[:2], *sizes), x.dtype, [piece])
    for axis, (size, margin) in enumerate(zip(sizes, padding.tolist(), strict=True), 2):
        whole = whole.slice(axis, range(margin, size - margin))
    return whole


def _reversed_filter(operation: Operation, weight: Value, groups: int) -> Value:
    inputs, outputs, *window = weight.shape
    apart = (groups, inputs // groups, outputs, *window)
    joined, axes = (groups * outputs, inputs // groups, *window), range(3, len(apart))
    if isinstance(weight, Constant):
        return weight.changed(
            weight.values.reshape(apart).transpose(1, 2).flip(*axes).reshape(joined)
        )
    swapped = reshaped(operation, weight, apart).permute([0, 2, 1, *axes])
    return reshaped(operation, flip(operation, swapped, axes), joined)


@handles(aten._native_batch_norm_legit_no_training.default, ignores="momentum")
def batch_norm(
    operation: Operation,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value,
    running_var: Value,
    eps: float,
) -> list[Tensor]:
    mean, variance = running_mean, running_var
    given: list[Any] = [
        1.0 if weight is None else weight,
        0.0 if bias is None else bias,
        mean,
        variance,
    ]
    scale: Value
    shift: Value
    if any(isinstance(each, Tensor) for each in given):
        wide = operation.step(operation.wide, ())
        wide.formats = wide.formats._replace(accumulator=wide.formats.output)
        scale = wide.each("{0} / math.sqrt({1} + {2})", given[0], variance, eps)
        scale = operation.writer.store(scale).whole()
        shift = wide.each("{0} - {1} * {2}", given[1], mean, scale)
    else:
        gain, offset, centre, spread = (
            each.values.double() if isinstance(each, Constant) else each for each in given
        )
        factor, label = gain / torch.sqrt(spread + eps), operation.writer.origin.label
        scale = Constant(factor, f"{label}.scale", learned=True)
        shift = Constant(offset - centre * factor, f"{label}.shift", learned=True)
    return [_scaled(operation, x, scale, shift)]


@handles(aten.layer_norm.default, ignores="cudnn_enable")
def layer_norm(
    operation: Operation,
    x: Value,
    normalized_shape: Sizes,
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> Tensor:
    # The scale's shape also says which axes are normalised.
    scale = operation.working(1 if weight is None else weight).expand(normalized_shape)
    operands = [operation.working(x), scale, *([] if bias is None else [operation.working(bias)])]
    shift = "None" if bias is None else "{2}"
    return operation.call(f"allo.layernorm({{0}}, {{1}}, {shift}, {eps!r})", *operands)


def _standardised(operation: Operation, x: Value, runs: int, eps: float) -> Tensor:
    """Gives each of so many equal runs of elements a mean of 0 and a variance of 1."""
    rows = reshaped(operation, operation.working(x), (runs, math.prod(x.shape) // runs))
    formula = f"allo.layernorm({{0}}, eps={eps!r})"
    standard = operation.writer.call(formula, [rows], rows.shape, operation.formats.working)
    return reshaped(operation, standard, x.shape)


def _scaled(operation: Operation, x: Value, weight: Value | None, bias: Value | None) -> Tensor:
    """By one number for each channel, and then shifted by another."""

    def per_channel(value: Value) -> Tensor:
        tensor = operation.working(value)
        return reshaped(operation, tensor, tensor.shape + (1,) * (len(x.shape) - 2))

    scale, shift = (none if v is None else per_channel(v) for v, none in [(weight, 1), (bias, 0)])
    return operation.each("{0} * {1} + {2}", x, scale, shift)


@handles(aten.native_group_norm.default, ignores="N C HxW")
def group_norm(
    operation: Operation, x: Value, weight: Value | None, bias: Value | None, group: int, eps: float
) -> list[Tensor]:
    return [_scaled(operation, _standardised(operation, x, x.shape[0] * group, eps), weight, bias)]


@handles(aten._native_batch_norm_legit.no_stats, ignores="momentum")
def norm_by_statistics(
    operation: Operation,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    eps: float,
) -> list[Tensor]:
    """Instance normalisation, and batch normalisation that keeps no running statistics."""
    if not training:
        raise unsupported("`training=False` with no running statistics")
    swap = [1, 0, *range(2, len(x.shape))]
    standard = _standardised(operation, x.permute(swap), x.shape[1], eps).permute(swap)
    return [_scaled(operation, standard, weight, bias)]


@handles(aten._softmax.default, ignores="half_to_float")
def softmax(operation: Operation, x: Tensor, dim: int) -> Tensor:
    x, formula = operation.working(vector(operation, x)), f"allo.softmax({{0}}, axis={dim})"
    shares = operation.writer.call(formula, [x], x.shape, operation.formats.output)
    return reshaped(operation, shares, operation.shape)


@handles(aten._log_softmax.default, ignores="half_to_float")
def log_softmax(operation: Operation, x: Tensor, dim: int) -> Tensor:
    wide = operation.wide
    x = operation.writer.store(x.to(wide)).whole()
    peak = reduced(operation, "max", x, dim, wide)
    powers = operation.each_as_given("math.exp({0} - {1})", x, peak, dtype=wide)
    sums = reduced(operation, "sum", powers, dim, wide)
    logarithm = operation.each_as_given("math.log({0})", sums, dtype=wide)
    return operation.each_as_given("{0} - {1} - {2}", x, peak, logarithm)


@handles(aten.scaled_dot_product_attention.default)
def attention(
    operation: Operation,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    """Scores are scaled and masked in the format that softmax computes in, which has infinity.

    `dropout_p` is refused: PyTorch applies it at inference too.
    """
    query, key, value = (_factor(operation, each) for each in (query, key, value))
    if enable_gqa:
        key, value = (_repeated_heads(operation, each, query.shape[-3]) for each in (key, value))
    wide = operation.wide
    stack = np.broadcast_shapes(query.shape[:-2], key.shape[:-2])
    shape = (*stack, query.shape[-2], key.shape[-2])
    rank = len(key.shape)
    turned = key.permute([*range(rank - 2), rank - 1, rank - 2])
    products = matmul(operation.step(wide, shape), query, turned)
    factor = operation.tensor(query.shape[-1] ** -0.5 if scale is None else scale, wide)
    scores = operation.each_as_given("{0} * {1}", products, factor, dtype=wide)
    blocked = operation.tensor(-math.inf, wide)
    may_block_a_row = attn_mask is not None
    if isinstance(attn_mask, Constant):
        is_boolean = attn_mask.values.dtype == torch.bool
        is_open = attn_mask.values if is_boolean else attn_mask.values.double() > -1e30
        may_block_a_row = is_causal or not is_open.any(-1).all()
        attn_mask = operation.tensor(attn_mask, Bool() if is_boolean else wide)
    masks = [] if attn_mask is None else [attn_mask]
    if is_causal:
        masks.append(Tensor(shape, Bool(), lambda layer, at: f"{at[-1]} <= {at[-2]}"))
    for mask in masks:
        if isinstance(mask.dtype, Bool):
            formula = "allo.where({0}, {1}, {2})"
            scores = operation.each_as_given(formula, mask, scores, blocked, dtype=wide)
        else:
            scores = operation.each_as_given("{0} + {1}", scores, mask.to(wide), dtype=wide)
    shares = operation.writer.call("allo.softmax({0})", [scores], scores.shape, wide)
    if may_block_a_row:
        # PyTorch gives zeros for a row in which everything is masked.
        peak = reduced(operation, "max", scores, -1, wide)
        shares = operation.each_as_given(
            "0 if {0} == {1} else {2}", peak, blocked, shares, dtype=wide
        )
    return matmul(operation, shares, value)


def _repeated_heads(operation: Operation, x: Tensor, heads: int) -> Tensor:
    *stack, own, length, depth = x.shape
    apart = reshaped(operation, x, (*stack, own, 1, length, depth))
    copies = operation.broadcast(apart, (*stack, own, heads // own, length, depth))
    return reshaped(operation, copies, (*stack, heads, length, depth))
