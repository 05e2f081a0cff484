"""Each operator against PyTorch, alone and in small networks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from alluvion.frontend import from_pytorch
from tests.pytorch.networks import Function, assert_matches, randomised

ROWS = torch.tensor([2, 0, -1])
MASK = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [1, 1, 0, 0]]).bool()


def written_in_place(x, y):
    z = x.clone()
    z[:, 1] = y[:, 0]
    z[0, :, ::2] += 1
    z[1].mul_(y[0])
    return z.relu_()


def assigned_by_subscript(x, y):
    z = x.clone()
    z[:, y[0, 0].argmax(keepdim=True) % 3] = y[:, :1]
    z[ROWS[1:], :, ROWS[:2]] = y[0, :, 0]
    z[y > 1] = 7
    return z.index_copy(2, ROWS[:2], y[..., :2])


# Each takes two tensors of shape [2, 3, 4]. Results are grouped because tracing has a fixed cost.
FUNCTIONS = {
    "arithmetic": lambda x, y: [
        *(x + y, x - y[0], x * y[:, :1], x / y, 2 - x, 1 / x, -x, torch.add(x, y, alpha=3)),
        *(x**2, x**3, x.abs() ** 0.5, x.abs() ** y, 2**x, x.abs() ** -1.5, x % 0.7, x // 0.3),
        *(x.floor(), x.ceil(), (3 * x).round(), x.trunc(), x.sign(), x.square()),
        torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7),
    ],
    "functions": lambda x, y: [
        *(x.exp(), x.expm1(), x.abs().log(), x.abs().log1p(), x.abs().log2(), x.abs().log10()),
        *(x.abs().sqrt(), x.abs().rsqrt(), x.sin(), x.cos(), x.tan(), x.atan(), x.atan2(y)),
        *(x.tanh().asin(), x.tanh().acos(), x.sinh(), x.cosh(), x.erf()),
    ],
    "activations": lambda x, y: [
        *(x.relu(), F.relu6(9 * x), F.leaky_relu(x, 0.2), F.elu(x), F.selu(x), F.celu(x, 2)),
        *(F.gelu(x), F.gelu(x, approximate="tanh"), x.sigmoid(), F.silu(x), F.mish(x)),
        *(F.hardswish(3 * x), F.hardsigmoid(3 * x), F.softplus(x), F.glu(x), F.logsigmoid(x)),
        *(x.clamp(-0.5, 0.5), x.clamp(min=0), x.clamp(y, y + 1), F.prelu(x, y[0, :, 0])),
    ],
    "choices": lambda x, y: [
        *(x > y, x <= 0, (x > 0) & (y > 0), (x > 0) | ~(y > 0), (x > 0) != (y > 0), x == x[0]),
        *(torch.where(x > y, x, 0.5), x.masked_fill(MASK, -torch.inf), x.maximum(y), x.minimum(y)),
        *(x.log().isnan(), (x / 0).isinf(), x.logical_and(y.relu()), x.relu().logical_not()),
        *(
            x.tril(),
            x.triu(1),
            (x > 0) * y,
            x.log().relu(),
            x.log().nan_to_num(),
            (x > 0) + (y > 0),
        ),
    ],
    "dtypes": lambda x, y: [
        *((9 * x).int(), (9 * x).long() // 2, (9 * x).int() % 3, (9 * x).int() / 2, x.double() * y),
        *((9 * x).int() > 1.5, x.relu().bool(), (x > 0).sum(1), (x > 0).float().mean(), x.half()),
        *((9 * x).int() * 0.5, torch.cat([(9 * x).int(), y]), (9 * x).long().clamp(-2, 3)),
        *(torch.div((9 * x).int(), 2, rounding_mode="trunc"), (9 * x).int().clamp(-0.5, 2.5)),
    ],
    "views": lambda x, y: [
        *(x.view(6, 4), x.view(4, 6), x.view(2, 3, 2, 2), x.flatten(), x.view(3, 1, 8), x.mT),
        *(x.permute(2, 0, 1).reshape(8, 3), x[:, None], x[:1].squeeze(), x[1, -1, 2], x[..., 1::2]),
        *(x[:, -2:], x[:, :1].expand(2, 5, 4), x.repeat(2, 1, 2, 1), x.flip(0, -1), x.roll(1, 2)),
        *(*x.split([1, 3], -1), *x.chunk(2), *x.unbind(1), x.repeat_interleave(2, 1), x, y),
    ],
    "joins": lambda x, y: [
        *(torch.cat([x, y, x], -1), torch.cat([x[:, :0], y, torch.ones(2, 1, 4)], 1)),
        *(torch.stack([x, y], 1), F.pad(x, (1, 2, 0, 1)), F.pad(x, (-1, 2, 1, -1), value=3)),
        *(F.pad(x, (2, 1), "reflect"), F.pad(x, (2, 1), "replicate"), F.pad(x, (1, 1), "circular")),
        *(written_in_place(x, y), torch.zeros_like(x), x.new_ones(3) + torch.arange(3)),
    ],
    "subscripts": lambda x, y: [
        *(x[:, ROWS], x[ROWS[1:], :, ROWS[:2]], x[:, ROWS, ROWS], x.index_select(2, ROWS[:2])),
        *(x.gather(2, y.argmax(2, keepdim=True)), x[:, y.argmin(1) - 3]),
        *(F.interpolate(x[None], scale_factor=2), F.interpolate(x[None], (5, 7), mode="bilinear")),
        assigned_by_subscript(x, y),
        F.pixel_shuffle(x.view(1, 4, 3, 2), 2),
    ],
    "reductions": lambda x, y: [
        *(x.sum(), x.sum((0, 2)), x.sum(-1, keepdim=True), x.mean(), x.mean(1), x[:1].mean(0)),
        *(x.amax(1), x.amin((0, 1)), x.max(), *x.max(1), x.min(2).indices, x.argmax(), x.argmin(0)),
        *(
            x.var(1),
            x.var(correction=0),
            x.std(2),
            *torch.var_mean(x, 0),
            (x > 1).any(1),
            (x > -1).all(),
            x.logsumexp(1),
        ),
        *(x.softmax(-1), x.softmax(0), x.log_softmax(1), F.normalize(x), F.rms_norm(x, [4])),
    ],
    "running sums": lambda x, y: [x.cumsum(1), (x > 0).cumsum(-1), x[:1].cumsum(0)],
    "diagonals and windows": lambda x, y: [
        *(x.diagonal(), x.diagonal(1, 1, 2), x.diagonal(-1, -1, 0), x.unfold(-1, 2, 1)),
        *(x.unfold(1, 2, 2), F.unfold(x[None], 2)),
    ],
    "lone numbers": lambda x, y: [
        *((one := x[0, 0, 0]).softmax(0), one.log_softmax(0), one.argmax(), *one.max(0), one.sum()),
        *(one.flip(0), one.cumsum(0), one.repeat(3), one.index_select(0, ROWS[1:2]), y * one),
    ],
    "empty parts": lambda x, y: [
        *(torch.cat(x.split([0, 2])), x.split([0, 2])[0].sum(), F.pad(x, (-4, 2), value=1)),
        x[..., :0] @ y[0, :0],
    ],
    "bits": lambda x, y: [(n := (99 * x).int()) & 5, n | 2, n ^ y.int(), ~n, n << 3, n >> 2],
    "products": lambda x, y: [
        *(x @ y.mT, x @ y[0].T, x[0] @ y[0, 0], x[0, 0] @ y.mT, x[0, 0] @ y[0, 0], x.bmm(y.mT)),
        *(torch.einsum("bij,bkj->ik", x, y), F.linear(x, y[0], y[1, :, 0]), x @ MASK.float().T),
        torch.addmm(x[0, 0, :3], x[0], y[0].T, beta=2, alpha=0.5),
        torch.addmm(x[0, 0, :3], x[0], y[0].T),
        torch.baddbmm(x[..., :3], x, y.mT),
    ],
    "attention": lambda x, y: [
        F.scaled_dot_product_attention(x, y, y),
        F.scaled_dot_product_attention(x, y[:, :2], y[:, :2], is_causal=True, scale=0.3),
        F.scaled_dot_product_attention(x, y, y, MASK[:, :3]),
        F.scaled_dot_product_attention(x, y, y, x[0, :, :3]),
        F.scaled_dot_product_attention(torch.cat([x, -x])[None], y[None], y[None], enable_gqa=True),
    ],
}

# Each takes a tensor of shape [2, 4, 9, 8].
MODULES = {
    "convolutions": [
        nn.Conv2d(4, 6, 3),
        nn.Conv2d(4, 40, 3, stride=2, padding=1, bias=False),
        nn.Conv2d(4, 6, (3, 2), stride=(1, 2), padding=(2, 0), dilation=(2, 1), groups=2),
        nn.Conv2d(4, 4, 3, padding="same", groups=4, padding_mode="reflect"),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, stride=3)),
        nn.Conv3d(2, 3, 2),
        nn.ConvTranspose2d(4, 3, 2, stride=2),
        nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 2), output_padding=1, groups=2, dilation=2),
    ],
    "pools": [
        nn.MaxPool2d(2),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.MaxPool2d((2, 3), 1, dilation=2),
        nn.AvgPool2d(2),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AvgPool2d(2, divisor_override=3),
        nn.AdaptiveAvgPool2d(1),
        nn.Sequential(Function(lambda x: x.permute(0, 3, 1, 2)), nn.AdaptiveAvgPool2d(1)),
        nn.AdaptiveAvgPool2d((3, 2)),
        nn.AdaptiveAvgPool2d((4, 11)),
        nn.AdaptiveMaxPool2d((3, 4)),
        nn.MaxPool3d(2),
        nn.AvgPool3d(2),
        nn.Sequential(nn.Flatten(2), nn.MaxPool1d(3), nn.AvgPool1d(2)),
    ],
    "normalisations": [
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, affine=False),
        nn.Sequential(nn.Flatten(), nn.BatchNorm1d(288)),
        nn.LayerNorm(8),
        nn.LayerNorm([9, 8], elementwise_affine=False),
        nn.LayerNorm(8, bias=False),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4, affine=True),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.RMSNorm(8),
        nn.Dropout(),
    ],
}


class SideBySide(nn.ModuleList):
    def forward(self, x):
        return [module(x) for module in self]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    inputs = list(torch.randn(2, 2, 3, 4, generator=torch.manual_seed(0)))
    assert_matches(Function(FUNCTIONS[name]), inputs)


@pytest.mark.parametrize("weights_as_args", [False, True])
@pytest.mark.parametrize("name", MODULES)
def test_modules(name, weights_as_args):
    model = randomised(SideBySide(MODULES[name]))
    assert_matches(model, [torch.randn(2, 4, 9, 8)], weights_as_args=weights_as_args)


def test_random_chains_of_views():
    random = np.random.default_rng(0)

    def chain(x):
        for _ in range(6):
            sizes = np.ones(random.integers(1, 5), int)
            for prime in (2, 2, 2, 3, 3):
                sizes[random.integers(len(sizes))] *= prime
            x = x.reshape(sizes.tolist()).permute(random.permutation(len(sizes)).tolist())
            x = x.flip(int(random.integers(len(sizes)))) + int(random.integers(2))
        return x

    def chains(x):
        nonlocal random
        random = np.random.default_rng(0)
        return [chain(x) for _ in range(10)]

    assert_matches(Function(chains), [torch.arange(72.0)])


def test_a_long_chain_of_elementwise_operators():
    def chain(x):
        for _ in range(400):
            x = (x + 1).flip(0)
        return x

    assert from_pytorch(Function(chain), [torch.zeros(2)])([0, 1]).tolist() == [400, 401]
