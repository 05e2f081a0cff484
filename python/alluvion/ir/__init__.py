"""Types for kernels."""

from alluvion.ir import types as types
from alluvion.ir.types import *  # noqa: F403
