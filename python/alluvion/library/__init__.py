"""Kernels to build designs from. `compose` takes each with its default schedule."""

import sys

if sys.version_info < (3, 12):
    raise ImportError("alluvion.library is made of templates, which need Python 3.12 or later")

from alluvion.library import gemv, nn
from alluvion.library.gemv import *
from alluvion.library.nn import *
from alluvion.library.systolic import *
from alluvion.primitives import KERNEL2SCHEDULE
