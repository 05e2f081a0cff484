"""`op_dtypes`, against the same arithmetic written out in NumPy."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_equal
from torch import nn

from alluvion import CompileError
from alluvion.frontend import from_pytorch
from alluvion.ir.types import (
    BFloat,
    Fixed,
    bfloat16,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int32,
)
from examples.quantised_network import FORMATS, Activation, Weight, strokes, trained
from tests.pytorch.networks import Function, randomised


def linear(x, layer, operand, weight, output, accumulator):
    """ml_dtypes rounds each operation."""
    x, matrix = x.astype(operand.dtype), layer.weight.detach().numpy().astype(weight.dtype)
    total = np.zeros((len(x), len(matrix)), accumulator.dtype)
    for column, row in zip(x.T.astype(total.dtype), matrix.T.astype(total.dtype), strict=True):
        total += column[:, None] * row
    return (total + layer.bias.detach().numpy().astype(total.dtype)).astype(output.dtype)


E4, E5, B = float8_e4m3fn, float8_e5m2, bfloat16


@pytest.mark.parametrize(
    "op_dtypes, first, second",
    [
        ({"default": E4}, [E4] * 4, [E4] * 4),
        ({"default": "bfloat16", "accumulators": float32}, [B, B, B, float32], [B, B, B, float32]),
        ({"weights": E5}, *[[float32, E5, float32, float32]] * 2),
        ({"default": B, "linear_input": E5, "linear_weight": E4}, *[[E5, E4, B, B]] * 2),
        ({"default": B, "0": [E4, E5, B, float32], "2": E4}, [E4, E5, B, float32], [E4] * 4),
    ],
)
@pytest.mark.parametrize("weights_as_args", [False, True])
def test_floats_round_each_operation(op_dtypes, first, second, weights_as_args):
    model = randomised(nn.Sequential(nn.Linear(30, 40), nn.ReLU(), nn.Linear(40, 5)))
    x = torch.randn(3, 30).bfloat16().float()
    hidden = np.maximum(linear(x.numpy(), model[0], *first), 0)
    network = from_pytorch(model, [x], op_dtypes=op_dtypes, weights_as_args=weights_as_args)
    assert_equal(network(x).astype(float), linear(hidden, model[2], *second).astype(float))


@pytest.fixture(scope="module")
def quantised():
    """The example's design, some pictures, and their scores from PyTorch's exact float64."""
    model, (pictures, labels) = trained(), strokes(200)
    schedule = from_pytorch(model, [pictures[:1]], target="mlir", op_dtypes=FORMATS)

    def snap(tensor, dtype):
        steps = (tensor.detach().double() / dtype.eps).round()
        return steps.clamp(-128, 127) * dtype.eps

    x = snap(pictures, Activation)
    for layer in model.double():
        for name, tensor in layer.named_parameters():
            tensor.data = snap(tensor, Weight if name == "weight" else Activation)
        x = snap(layer(x), Activation)
    assert (x.argmax(1) == labels).float().mean() > 0.95
    return schedule, pictures, x.numpy()


@pytest.mark.parametrize("target", ["llvm", "interpreter", "vhls", "verilog"])
def test_the_quantised_example_has_exactly_the_bits_of_pytorch(quantised, target):
    schedule, pictures, expected = quantised
    network = schedule.build(target=target, mode="csim")
    assert_equal(np.concatenate([network(each[None]) for each in pictures[:20]]), expected[:20])
    assert "f32" not in str(schedule.module) and "f64" not in str(schedule.module)


def test_systemverilog_takes_large_weights_as_data():
    model = randomised(nn.Sequential(nn.Linear(40, 32), nn.ReLU(), nn.Linear(32, 3)))
    x = torch.randn(1, 40)
    op_dtypes = {"default": E4, "accumulators": B}
    hardware = from_pytorch(model, [x], target="verilog", op_dtypes=op_dtypes, stallable=True)
    hidden = np.maximum(linear(x.numpy(), model[0], E4, E4, E4, B), 0)
    assert_equal(hardware(x).astype(float), linear(hidden, model[2], E4, E4, E4, B).astype(float))
    hardware.weights["layer_0_weight"] = np.zeros((40, 32))
    hardware.stalls = 0.25
    hidden = np.maximum(linear(0 * x.numpy(), model[0], E4, E4, E4, B), 0)
    assert_equal(hardware(x).astype(float), linear(hidden, model[2], E4, E4, E4, B).astype(float))
    assert hardware.kernel.stalls == 0.25


def test_integers_are_exact():
    layer, x = nn.Linear(50, 3), torch.randint(-128, 128, (2, 50)).float()
    for tensor in layer.parameters():
        tensor.data = torch.randint(-128, 128, tensor.shape).float()
    op_dtypes = {"inputs": int8, "linear": [int8, int8, int32], "outputs": int32}
    result = from_pytorch(layer, [x], op_dtypes=op_dtypes)(x)
    assert result.dtype == np.int32 and result.tolist() == layer(x).tolist()


def test_a_fixed_point_mean_is_rounded_once():
    T = Fixed(8, 4, rounding="nearest_even")
    x = torch.randint(-128, 128, (40, 7, 7), generator=torch.manual_seed(0)).double() / 16
    model = Function(lambda x: [x.mean((1, 2)), F.avg_pool2d(x, 3, 2, 1), x.mean(0)])
    results = from_pytorch(model, [x], op_dtypes={"default": T})(x)
    assert_equal(results, [T.round(each.numpy()) for each in model(x)])


def test_fixed_point_quotients_and_comparisons_are_those_of_exact_numbers():
    T = Fixed(8, 4, rounding="nearest_even", overflow="saturate")
    x = torch.arange(-128, 128).double() / 16
    y, whole = x[x != 0, None], torch.arange(1, 9)
    model = Function(lambda x, y, n: [x / y, 1 / y, n / n[:, None], x / n[:, None], x < 100])
    results = from_pytorch(model, [x, y, whole], op_dtypes={"default": T})(x, y, whole)
    assert_equal(results, [T.round(each.double().numpy()) for each in model(x, y, whole)])


def test_a_mean_of_more_elements_than_the_format_can_count():
    x = torch.zeros(1000)
    x[0] = 250
    assert from_pytorch(Function(torch.mean), [x], op_dtypes={"default": E4})(x) == 0.25


@pytest.mark.parametrize(
    "dtype, tolerance",
    [(float64, 1e-5), (float16, 0.02), (BFloat(6, 12), 0.005), (Fixed(24, 16), 0.002), (E4, 1)],
)
def test_a_transformer_block_and_a_cnn_in_any_format(dtype, tolerance):
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.block = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
            stages = nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.Hardswish(), nn.AvgPool1d(2)
            self.cnn = nn.Sequential(*stages, nn.Sigmoid(), nn.LogSoftmax(1))

        def forward(self, x):
            mask = nn.Transformer.generate_square_subsequent_mask(4)
            return self.cnn(self.block(x, mask, is_causal=True))

    model, x = randomised(Both()), torch.randn(1, 4, 8)
    result = from_pytorch(model, [x], op_dtypes={"default": dtype})(x)
    assert result.dtype == dtype.dtype
    assert_allclose(result.astype(float), model(x).detach(), atol=tolerance, equal_nan=False)


def test_a_model_keeps_its_own_dtype():
    model, x = randomised(nn.Linear(4000, 3)).bfloat16(), torch.randn(2, 4000).bfloat16()
    result = from_pytorch(model, [x])(x)
    assert result.dtype == bfloat16.dtype
    assert_allclose(result.astype(float), model(x).detach().float(), rtol=0.01)
    doubled = 2 * x
    from_pytorch(Function(lambda x: x.mul_(2)), [x])(x)
    assert torch.equal(x, doubled)


@pytest.mark.parametrize("dtype", [Fixed(8, 6), E4, float16, int8])
def test_a_weight_that_does_not_fit_is_named(dtype):
    model = nn.Sequential(nn.Linear(2, 2))
    model[0].weight.data[1, 0] = 1e5
    with pytest.raises(CompileError, match="`0.weight` has the value 100000, which") as caught:
        from_pytorch(model, [torch.ones(2)], op_dtypes={"weights": dtype})
    assert caught.value.code == "out-of-range"


def test_a_mask_may_overflow_or_saturate_but_not_wrap():
    model, x = Function(lambda x: (x + torch.tensor([0, -1e10])).softmax(0)), torch.ones(2)
    for dtype in (float16, Fixed(16, 8, overflow="saturate")):
        assert from_pytorch(model, [x], op_dtypes={"default": dtype})(x).tolist() == [1, 0]
    for dtype in (E4, Fixed(16, 8)):
        with pytest.raises(CompileError, match="the constant -1e\\+10, which .* cannot hold"):
            from_pytorch(model, [x], op_dtypes={"default": dtype})


@pytest.mark.parametrize(
    "op_dtypes, message",
    [
        ({"liner": B}, "did you mean 'linear'"),
        ({"default": "float7"}, "needs a number type"),
        ({"default": np.float32}, "needs a number type"),
        ({"default": [B, B, B]}, "must be one type"),
        ({"linear": [B, B]}, "must be one type"),
    ],
)
def test_bad_choices(op_dtypes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        from_pytorch(nn.Linear(2, 2), [torch.ones(2)], op_dtypes=op_dtypes)
