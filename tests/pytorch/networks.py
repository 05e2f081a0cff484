"""What the PyTorch tests share."""

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from alluvion.frontend import from_pytorch


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def randomised(model):
    """Normalisations start as the identity, which would hide a mistake in them."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim else 1)
    return model.eval()


def assert_matches(model, inputs, **options):
    """The imported model gives PyTorch's results, with their shapes and kinds of number."""
    network = from_pytorch(model, inputs, **options)
    results = network(*tree_leaves(inputs))
    with torch.no_grad():
        expected = [each.numpy() for each in tree_leaves(model(*inputs)) if each is not None]
    results = results if isinstance(results, tuple) else [results]
    for number, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
        ours, label = np.asarray(ours), f"result {number}"
        assert ours.shape == theirs.shape, label
        assert ours.dtype == theirs.dtype or theirs.dtype == bool or not theirs.ndim, label
        np.testing.assert_allclose(ours, theirs.astype(float), rtol=2e-5, atol=2e-5, err_msg=label)
    return network
