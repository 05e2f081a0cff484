"""The names by which `op_dtypes` and the layers' functions know operators."""

from typing import Any

from alluvion.frontend.operators.table import HANDLERS

# Those that are not simply ATen's.
_RENAMED = {
    "adaptive_avg_pool2d": "avgpool2d",
    "adaptive_avg_pool3d": "avgpool3d",
    "adaptive_max_pool2d": "maxpool2d",
    "adaptive_max_pool3d": "maxpool3d",
    "addmm": "linear",
    "addmv": "linear",
    "avg_pool2d": "avgpool2d",
    "avg_pool3d": "avgpool3d",
    "bmm": "matmul",
    "cat": "concat",
    "convolution": "conv",
    "layer_norm": "layernorm",
    "max_pool2d_with_indices": "maxpool2d",
    "max_pool3d_with_indices": "maxpool3d",
    "mm": "matmul",
    "native_batch_norm_legit": "batchnorm",
    "native_batch_norm_legit_no_training": "batchnorm",
    "native_group_norm": "groupnorm",
    "repeat": "repeat_batch3d",
    "scaled_dot_product_attention": "attention",
}
_BY_RANK = {
    "batchnorm": {2: "batchnorm1d_2d", 3: "batchnorm1d_3d", 4: "batchnorm2d"},
    "conv": {3: "conv1d", 4: "conv2d", 5: "conv3d"},
}


def kinds_of(overload: Any, rank: int) -> list[str]:
    """For a result of this rank, the most specific first."""
    name = getattr(overload, "overloadpacket", overload).__name__.strip("_")
    kind = _RENAMED.get(name, name)
    ranked = _BY_RANK.get(kind, {}).get(rank)
    return [ranked, kind] if ranked else [kind]


def all_kinds() -> set[str]:
    return {kind for each in HANDLERS for rank in range(6) for kind in kinds_of(each, rank)}
