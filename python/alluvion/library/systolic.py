"""Matrix products on an output-stationary systolic array.

Rows of `A` flow to the right and columns of `B` flow down, and each processing element (PE) keeps
one sum. The names of the arrays and loops are Allo's, so its schedules fit them.
"""

from alluvion.dsl import grid
from alluvion.ir.types import Int, index, int8, int16, int32
from alluvion.ir.utils import MockBuffer
from alluvion.library._schedules import default_for
from alluvion.schedule import Schedule


def PE_kernel[TyA, TyB, TyC, K: int32, Mt: int32, Nt: int32](
    A_in: "TyA[K]",
    B_in: "TyB[K]",
    A_out: "TyA[K]",
    B_out: "TyB[K]",
    C: "TyC[Mt, Nt]",
    i: index,
    j: index,
):
    total: TyC
    for k in range(K, name="reduction"):
        west, north = A_in[k], B_in[k]
        A_out[k], B_out[k] = west, north
        total += west * north
    C[i, j] = total


def _two_products(shared: int8, low: int8, high: int8) -> (int16, int16):
    """`shared * low` and `shared * high` from one multiplication of 27 by 8 bits."""
    operand: Int(27) = high * (1 << 18) + low
    both = shared * operand
    # A negative lower product has borrowed one from the upper.
    return both[0:16], both[18:34] + both[17]


def PE_kernel_packed_int8xint8[K: int32, Mt: int32, Nt: int32](
    A_in: "int8[K]",
    B_in: "int16[K]",
    A_out: "int8[K]",
    B_out: "int16[K]",
    C: "int32[Mt, Nt]",
    i: index,
    j: index,
):
    """Serves two columns: a word of `B_in` is two int8, and one of `C` is their two int16 sums."""
    totals: int32
    for k in range(K, name="reduction"):
        west, north = A_in[k], B_in[k]
        A_out[k], B_out[k] = west, north
        low, high = _two_products(west, north[0:8], north[8:16])
        totals[0:16] += low
        totals[16:32] += high
    C[i, j] = totals


def _tile(paired: bool):
    """A whole array of PEs. Both kinds have one name, so that one schedule serves them."""

    def systolic_tile[TyA, TyB, TyC, K: int32, Mt: int32, Nt: int32](
        A: "TyA[Mt, K]", B: "TyB[K, Nt]", C: "TyC[Mt, Nt]"
    ):
        """`C = A @ B`, with one PE for each element of `C`."""
        # What enters each PE of a row or a column, and what leaves the last.
        A_fifo: TyA[Mt, Nt + 1, K]
        B_fifo: TyB[Nt, Mt + 1, K]
        west_edge, east_edge = A_fifo[:, 0], A_fifo[:, Nt]
        north_edge, south_edge = B_fifo[:, 0].T, B_fifo[:, Mt].T
        for k in range(K, name="data_load"):
            for m in range(Mt):
                west_edge[m, k] = A[m, k]
            for n in range(Nt):
                north_edge[k, n] = B[k, n]
        for i, j in grid(Mt, Nt, name="PE"):
            row, column = A_fifo[i], B_fifo[j]
            if paired:
                PE_kernel_packed_int8xint8[K, Mt, Nt](
                    row[j], column[i], row[j + 1], column[i + 1], C, i, j
                )
            else:
                PE_kernel[TyA, TyB, TyC, K, Mt, Nt](
                    row[j], column[i], row[j + 1], column[i + 1], C, i, j
                )
        # Once the links are streams, something must empty the last ones.
        A_drain: TyA[Mt]
        B_drain: TyB[Nt]
        for k in range(K, name="data_drain"):
            for m in range(Mt):
                A_drain[m] = east_edge[m, k]
            for n in range(Nt):
                B_drain[n] = south_edge[k, n]

    return systolic_tile


systolic_tile, _paired_tile = _tile(paired=False), _tile(paired=True)


