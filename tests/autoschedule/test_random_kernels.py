"""On random nests, a plan keeps every bit and its budget, and is never slower than no schedule.

`ALLUVION_TEST_SCALE=50` runs 1,000 kernels.
"""

import random

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir import types
from tests.differential import seeds
from tests.schedules.random_schedules import PARAMETERS, SHAPES, KernelWriter

NAMES = {"allo": allo, **vars(types)}


def drawn(seed):
    """Every other kernel works on floats, where the order of a sum shows."""
    draw = random.Random(seed)
    source = KernelWriter(draw).source()
    if seed % 2 and not any(integral in source for integral in ("^=", "] %")):
        return source.replace("int32", "float32"), np.float32, "float_adders", draw.randint(4, 24)
    return source, np.int32, "lookup_tables", draw.randint(2000, 12000)


@pytest.mark.parametrize("seed", seeds(20))
def test_a_plan_keeps_its_promises(seed):
    source, dtype, kind, most = drawn(seed)
    s, plain = (allo.customize(source, global_vars=NAMES) for _ in range(2))
    plan = s.autoschedule({kind: most})
    numbers = np.random.default_rng(seed)
    arguments = [numbers.uniform(-999, 999, SHAPES[name]).astype(dtype) for name in PARAMETERS]
    modules = [
        plain.build(target="timed"),
        s.build(target="interpreter"),
        s.build(target="verilog", simulator="icarus"),
    ]
    results = [[each.copy() for each in arguments] for _ in modules]
    for module, copies in zip(modules, results, strict=True):
        module(*copies)
        assert [each.tobytes() for each in copies] == [each.tobytes() for each in results[0]], plan
    assert getattr(modules[2].resources, kind) <= most
    if plan.cycles is not None:
        assert plan.cycles == modules[2].cycles
        if getattr(modules[0].resources, kind) <= most:
            assert plan.cycles <= modules[0].cycles
