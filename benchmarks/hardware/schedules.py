"""Schedules that give seven PolyBench kernels up to 44 multiply-add units, and reorder no sum.

Each works on tiles: the loops over one tile are unrolled, and each array has a bank for every
position in it.
"""

from collections.abc import Callable

import alluvion as allo


def reorder(s: allo.Schedule, band: str, *names: str) -> None:
    s.reorder(*(s.get_loops()[band][name] for name in names))


def tile(s: allo.Schedule, band: str, factors: dict[str, int]) -> None:
    for name, factor in factors.items():
        s.split(s.get_loops()[band][name], factor)
    if len(factors) > 1:
        reorder(s, band, *(f"{name}.{part}" for part in ("outer", "inner") for name in factors))
    for name in factors:
        s.unroll(s.get_loops()[band][f"{name}.inner"])


def banks(s: allo.Schedule, /, **factors: tuple[int, ...]) -> None:
    for array, along in factors.items():
        for dim, factor in enumerate(along, 1):
            if factor > 1:
                s.partition(array, allo.Partition.Cyclic, dim=dim, factor=factor)


def product(s: allo.Schedule, band: str, rows: int, columns: int) -> None:
    """A nest over `i`, `j` and `k` that first sets each element, and then adds to it."""
    reorder(s, band, "k", "i", "j")
    tile(s, f"{band}_before", {"i.before": rows, "j.before": columns})
    tile(s, band, {"i": rows, "j": columns})


def gemm(s: allo.Schedule) -> None:
    s.reorder("k", "i")
    tile(s, "S_i_0_before", {"i.before": 2, "j": 20})
    tile(s, "S_i_0", {"i": 2, "j": 20})
    banks(s, C=(2, 20), A=(2, 1), B=(1, 20))


def two_products(s: allo.Schedule) -> None:
    product(s, "S_i_0", 4, 10)
    product(s, "S_i_3", 4, 10)
    banks(s, product=(4, 10), D=(4, 10), A=(4, 1), B=(1, 10), C=(1, 10))


def three_products(s: allo.Schedule) -> None:
    product(s, "S_i_0", 4, 10)
    product(s, "S_i_3", 4, 10)
    product(s, "S_i_6", 4, 10)
    banks(s, E=(4, 10), F=(4, 10), G=(4, 10), A=(4, 1), B=(1, 10), C=(4, 1), D=(1, 10))


def atax(s: allo.Schedule) -> None:
    reorder(s, "S_i_1", "j#1", "i")
    tile(s, "S_i_1", {"j": 4, "i": 10})
    tile(s, "S_i_1_after", {"i.after": 10, "j": 4})
    banks(s, A=(10, 4), x=(4,), y=(4,), product=(10,))


def bicg(s: allo.Schedule) -> None:
    tile(s, "S_i_1", {"i": 41, "j": 1})
    s.unroll(s.get_loops()["S_i_1"]["i.inner.before"])
    banks(s, A=(41, 1), q=(41,), r=(41,))


def gesummv(s: allo.Schedule) -> None:
    s.reorder("j", "i")
    tile(s, "S_i_0", {"j": 2, "i": 10})
    tile(s, "S_i_0_before", {"i.before": 10})
    tile(s, "S_i_0_after", {"i.after": 10})
    banks(s, A=(10, 2), B=(10, 2), x=(2,), y=(10,), product=(10,))


def mvt(s: allo.Schedule) -> None:
    reorder(s, "S_i_0", "j", "i")
    reorder(s, "S_i_2", "j", "i")
    tile(s, "S_i_0", {"j": 4, "i": 10})
    tile(s, "S_i_2", {"j": 10, "i": 4})
    banks(s, A=(10, 4), x1=(10,), y1=(4,), x2=(4,), y2=(10,))


SCHEDULES: dict[str, Callable[[allo.Schedule], None]] = {
    "gemm": gemm,
    "2mm": two_products,
    "3mm": three_products,
    "atax": atax,
    "bicg": bicg,
    "gesummv": gesummv,
    "mvt": mvt,
}
