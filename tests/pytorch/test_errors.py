"""What cannot be imported is named, with its place in the model."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from alluvion import CompileError
from alluvion.frontend import from_pytorch
from tests.pytorch.networks import Function

X = torch.ones(2, 4, 4)


class Sorter(nn.Module):
    def forward(self, x):
        return torch.sort(x).values


def test_an_unsupported_operator_has_its_name_submodule_and_line():
    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Tanh(), Sorter()))
    with pytest.raises(CompileError) as caught:
        from_pytorch(model, [X])
    error, line = caught.value, Sorter.forward.__code__.co_firstlineno + 1
    assert str(error).splitlines() == [
        "`sort` (aten.sort.default) in `1.1` (Sorter): this operator is not supported",
        f" --> {__file__}:{line}",
        "  | return torch.sort(x).values",
    ]
    assert (error.code, error.path, error.line) == ("unsupported-operator", __file__, line)


def test_an_unsupported_operator_on_constants_is_computed_on_import():
    order = torch.tensor([3.0, 1, 2, 0])
    assert from_pytorch(Function(lambda x: x * order.sort().values), [X])(X)[0, 0, 1] == 1


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x + torch.randn(4), "`randn`.*draws random numbers"),
        (lambda x: x[x > 0], "a shape that depends on the values"),
        (lambda x: x * x.sum().item(), "`item`.*a Python number out of a tensor"),
        (lambda x: x if x.sum() > 0 else -x, "cannot trace.*depends on the values in a tensor"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, [x]), "cond.*not supported"),
        (lambda x: torch.native_dropout(x, 0.5, True), "dropout.*result number 2"),
        (lambda x: F.rrelu(x, training=True), "`rrelu`.*draws random numbers"),
        (
            lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1),
            "`dropout_p=0.1` is not",
        ),
        (lambda x: x + F.scaled_dot_product_attention(X, X, X, dropout_p=0.1), "`dropout_p=0.1`"),
        (lambda x: x[x < 0].sum(), "a shape that depends on the values"),
        (lambda x: x[torch.tensor([True])], "cannot trace.*shape of the mask"),
        (lambda x: x[(x > 0).byte()], "a shape that depends on the values"),
        (lambda x: x.index_put([x > 0], x.flatten()), "a shape that depends on the values"),
        (lambda x: F.one_hot(x.long()), "depends on the values"),
        (lambda x: x + torch.ones(4)[torch.tensor([4])], "PyTorch cannot compute it: index 4"),
        (lambda x: torch.fft.fft(x).real, "fft.*not supported"),
        (lambda x: x.to(torch.complex64), "no type for torch.complex64"),
        (lambda x: x.norm(3), "a norm of order 3"),
        (lambda x: x[:0], "an empty tensor"),
        (lambda x: (x, 3), "a result that is no tensor"),
        (lambda x: x @ torch.ones(5), "cannot trace `Function`"),
    ],
)
@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
def test_refusals(function, message):
    with pytest.raises(CompileError, match=message):
        from_pytorch(Function(function), [X])


def test_a_model_that_keeps_state():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            return self.total.add_(x[0, 0]) * 2

    with pytest.raises(CompileError, match="it changes `total`"):
        from_pytorch(Counter(), [X])


def test_calls_are_checked():
    class Scale(nn.Module):
        def forward(self, x, factor, offset=1):
            return x * factor + offset

    network = from_pytorch(Scale(), [X, 3])
    assert network(X, 3)[0, 0, 0] == 4
    with pytest.raises(ValueError, match="traced with factor=3, not 4"):
        network(X, 4)
    for arguments in ([], [X], [X, 3, X]):
        with pytest.raises(TypeError, match=r"takes 2 inputs \(x, factor\)"):
            network(*arguments)
    with pytest.raises(ValueError, match="`x: .*shape"):
        network(X[0], 3)


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected a `torch.nn.Module`"):
        from_pytorch(torch.relu, [X])
    with pytest.raises(TypeError, match="must be a list"):
        from_pytorch(nn.ReLU(), {"input": X})
    with pytest.raises(CompileError, match="an empty input"):
        from_pytorch(nn.ReLU(), [X[:0]])
    with pytest.raises(ValueError, match="unknown target"):
        from_pytorch(nn.ReLU(), [X], target="gpu")
