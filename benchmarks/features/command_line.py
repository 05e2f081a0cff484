"""Each verb of the `alluvion` command, with Python's start-up."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.features import designs
from benchmarks.features.measure import Job, Work

ALLUVION = (sys.executable, "-m", "alluvion")
SCRIPT = """\
import allo
import numpy as np
from allo.ir.types import int32

def increment(A: int32[{length}]):
    for i in range({length}):
        A[i] += 1

allo.customize(increment).build()(np.zeros({length}, np.int32))
"""


def jobs(directory: Path) -> list[Job]:
    def on_text(verb: str, count: int) -> Work:
        path = directory / "nests.mlir"
        path.write_text(str(designs.nests(count).module))
        return [*ALLUVION, *verb.split(), path]

    def script(length: int) -> Work:
        path = directory / "script.py"
        path.write_text(SCRIPT.format(length=length))
        return [*ALLUVION, "run", path]

    verbs = ["opt", "opt --passes narrow-widths", "opt --jit", "report"]
    verbs += [f"translate --to {target}" for target in ("hlscpp", "verilog", "llvm")]
    return [
        *(Job(verb, "command", "nests", 10, partial(on_text, verb)) for verb in verbs),
        Job("run", "command", "values", 10**6, script),
        Job("icd", "command", "", 0, lambda _: [*ALLUVION, "icd"]),
    ]