def systolic[TyA, TyB, TyC, M: int32, K: int32, N: int32, Mt: int32, Nt: int32](
    A: "TyA[M, K]", B: "TyB[K, N]", C: "TyC[M, N]"
):
    """`C = A @ B`, added up in `TyC`, a tile of `Mt` by `Nt` at a time.

    Tiles may hang over the edges. Those PEs work on stale numbers, and their sums are dropped.
    """
    local_A: TyA[Mt, K]
    local_B: TyB[K, Nt]
    local_C: TyC[Mt, Nt]
    for mi, ni in grid(-(-M // Mt), -(-N // Nt), name="outer_tile"):
        for ak, ai in grid(K, Mt, name="load_A_tile"):
            # A whole row of tiles uses the same rows of `A`.
            if ni == 0 and (M % Mt == 0 or mi * Mt + ai < M):
                local_A[ai, ak] = A[mi * Mt + ai, ak]
        for bk, bj in grid(K, Nt, name="load_B_tile"):
            if N % Nt == 0 or ni * Nt + bj < N:
                local_B[bk, bj] = B[bk, ni * Nt + bj]
        systolic_tile[TyA, TyB, TyC, K, Mt, Nt](local_A, local_B, local_C)
        # Column by column, which is how the next product in a chain loads its `A`.
        for sj, si in grid(Nt, Mt, name="store_C_tile"):
            if (M % Mt == 0 or mi * Mt + si < M) and (N % Nt == 0 or ni * Nt + sj < N):
                C[mi * Mt + si, ni * Nt + sj] = local_C[si, sj]


def packed_systolic[
    TyA: Int,
    TyB: Int,
    TyC: Int,
    M: int32,
    K: int32,
    N: int32,
    Mt: int32,
    Nt: int32,
    P: int32,
](
    A: "Int(TyA.bits * P)[M // P, K]",
    B: "Int(TyB.bits * P)[K, N // P]",
    C: "Int(TyC.bits * P)[M // P, N]",
):
    """`systolic` on words of `P` numbers, the first in the lowest bits.

    A word of `A` or `C` runs down a column, and a word of `B` along a row.
    """
    assert M % Mt == N % Nt == Mt % P == Nt % P == 0, (
        "tiles must divide the matrices, and words the tiles"
    )
    local_A: TyA[Mt, K]
    local_B: TyB[K, Nt]
    local_C: TyC[Mt, Nt]
    A_tiles, B_tiles, C_tiles = (
        A.reshape(-1, Mt // P, K),
        B.reshape(K, -1, Nt // P),
        C.reshape(M // Mt, -1, N // Nt, Nt),
    )
    for mi, ni in grid(M // Mt, N // Nt, name="outer_tile"):
        for ak, ai in grid(K, Mt // P, name="load_A_tile"):
            if ni == 0:
                word = A_tiles[mi, ai, ak]
                for p in range(P):
                    local_A[ai * P + p, ak] = word >> (p * TyA.bits)
        for bk, bj in grid(K, Nt // P, name="load_B_tile"):
            word = B_tiles[bk, ni, bj]
            for p in range(P):
                local_B[bk, bj * P + p] = word >> (p * TyB.bits)
        systolic_tile[TyA, TyB, TyC, K, Mt, Nt](local_A, local_B, local_C)
        for sj, si in grid(Nt, Mt // P, name="store_C_tile"):
            sums: Int(TyC.bits * P)
            for p in range(P):
                sums[p * TyC.bits : p * TyC.bits + TyC.bits] = local_C[si * P + p, sj]
            C_tiles[mi, si, ni, sj] = sums


def packed_int8xint8_systolic[M: int32, K: int32, N: int32, Mt: int32, Nt: int32, P: int32](
    A: "Int(8 * P)[M // P, K]", B: "Int(8 * P)[K, N // P]", C: "Int(8 * P)[M // P, N]"
):
    """`packed_systolic` for int8 on half as many PEs, each of which serves two columns."""
    assert M % Mt == N % Nt == Mt % P == Nt % P == P % 2 == 0, (
        "tiles must divide the matrices, words the tiles, and pairs the words"
    )
    local_A: int8[Mt, K]
    local_B: int16[K, Nt // 2]
    local_C: int32[Mt, Nt // 2]
    A_tiles, B_tiles = A.reshape(-1, Mt // P, K), B.reshape(K, -1, Nt // P)
    C_pairs = C.reshape(M // Mt, Mt // P, N // Nt, Nt // 2, 2)
    for mi, ni in grid(M // Mt, N // Nt, name="outer_tile"):
        for ak, ai in grid(K, Mt // P, name="load_A_tile"):
            if ni == 0:
                word = A_tiles[mi, ai, ak]
                for p in range(P):
                    local_A[ai * P + p, ak] = word >> (p * 8)
        for bk, bj in grid(K, Nt // P, name="load_B_tile"):
            word = B_tiles[bk, ni, bj]
            for p in range(P // 2):
                local_B[bk, bj * (P // 2) + p] = word >> (p * 16)
        _paired_tile[int8, int16, int32, K, Mt, Nt // 2](local_A, local_B, local_C)
        for sj, si in grid(Nt // 2, Mt // P, name="store_C_tile"):
            even: Int(8 * P)
            odd: Int(8 * P)
            for p in range(P):
                pair = local_C[si * P + p, sj]
                even[p * 8 : p * 8 + 8], odd[p * 8 : p * 8 + 8] = pair, pair >> 16
            C_pairs[mi, si, ni, sj] = [even, odd]


@default_for(systolic, packed_systolic, packed_int8xint8_systolic)
def schedule_systolic(s: Schedule) -> Schedule:
    """Makes each PE a pipelined process, joined to its neighbours by streams."""
    paired = s.func is packed_int8xint8_systolic
    rows, columns = s.instantiate[3:5] if paired else s.instantiate[6:8]
    for array, dimension in (("local_A", 1), ("local_B", 2), ("local_C", 0)):
        s.partition(array, dim=dimension)
    for loop in ("ak", "bk", "sj"):
        s.pipeline(loop)
    s.fuse("mi", "ni")
    s.pipeline("PE_kernel_packed_int8xint8:k" if paired else "PE_kernel:k")
    elements = s.unfold("systolic_tile:PE", [0, 1])
    s.to(MockBuffer("systolic_tile", "A_fifo"), elements, axis=1, depth=rows + 1)
    s.to(MockBuffer("systolic_tile", "B_fifo"), elements, axis=0, depth=columns + 1)
    return s
