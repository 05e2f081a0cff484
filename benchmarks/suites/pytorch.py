"""Imported models against PyTorch in float32, and against APyTypes in an 8-bit float."""

import copy
import operator
import os
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import apytypes
import numpy as np
import torch
from torch import nn
from torch.fx.experimental.optimization import fuse
from torchvision.models import mobilenet_v2, resnet18

from alluvion.frontend import from_pytorch
from alluvion.ir.types import float8_e4m3
from benchmarks.harness import Target, best_times, format_table

# APyTypes has only formats with infinities.
NARROW = float8_e4m3


def calibrated(model: nn.Module, image: torch.Tensor) -> nn.Module:
    """Random weights, with batch statistics that keep activations in range as trained ones do."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(image)
    return model.eval()


def variants(model: nn.Module, x: torch.Tensor) -> dict[str, Callable[[], Any]]:
    """PyTorch as it comes and, for a CNN, with batch norms folded away and channels last."""
    found = {"eager": partial(model, x)}
    if x.ndim == 4:
        last = torch.channels_last
        found["fused"] = partial(fuse(model).to(memory_format=last), x.to(memory_format=last))
    return found


def imported(model: nn.Module, x: torch.Tensor, threads: int, **options: Any) -> tuple[Any, float]:
    """The network's call, and the processor time that tracing and compiling it took."""
    start = time.process_time()
    with patch.dict(os.environ, ALLUVION_NUM_THREADS=str(threads)):
        network = from_pytorch(model, [x], **options)
    return partial(network, x.numpy()), time.process_time() - start


class InAPyTypes(torch.fx.Interpreter):
    """Runs a ResNet with each operation rounded. Only APyTypes' own arithmetic is timed."""

    seconds = 0.0

    def apply(self, function: Callable[..., Any], *operands: torch.Tensor) -> torch.Tensor:
        layout = NARROW.exponent_bits, NARROW.mantissa_bits
        arrays = [
            apytypes.APyFloatArray.from_float(each.double().contiguous().numpy(), *layout)
            for each in operands
        ]
        start = time.process_time()
        result = function(*arrays)
        self.seconds += time.process_time() - start
        return torch.from_numpy(result.to_numpy())

    def call_module(self, target: Any, args: Any, kwargs: Any) -> torch.Tensor:
        layer, [x] = self.fetch_attr(target), args
        if isinstance(layer, nn.Conv2d):
            columns = nn.functional.unfold(x, layer.kernel_size, 1, layer.padding, layer.stride)[0]
            rows = self.apply(operator.matmul, layer.weight.flatten(1), columns)
            return rows.view(1, -1, *[x.shape[-1] // layer.stride[0]] * 2)
        if isinstance(layer, nn.BatchNorm2d):
            scale = layer.weight.double() / (layer.running_var.double() + layer.eps).sqrt()
            shift = layer.bias - layer.running_mean * scale
            return self.apply(
                lambda x, a, b: x * a + b, x, *(t.view(-1, 1, 1) for t in (scale, shift))
            )
        if isinstance(layer, nn.AdaptiveAvgPool2d):
            area = x[0, 0].numel()
            sums = self.apply(operator.matmul, x.view(-1, area), torch.ones(area, 1))
            return (sums.float() / area).view(1, -1, 1, 1)
        if isinstance(layer, nn.Linear):
            return self.apply(lambda x, w, b: x @ w + b, x, layer.weight.T, layer.bias)
        return layer(x)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> torch.Tensor:
        return self.apply(target, *args) if target is operator.add else target(*args, **kwargs)


@torch.no_grad()
def run() -> list[Target]:
    torch.manual_seed(0)
    image = torch.randn(1, 3, 224, 224)
    resnet = calibrated(resnet18(), image)
    block = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu", batch_first=True).eval()
    cases = [
        ("ResNet-18", resnet, image, 1),
        ("ResNet-18", resnet, image, 2),
        ("MobileNetV2", calibrated(mobilenet_v2(), image), image, 1),
        ("Transformer block, 128 x 768", block, torch.randn(1, 128, 768), 1),
    ]
    rows: list[list[str | float]] = []
    targets = []
    for name, model, x, threads in cases:
        torch.set_num_threads(threads)
        ours, building = imported(model, x, threads)
        np.testing.assert_allclose(ours(), model(x), rtol=1e-3, atol=1e-3)
        # PyTorch's threads spin after a call, so the two sides do not take turns.
        mine = best_times({"ours": ours})["ours"]
        theirs = min(best_times(variants(copy.deepcopy(model), x)).values())
        rows.append([f"{name}, float32", threads, building, mine * 1e3, "PyTorch", theirs * 1e3])
        if model is resnet:
            label = f"{name}, float32, threads: {threads}: time over PyTorch's"
            targets.append(Target(label, mine / theirs, 3, at_most=True))

    torch.set_num_threads(1)
    apytypes.reset_thread_pool(1)
    ours, building = imported(resnet, image, 1, op_dtypes={"default": NARROW})
    peer = InAPyTypes(torch.fx.symbolic_trace(resnet))
    expected = peer.run(image).numpy()
    if not np.isfinite(expected).all() or not np.array_equal(ours().astype(float), expected):
        raise AssertionError(f"ResNet-18 in {NARROW} gave other numbers than APyTypes")
    mine = min(timeit.repeat(ours, timer=time.process_time, number=1))
    rows.append([f"ResNet-18, {NARROW}", 1, building, mine * 1e3, "APyTypes", peer.seconds * 1e3])
    targets.append(Target(f"ResNet-18, {NARROW}: speed over APyTypes", peer.seconds / mine, 20))
    header = ["Model", "Threads", "Import and build, s", "alluvion, ms", "Peer", "Peer, ms"]
    print(format_table(header, rows), flush=True)
    return targets
