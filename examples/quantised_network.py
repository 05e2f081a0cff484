"""Trains a small CNN in PyTorch, and turns it into SystemVerilog that computes in 8 bits."""

import numpy as np
import torch
from torch import nn

from alluvion.frontend import from_pytorch
from alluvion.ir.types import Fixed

Activation = Fixed(8, 3, rounding="nearest_even", overflow="saturate")
Weight = Fixed(8, 6, rounding="nearest_even", overflow="saturate")
FORMATS = {"default": Activation, "weights": Weight}


def strokes(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy 8x8 pictures of a line, and which of four ways each one runs."""
    labels, places = torch.randint(4, (count,)), torch.randint(-2, 3, (count, 1, 1))
    rows, columns = torch.meshgrid(torch.arange(8), torch.arange(8), indexing="ij")
    across = torch.stack([rows - 4, columns - 4, rows - columns, rows + columns - 7])
    return ((across[labels] == places) + 0.3 * torch.randn(count, 8, 8))[:, None], labels


def trained() -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 4)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.02, weight_decay=0.003)
    for _ in range(150):
        pictures, labels = strokes(64)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(pictures), labels).backward()
        optimiser.step()
    return model


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = trained()
    pictures, labels = strokes(1000)
    schedule = from_pytorch(model, [pictures[:1]], target="mlir", op_dtypes=FORMATS)
    print(schedule.source)

    network = schedule.build()
    scores = np.concatenate([network(picture[None]) for picture in pictures])
    print(f"float32 accuracy: {(model(pictures).argmax(1) == labels).float().mean():.1%}")
    print(f"8-bit accuracy:   {np.mean(scores.argmax(1) == labels.numpy()):.1%}")

    hardware = schedule.build(target="verilog")
    assert np.array_equal(hardware(pictures[:1]), scores[:1])
    print(f"The SystemVerilog gives the same bits, in {hardware.cycles} cycles for a picture.")
