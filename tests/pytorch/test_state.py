"""State that one call leaves for the next is refused, and importing leaves a model as it was."""

import copy
import itertools
import random
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from torch import nn
from torch.nn.utils import prune

from alluvion import CompileError
from alluvion.frontend import from_pytorch
from tests.pytorch.networks import Function, assert_matches

X = torch.tensor([1.0, 2.0])
calls = 0


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


class Keeper(nn.Module):
    """Its `forward` is `step`, which may use `kept`."""

    shared = 0

    def __init__(self, step, kept=None):
        super().__init__()
        self.step, self.kept = step, kept

    def forward(self, x):
        return self.step(self, x) * x


def accumulate(self, x):
    self.kept = x if self.kept is None else self.kept + x
    return self.kept


def count(self, x):
    self.kept = self.kept + 1
    return self.kept


def warm_up(self, x):
    self.kept += 1
    return 1 if self.kept < 100 else 2


def remember_the_first(self, x):
    if not hasattr(self, "first"):
        self.first = x
    return self.first


def delay(self, x):
    self.kept.append(x)
    return self.kept[0]


def count_inside(self, x):
    self.kept.count += 1
    return self.kept.count


def count_in_place(self, x):
    self.kept[0] += 1
    return float(self.kept[0])


def count_in_the_class(self, x):
    Keeper.shared += 1
    return self.shared


def count_globally(self, x):
    global calls
    calls += 1
    return calls


def count_in_a_closure():
    ticks = 0

    def step(self, x):
        nonlocal ticks
        ticks += 1
        return ticks

    return step


@pytest.mark.parametrize(
    "step, kept, name",
    [
        (accumulate, None, "self.0.kept"),
        (accumulate, torch.zeros(2), "self.0.kept"),
        (accumulate, 0.0, "self.0.kept"),
        (count, 0, "self.0.kept"),
        (count, torch.zeros(2), "self.0.kept"),
        (warm_up, 0, "self.0.kept"),
        (remember_the_first, None, "self.0.first"),
        (delay, [], "self.0.kept["),
        (delay, deque([X * 0] * 3, maxlen=3), "self.0.kept["),
        (count_inside, SimpleNamespace(count=0), "self.0.kept.count"),
        (count_inside, Slotted(), "self.0.kept.count"),
        (count_in_place, {0: 0}, "self.0.kept[0]"),
        (count_in_place, np.zeros(1), "self.0.kept"),
        (count_in_the_class, None, "Keeper.shared"),
        (count_globally, None, "calls"),
        (count_in_a_closure(), None, "ticks"),
    ],
)
def test_state_is_refused_by_name_and_left_as_it_was(step, kept, name):
    model, before = nn.Sequential(Keeper(step, kept)), repr(kept)
    with pytest.raises(CompileError, match="keeps state") as caught:
        from_pytorch(model, [X])
    assert f"it changes `{name}" in str(caught.value)
    assert model[0].kept is kept and repr(kept) == before
    assert not hasattr(model[0], "first") and calls == Keeper.shared == 0


@pytest.mark.parametrize(
    "step, kept",
    [
        (lambda self, x: next(self.kept), itertools.count(1)),
        (lambda self, x: random.random(), None),
        (lambda self, x: torch.tensor(np.random.rand(2)), None),
    ],
)
def test_hidden_state_is_refused(step, kept):
    with pytest.raises(CompileError, match="a second call computes something else"):
        from_pytorch(Keeper(step, kept), [X])


@pytest.mark.parametrize("kind", ["attribute", "buffer", "parameter"])
@pytest.mark.parametrize(
    "step",
    [
        lambda self, x: self.kept.add_(x),
        lambda self, x: self.kept.add_(1),
        lambda self, x: [self.kept.data.add_(1), self.kept][1],
        lambda self, x: setattr(self.kept, "data", self.kept.data + 1) or self.kept,
    ],
)
def test_a_tensor_that_changes_in_place_is_refused(kind, step):
    makers = {"attribute": torch.clone, "buffer": nn.Buffer, "parameter": nn.Parameter}
    model = Keeper(step, makers[kind](torch.zeros(2)))
    with pytest.raises(CompileError):
        from_pytorch(model, [X])
    assert model.kept.tolist() == [0, 0]


def cache_a_table(self, x):
    if self.kept is None:
        self.kept = torch.arange(2) * torch.tensor([3.0, 4.0])
    return self.kept


def keep_an_activation(self, x):
    self.kept, self.size = x.sin() + torch.tensor([3.0, 4.0]), len(x)
    return self.kept


@pytest.mark.parametrize("step", [cache_a_table, keep_an_activation])
def test_an_attribute_that_carries_nothing_over_is_allowed(step):
    model = Keeper(step)
    network = from_pytorch(model, [X])
    assert model.kept is None
    assert_allclose([network(X), network(-X)], [model(X), model(-X)], rtol=1e-6)


def test_hooks_may_set_weights_and_collect_activations():
    layer, seen = prune.l1_unstructured(nn.Linear(2, 3), "weight", 0.5), []
    layer.register_forward_hook(lambda module, inputs, output: seen.append(output))
    assert_matches(nn.Sequential(layer), [X])
    assert len(seen) == 1


class Merging(nn.Linear):
    """Folds an update into its weights for inference, as low-rank adapters do."""

    merged = False

    def train(self, mode=True):
        if mode == self.merged:
            self.weight.data += -1000 if mode else 1000
            self.merged = not mode
        return super().train(mode)


@pytest.mark.parametrize("weights_as_args", [False, True])
def test_a_layer_that_changes_for_inference_is_imported_so_and_put_back(weights_as_args):
    model = nn.Sequential(Merging(2, 2), nn.Dropout().eval())
    before = copy.deepcopy(model)
    network = from_pytorch(model, [X], weights_as_args=weights_as_args)
    assert [each.training for each in model.modules()] == [True, True, False]
    assert not model[0].merged and torch.equal(model[0].weight, before[0].weight)
    assert_allclose(network(X), before.eval()(X).detach(), rtol=1e-6)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    "layout", [torch.clone, torch.t, lambda x: x[:, ::2], lambda x: x[0].expand(2, 4)]
)
def test_an_input_is_changed_only_where_pytorch_changes_it(layout, as_array):
    def function(x):
        return x.contiguous().add_(1) * 2

    ours, theirs = (layout(torch.arange(12.0).view(3, 4)) for _ in range(2))
    given = ours.numpy() if as_array else ours
    assert_equal(from_pytorch(Function(function), [given])(given), function(theirs).numpy())
    assert torch.equal(ours, theirs)
