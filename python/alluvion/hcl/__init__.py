"""A front end in the style of HeteroCL: tensors defined by expressions of their subscripts."""

from alluvion.hcl.expression import (
    cast,
    cos,
    exp,
    fma,
    log,
    max,
    min,
    power,
    reduce_axis,
    select,
    sin,
    sqrt,
    sum,
    tanh,
)
from alluvion.hcl.program import Array, asarray, build, create_schedule, lower
from alluvion.hcl.tensor import Tensor, compute, init, placeholder, update
from alluvion.hcl.types import BFloat, Fixed, Float, Int, UFixed, UInt

__all__ = [
    "Array",
    "BFloat",
    "Fixed",
    "Float",
    "Int",
    "Tensor",
    "UFixed",
    "UInt",
    "asarray",
    "build",
    "cast",
    "compute",
    "cos",
    "create_schedule",
    "exp",
    "fma",
    "init",
    "log",
    "lower",
    "max",
    "min",
    "placeholder",
    "power",
    "reduce_axis",
    "select",
    "sin",
    "sqrt",
    "sum",
    "tanh",
    "update",
]
