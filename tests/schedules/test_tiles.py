"""`tile_loops` and `distribute`."""

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import float32, int32

M, N, K = 23, 14, 9


def product(A: float32[M, K], B: float32[K, N], C: float32[M, N]):
    for i, j in allo.grid(M, N):
        total: float32 = 1
        for k in range(K):
            total += A[i, k] * B[k, j]
        C[i, j] = -total


def operands():
    generator = np.random.default_rng(0)
    A, B = (generator.normal(size=shape).astype(np.float32) for shape in [(M, K), (K, N)])
    return A, B, np.zeros((M, N), np.float32)


def with_banks(s, **banks):
    for array, factors in banks.items():
        for dim, factor in enumerate(factors, 1):
            s.partition(array, allo.Partition.Cyclic, dim=dim, factor=factor)
    return s


def test_a_ragged_tile_of_an_imperfect_nest_takes_a_cycle_and_keeps_the_order():
    s = allo.customize(product)
    s.tile_loops({"k": 1, "i": 2, "j": 3})
    with_banks(s, A=(2,), B=(1, 3), C=(2, 3))
    A, B, C = operands()
    expected = np.ones_like(C)
    for k in range(K):
        expected += np.outer(A[:, k], B[k])
    hardware = s.build(target="verilog", simulator="icarus")
    hardware(A, B, C)
    assert (C == -expected).all()
    (loop,) = hardware.loops
    assert (loop.interval, loop.trips) == (1, K * 12 * 5)
    assert (hardware.resources.float_multipliers, hardware.resources.float_adders) == (6, 6)
    assert "#pragma HLS pipeline II=1" in s.build(target="vhls").hls_code


def test_lanes_of_a_sum_add_as_a_tree_only_when_asked():
    s = allo.customize(product)
    s.tile_loops({"i": 1, "j": 1, "k": 4}, reassociate=True)
    A, B, C = operands()
    terms = [np.outer(A[:, k], B[k]) for k in range(K)]
    expected = np.ones_like(C)
    for first in (0, 4):
        expected += (terms[first] + terms[first + 1]) + (terms[first + 2] + terms[first + 3])
    s.build()(A, B, C)
    assert (C == -(expected + terms[8])).all()

    def total(A: float32[8, 8], out: float32[1]):
        for i, j in allo.grid(8, 8):
            out[0] += A[i, j]

    with pytest.raises(allo.ScheduleError, match="could change the result"):
        allo.customize(total).tile_loops({"i": 2, "j": 1})


def test_a_triangle_shares_its_loads_among_the_lanes():
    def gram(A: int32[30, 8], G: int32[30, 30]):
        for i in range(30):
            for j in range(i + 1):
                for k in range(8):
                    G[i, j] += A[i, k] * A[j, k]

    s = allo.customize(gram)
    s.tile_loops({"k": 1, "i": 4, "j": 4})
    hardware = with_banks(s, A=(4,), G=(4, 4)).build(target="verilog", simulator="icarus")
    A, G = np.arange(240, dtype=np.int32).reshape(30, 8), np.zeros((30, 30), np.int32)
    hardware(A, G)
    assert (G == np.tril(A @ A.T)).all()
    assert [loop.interval for loop in hardware.loops] == [1]


def test_lanes_that_turn_through_twice_as_many_banks_need_no_divider():
    def window(x: int32[62], y: int32[60]):
        for n in range(60):
            y[n] = x[n] + x[n + 1] + x[n + 2]

    s = allo.customize(window)
    s.tile_loops({"n": 3})
    hardware = with_banks(s, x=(6,), y=(3,)).build(target="verilog", simulator="icarus")
    x, y = np.arange(62, dtype=np.int32) ** 2, np.zeros(60, np.int32)
    hardware(x, y)
    assert (y == x[:-2] + x[1:-1] + x[2:]).all()
    assert " - " not in "".join(line.partition("//")[0] for line in str(hardware).splitlines())


def test_statements_beside_a_condition_do_not_move_under_it():
    def rows(A: int32[4, 3, 4], B: int32[4]):
        for i in range(4):
            B[i] = 7
            for j in range(3):
                if j > 5 - i:
                    for k in range(4):
                        B[i] += A[i, j, k]

    s, A, B = allo.customize(rows), np.ones((4, 3, 4), np.int32), np.zeros(4, np.int32)
    s.tile_loops({"i": 1, "j": 1, "k": 2})
    s.build()(A, B)
    assert B.tolist() == [7] * 4


@pytest.mark.parametrize("lanes", [{"i": 4}, {"i": 2, "k": 3}, {"i": 1, "k": 4}])
def test_a_tree_has_every_term(lanes):
    def total(A: float32[12], out: float32[1]):
        for i in range(8):
            for k in range(i, i + 4):
                out[0] += A[k]

    s, A, out = allo.customize(total), np.arange(12, dtype=np.float32), np.zeros(1, np.float32)
    s.tile_loops(lanes, reassociate=True)
    s.build()(A, out)
    assert out[0] == sum(A[i : i + 4].sum() for i in range(8))
    assert f"out_terms: float32[{max(lanes.values())}]" in str(s)


def test_distribute_keeps_a_variable_for_every_trip():
    s = allo.customize(product)
    s.distribute("j", at=[2])
    s.distribute("i")
    assert [band for band, _ in s.get_loops()] == ["S_i_j_0", "S_i_j_0_part2"]
    assert f"total: float32[{M}, {N}]" in str(s)
    A, B, C = operands()
    expected = C.copy()
    s.build()(A, B, C)
    allo.customize(product).build()(A, B, expected)
    assert (C == expected).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s: s.distribute("n"), "could change the result"),
        (lambda s: s.distribute("n", at=[2]), "no new loop can begin at 2"),
        (lambda s: s.tile_loops({}), "at least one loop"),
        (lambda s: s.tile_loops(["n"]), "takes a dictionary"),
        (lambda s: s.tile_loops({"n": 0}), "must be from 1"),
        (lambda s: s.tile_loops({"n": 2**20}), "up to 65536 lanes"),
    ],
)
def test_refusals(step, message):
    def chase(A: int32[9], B: int32[9]):
        for n in range(8):
            A[n] = B[n]
            B[n + 1] = A[n] + 1

    s = allo.customize(chase)
    before = str(s)
    with pytest.raises(allo.ScheduleError, match=message):
        step(s)
    assert str(s) == before
