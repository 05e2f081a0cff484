"""`reorder` and `compute_at` refuse just what would change a result.

The judge is a plain Python run of the loops in their new order, on symbols in place of numbers.
"""

import itertools
import random

import pytest

import alluvion as allo
from alluvion.ir.types import float32, index, int32

SIZE = 4
NAMES = {"allo": allo, "int32": int32}


def element(draw, counters):
    """The counter and the offset of each of two subscripts."""
    return [(draw.choice(counters), draw.choice([0, 0, 1, 2])) for _ in range(2)]


def text(subscripts):
    return f"A[{', '.join(f'{counter} + {offset}' for counter, offset in subscripts)}]"


def history(executions):
    """The execution whose value each execution reads, and each element's last writer."""
    writers, sources = {}, {}
    for name, target, source, counters in executions:
        written, read = (tuple(counters[c] + offset for c, offset in e) for e in (target, source))
        execution = (name, *sorted(counters.items()))
        sources[execution] = writers.get(read)
        writers[written] = execution
    return sources, writers


def is_accepted(source, primitive, *loops):
    schedule = allo.customize(f"def kernel(A: int32[6, 6]):\n{source}", global_vars=NAMES)
    try:
        getattr(schedule, primitive)(*loops)
    except allo.ScheduleError as error:
        assert error.code == "dependence"
        return False
    return True


def test_reorder_is_refused_only_for_a_real_dependence():
    verdicts = []
    for seed in range(300):
        draw = random.Random(seed)
        target, source, order = element(draw, "ijk"), element(draw, "ijk"), draw.sample("ijk", 3)
        nest = f"    for i, j, k in allo.grid({SIZE}, {SIZE}, {SIZE}):\n"
        nest += f"        {text(target)} = {text(source)} * 3 + 1\n"
        points = list(itertools.product(range(SIZE), repeat=3))
        old, new = (
            history(("only", target, source, dict(zip(each, p, strict=True))) for p in points)
            for each in ("ijk", order)
        )
        accepted = is_accepted(nest, "reorder", *order)
        assert old == new or not accepted, (nest, order)
        verdicts.append((accepted, old == new))
    # Two writes that nothing reads in between may swap unseen, and are still a dependence.
    assert verdicts.count((False, True)) < verdicts.count((False, False)) / 2
    assert verdicts.count((True, True)) > 50


def test_compute_at_is_accepted_wherever_plain_fusion_is_right():
    fusible = 0
    for seed in range(200):
        draw = random.Random(seed)
        first, second = ([name, element(draw, "n"), element(draw, "n")] for name in "ij")
        nests = "".join(
            f"    for {name} in range({SIZE}):\n"
            + f"        {text(target)} = {text(source)} * 3 + 1\n".replace("n +", f"{name} +")
            for name, target, source in (first, second)
        )
        apart = history((*each, {"n": n}) for each in (first, second) for n in range(SIZE))
        together = history((*each, {"n": n}) for n in range(SIZE) for each in (first, second))
        if apart == together:
            fusible += 1
            assert is_accepted(nests, "compute_at", "i", "j"), nests
    assert 50 < fusible < 200


@pytest.mark.parametrize("subscript", ["i << 1", "i * 2 >> 1", "i & 7"])
def test_shifts_and_masks_are_understood(subscript):
    source = f"""
def kernel(A: float32[16, 9]):
    for i, j in allo.grid(8, 8):
        row: index = {subscript}
        A[row, j] = A[row, j + 1] * 3 + 1
"""
    names = {"allo": allo, "float32": float32, "index": index}
    allo.customize(source, global_vars=names).reorder("j", "i")
