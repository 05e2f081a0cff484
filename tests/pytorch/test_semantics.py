"""Corners of PyTorch's behaviour that random arguments to one operator seldom reach."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_equal
from torch import nn, tensor

from alluvion.frontend import from_pytorch
from alluvion.ir.types import Fixed
from tests.pytorch.networks import Function, assert_matches, randomised


def assert_same_bits(function, *inputs):
    results = from_pytorch(Function(function), inputs)(*inputs)
    for number, (ours, theirs) in enumerate(zip(results, function(*inputs), strict=True)):
        ours, theirs = np.asarray(ours).astype(float), theirs.double().numpy()
        assert_equal(ours, theirs, err_msg=f"result {number}")
        assert_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]), f"result {number}")


def test_comparisons_promote_every_pair_of_dtypes():
    numbers = tensor([0.1, 0.3, -1, 255, 300, 2049, 2**24 + 1], dtype=torch.float64)
    dtypes = [torch.float64, torch.float32, torch.float16, torch.int64, torch.int8, torch.uint8]
    columns = [
        numbers.to(each) if each.is_floating_point else numbers.long().to(each) for each in dtypes
    ]

    def function(*inputs):
        # Each column comes as an input, as a constant, and as an input with no dimensions.
        others = [*inputs, *columns, inputs[0][0], inputs[3][4], -1, 0.1, 2049]
        return [x >= other for x in inputs for other in others]

    assert_same_bits(function, *columns)


def test_conversions_out_of_range():
    x = tensor([-1e30, -1000, -129, -1.5, 0.3, 256, 300.7, 465, 7e4, math.inf, math.nan])
    targets = [torch.uint8, torch.int8, torch.int16, torch.float8_e4m3fn, torch.float8_e5m2]
    assert_same_bits(lambda x: [x.to(dtype) for dtype in targets], x)


def test_zeros_keep_their_signs():
    zeros, x = tensor([0.0, -0.0]), tensor([-0.0, 0.0])
    assert_same_bits(
        lambda x: [x**-0.5, x**0.5, x * zeros, F.pad(x, (1, 1), value=-0.0), x.fmod(2)], x
    )


def test_integers_wrap_and_take_negative_powers():
    def function(byte, n):
        return [byte & ~1, byte + -1, byte.add(byte, alpha=-1), byte == -1, 2**n, n**n, n**41]

    assert_same_bits(function, tensor([0, 3, 255], dtype=torch.uint8), torch.arange(-3, 4))


def test_small_rules():
    def function(x, byte):
        quantised = torch.fake_quantize_per_tensor_affine(x, 0.5, 3, 0, 7)
        return [quantised, x.any(()), x.all(()), byte.any(1), byte.all(1)]

    assert_same_bits(function, tensor([math.nan, 0, 9]), tensor([[5], [0]], dtype=torch.uint8))


def test_dropout_does_nothing_to_a_constant_either():
    x = torch.zeros(64)
    assert (
        from_pytorch(Function(lambda x: x + F.dropout(torch.ones(64))), [x])(x).tolist() == [1] * 64
    )


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_assignment_through_a_mask_that_is_an_input(dtype):
    def function(x, mask):
        rows, columns, added = x.clone(), x.clone(), x.clone()
        rows[mask] = x[0]
        columns[:, mask] = 1 if dtype == torch.bool else x[:, :1]
        return rows, columns, added.index_put([mask], x[1], accumulate=True)

    assert_matches(Function(function), [torch.randn(4, 4), tensor([0, 0, 1, 1], dtype=dtype)])


def test_constant_masks_pick_a_known_number_of_elements():
    class Picker(nn.Module):
        def __init__(self):
            super().__init__()
            self.mask, self.layer = nn.Buffer(tensor([True, False, True, True])), nn.Linear(3, 2)

        def forward(self, x):
            picked, changed = x[:, self.mask], x.clone()
            changed[self.mask] = x[:3]
            changed[:, ~self.mask] += 1
            pairs = x[self.mask, self.mask], x[[True, False, True, True], tensor([0, 2, 1])]
            lower = x[torch.ones(4, 4).tril().bool()]
            return [
                *(self.layer(picked), picked.softmax(1), picked.mean(), picked.T.reshape(2, -1)),
                *(
                    torch.cat([lower, x[0]]),
                    *picked.chunk(len(pairs[0]), 1),
                    *pairs,
                    *lower.max(0),
                    changed,
                ),
                *(x[self.mask & False].sum(), picked[:, 1:] + torch.zeros_like(picked)[:, :1]),
            ]

    assert_matches(randomised(Picker()), [torch.randn(4, 4)])


def test_attention_applies_both_masks():
    def function(x, mask):
        masks = [mask, mask.float(), tensor([[False, True, True, True]] * 4)]
        return [F.scaled_dot_product_attention(x, x, x, each, is_causal=True) for each in masks]

    assert_matches(Function(function), [torch.randn(1, 2, 4, 8), torch.rand(4, 4) < 0.7])


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("mask_check", [True, False])
def test_an_encoder_treats_padding_as_it_does_at_inference(mask_check):
    class Encoder(nn.TransformerEncoder):
        def forward(self, x, padded):
            return super().forward(x, src_key_padding_mask=padded)

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = (
        randomised(Encoder(layer, 1, nn.LayerNorm(8), True, mask_check)),
        torch.randn(2, 3, 8),
    )
    at_the_ends, within = (tensor([[0, 1, 1], row]).bool() for row in ([0, 0, 1], [0, 1, 0]))
    network = assert_matches(model, [x, at_the_ends])
    with torch.no_grad():
        assert_allclose(network(x, within), model(x, within), atol=2e-5)


def test_a_transformer_takes_masks_with_no_hint():
    class Masked(nn.Transformer):
        def forward(self, x, mask):
            return super().forward(x, x, mask, self.generate_square_subsequent_mask(3))

    model = randomised(Masked(8, 2, 1, 1, 16, batch_first=True))
    assert_matches(model, [torch.randn(2, 3, 8), tensor([[0, 1, 0], [0, 0, 1], [1, 0, 0]]).bool()])


def test_layers_on_an_image_with_its_channels_last():
    stages = nn.Conv2d(3, 4, 3), nn.RReLU(), nn.GroupNorm(2, 4), nn.Upsample(7, mode="bilinear")
    model = randomised(nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    assert_matches(model, [torch.randn(2, 6, 6, 3).permute(0, 3, 1, 2)])


def test_resizing_by_a_scale_that_nearly_keeps_or_doubles_the_size():
    def function(x):
        forms = [(x[0], "linear"), (x, "nearest"), (x, "bicubic"), (x[None], "trilinear")]
        return [F.interpolate(y, None, scale, mode) for y, mode in forms for scale in (1.1, 2.1)]

    assert_matches(Function(function), [torch.randn(1, 2, 7, 5)])


def test_long_sums_are_as_accurate_as_pytorchs():
    def function(x):
        statistics = x.sum(), x.mean(), (x * ramp).var(), (x * ramp).std(), x.norm(), x.norm(1)
        norms = F.instance_norm(x), F.group_norm(x, 1), F.layer_norm(x, x.shape)
        norms += F.batch_norm(x, None, None, training=True), F.rms_norm(x, x.shape)
        pools = F.avg_pool2d(x, 500), F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (1, 3))
        row = (x * ramp).flatten()
        losses = F.mse_loss(x, x * 0), F.cross_entropy(row, torch.tensor(0))
        shares = row.softmax(0) * len(row), row.log_softmax(0)
        return *statistics, *norms, *pools, *losses, *shares, x.flatten().cumsum(0)

    # One running sum of these is off by more than 1 in 1,000.
    x, ramp = torch.full((1, 1, 500, 500), 0.7), torch.arange(500) % 2
    results = from_pytorch(Function(function), [x])(x)
    for number, (ours, exact) in enumerate(zip(results, function(x.double()), strict=True)):
        assert_allclose(
            ours, exact, 2e-6, 1e-4 * (exact.abs().max() < 1e-6).item(), err_msg=str(number)
        )


def test_one_hot_refuses_a_class_out_of_range():
    network = assert_matches(Function(lambda x: F.one_hot(x, 3)), [tensor([2, 0])])
    for classes in ([3, 0], [0, -1]):
        with pytest.raises(IndexError):
            network(classes)


@pytest.mark.parametrize("target", ["llvm", "verilog"])
def test_searching_and_resizing_in_fixed_point(target):
    def function(x):
        return [
            *(
                *x.topk(2),
                *F.max_pool2d(x, 2, return_indices=True),
                x.fmod(0.75),
                x.var(3, correction=0.5),
            ),
            F.interpolate(x, (3, 5), mode="bicubic"),
        ]

    x = (torch.randperm(16, generator=torch.manual_seed(0)).view(1, 1, 4, 4) - 8) / 4
    network = from_pytorch(
        Function(function), [x], target=target, op_dtypes={"default": Fixed(16, 8)}
    )
    for ours, theirs in zip(network(x), function(x), strict=True):
        assert_allclose(ours, theirs, atol=2**-7)
