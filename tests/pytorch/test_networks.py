"""Whole models, their inputs, results and weights, and every target."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_equal
from torch import nn
from torchvision.models import mobilenet_v3_small, resnet18

import alluvion as allo
from alluvion.frontend import from_pytorch
from tests.pytorch.networks import Function, assert_matches, randomised


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(100, 16), nn.Embedding(8, 16)
        layer = nn.TransformerEncoderLayer(16, 2, 80, batch_first=True, activation="gelu")
        self.blocks = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 100, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, tokens):
        length = tokens.shape[1]
        x = self.tokens(tokens) + self.places(torch.arange(length))
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        return self.head(self.blocks(x, mask, is_causal=True)).log_softmax(-1)


def perceptron(width=64):
    return randomised(nn.Sequential(nn.Linear(32, width), nn.ReLU(), nn.Linear(width, 4)))


@pytest.mark.parametrize("family", [resnet18, mobilenet_v3_small])
def test_a_convolutional_network(family):
    assert_matches(randomised(family(num_classes=10)), [torch.randn(1, 3, 32, 32)])


@pytest.mark.parametrize("weights_as_args", [False, True])
def test_a_language_model(weights_as_args):
    model, tokens = randomised(LanguageModel()), torch.randint(100, (2, 6))
    network = assert_matches(model, [tokens], weights_as_args=weights_as_args)
    with pytest.raises(IndexError):
        network(tokens + 100)


def test_a_decoder_with_padding_and_attention_weights():
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerDecoderLayer(8, 2, 16, norm_first=True)
            self.attention = nn.MultiheadAttention(8, 2)

        def forward(self, x, memory, padding):
            x = self.layer(x, memory, memory_key_padding_mask=padding)
            return self.attention(x, memory, memory, padding)

    padding = torch.tensor([[False, False, True], [False, True, True]])
    assert_matches(randomised(Decoder()), [torch.randn(4, 2, 8), torch.randn(3, 2, 8), padding])


class KVCache(nn.Module):
    def forward(self, new, cache, position):
        cache[:, :, position] = new[:, :, 0]
        return cache


class CoreAttention(nn.Module):
    scale = 1

    def forward(self, query, keys, values, position):
        scores = query @ keys[:, :, : position + 1].mT * self.scale
        return scores.softmax(-1) @ values[:, :, : position + 1]


def test_a_cache_is_written_and_read_at_a_run_time_position():
    class Step(nn.Module):
        def __init__(self):
            super().__init__()
            self.write, self.attend = KVCache(), CoreAttention()

        def forward(self, x, caches, position):
            keys, values = (self.write(x * n, each, position) for n, each in enumerate(caches, 1))
            return self.attend(x, keys, values, position)

    model, steps = Step(), torch.randn(5, 1, 2, 1, 3, generator=torch.manual_seed(0))
    example = [steps[0], list(torch.randn(2, 1, 2, 5, 3)), 3]
    network = from_pytorch(model, example, leaf_modules=(KVCache, CoreAttention))
    ours, theirs = torch.full((2, 2, 1, 2, 5, 3), torch.nan)
    for position, x in enumerate(steps):
        assert_allclose(network(x, *ours, position), model(x, theirs, position), atol=1e-5)
    assert_equal(ours.numpy(), theirs.numpy())
    with pytest.raises(IndexError):
        network(x, *ours, 5)
    model.attend.scale = 0.5
    with pytest.raises(allo.CompileError, match="does not compute what Allo's leaf module"):
        from_pytorch(model, example, leaf_modules=(KVCache, CoreAttention))


def test_a_recurrent_network_is_unrolled():
    assert_matches(randomised(nn.LSTM(3, 4)), [torch.randn(2, 1, 3)])


def test_every_target_gives_the_same_bits_and_holds_no_large_weight(tmp_path):
    model, x = perceptron(), torch.randn(3, 32)
    model[0].weight.data[5, 7] = 1234.5
    schedule = from_pytorch(model, [x], target="mlir")
    assert list(schedule.weights) == ["layer_0_weight"]
    expected = schedule.build(target="interpreter")(x)
    assert_allclose(expected, model(x).detach(), rtol=1e-5, atol=1e-5)
    for target in ("llvm", "simulator", "emulator"):
        assert_equal(schedule.build(target=target)(x), expected)
    cpp = schedule.build(target="vitis_hls", mode="csim", project=tmp_path)
    room = np.zeros_like(expected)
    cpp(x, room)
    assert_equal(room, expected)
    assert "1234" not in str(schedule.module) + cpp.hls_code
    assert "layer_0_weight[32][64]" in cpp


def test_text_does_not_grow_with_the_weights():
    small, large = (
        from_pytorch(perceptron(width), [torch.randn(1, 32)], target="vhls")
        for width in (2000, 90000)
    )
    assert len(large.hls_code) < 1.1 * len(small.hls_code) < 5000


def test_a_saved_program_takes_its_weights(tmp_path):
    x = torch.randn(1, 32).numpy()
    network = from_pytorch(perceptron(), [x], target="emulator")
    network.save(tmp_path / "model.alv")
    assert_equal(allo.runtime.load(tmp_path / "model.alv")(x, *network.weight_data), network(x))
    with network.launch(x) as run:
        assert_equal(run.wait(), network(x))


def test_layers_can_be_scheduled():
    x = torch.randn(3, 32)
    schedule = from_pytorch(perceptron(), [x], target="mlir")
    before = schedule.build()(x)
    schedule.pipeline(schedule.get_loops("linear_0")["linear_0"]["L_1"])
    assert "pragma HLS pipeline" in schedule.build(target="vhls")
    assert_equal(schedule.build()(x), before)


def test_equal_layers_share_a_function_and_a_reused_layer_its_weights():
    layer = nn.Linear(40, 40)
    model = nn.Sequential(layer, nn.Linear(40, 40), layer)
    network = assert_matches(model, [torch.randn(2, 40)])
    assert network.source.count("def linear") == 1 and len(network.weights) == 2


def test_weights_as_arguments_can_be_replaced():
    first = randomised(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)))
    second, x = copy.deepcopy(first), torch.randn(2, 4)
    for tensor in second.state_dict().values():
        tensor += 1
    network = assert_matches(first, [x], weights_as_args=True)
    assert_equal(network.weight_data, [each.numpy() for each in first.state_dict().values()])
    assert_allclose(network(x, *second.state_dict().values()), second(x).detach(), rtol=1e-5)


def test_a_large_constant_is_data_but_no_weight_to_replace():
    ramp = torch.arange(2000.0)
    model, x = nn.Sequential(nn.Linear(1, 1), Function(lambda x: x + ramp)), torch.ones(1)
    network = from_pytorch(model, [x], weights_as_args=True)
    assert (len(network.weights), len(network.weight_data)) == (3, 2)
    assert_equal(network(x, [[2]], [3]), ramp.numpy() + 5)


def test_the_import_is_a_snapshot_at_inference():
    model, x = nn.Sequential(nn.Linear(40, 40), nn.BatchNorm1d(40), nn.Dropout()), torch.ones(2, 40)
    model[0].eval()
    network = from_pytorch(model, x)
    assert [module.training for module in model.modules()] == [True, False, True, True]
    expected = model.eval()(x).detach()
    randomised(model)
    assert_allclose(network(x), expected, atol=1e-5)
    assert_equal(from_pytorch(Function(F.dropout), [x])(x), x.numpy())


def test_structured_inputs_and_results_are_flattened():
    def function(pair, named, scale):
        return {"sum": pair[0] + pair[1] * scale, "nothing": None, "rest": [named["x"], scale * 2]}

    x = torch.ones(2)
    network = from_pytorch(Function(function), [[x, x], {"x": x}, torch.tensor(1.0)])
    assert_equal(network([1, 2], [3, 4], [5, 6], 10), ([31, 42], [5, 6], 20))


def test_a_call_may_nest_its_inputs_as_the_examples_do():
    x, y = torch.ones(2), torch.arange(2.0)
    model = Function(lambda named, pair: named["a"] - named["b"][0] * pair[0] + pair[1])
    network = from_pytorch(model, [{"a": x, "b": [y]}, (y, 3)])
    assert_equal(network({"b": (x,), "a": [5, 6]}, [y, 3]), [8, 8])
    for named in ({"a": x}, {"a": x, "b": [y], "c": x}, {"a": x, "b": [y, y]}, {"a": 1, "b": [y]}):
        with pytest.raises(TypeError, match=r"inputs\[0\].* must"):
            network(named, (y, 3))


def test_an_input_that_the_model_changes_is_written():
    def function(x):
        before = x.clone()
        x[1:] += 1
        return before

    x = torch.zeros(3)
    before = from_pytorch(Function(function), [x])(x)
    assert before.tolist() == [0, 0, 0] and x.tolist() == [0, 1, 1]


def test_any_name_is_only_a_name():
    names = ["max", "float32", "allo", "range", "2", "import os", "é", "{0}", "forward_", "T_0"]
    model = nn.Sequential()
    for name in names:
        model.add_module(name, nn.Linear(2, 2))
    assert_matches(model, [torch.randn(2)])


def test_importing_alluvion_does_not_import_pytorch():
    script = """if 1:
        import sys, pytest, alluvion
        assert "torch" not in sys.modules
        sys.modules["torch"] = None
        with pytest.raises(alluvion.ToolError, match=r"alluvion\\[torch\\]"):
            alluvion.frontend.from_pytorch(None, [])
    """
    subprocess.run([sys.executable, "-c", script], check=True)
