"""Google's XLS. Its modules are `HLSModule`s."""

import os
import shlex
import shutil


def is_available() -> bool:
    """Whether `mode="sw_emu"` can run, for which a C++ compiler is enough."""
    return shutil.which(shlex.split(os.environ.get("CXX", "c++"))[0]) is not None
