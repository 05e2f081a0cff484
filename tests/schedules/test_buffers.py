"""`buffer_at`, `reuse_at`, `partition`, `reshape` and `Memory`."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import Stateful, int16, int32, uint8
from alluvion.memory import Memory
from tests.schedules.checks import assert_unchanged, integers, loop_names, refusal


def test_buffer_at_keeps_what_the_output_held():
    def gemm(A: int32[4, 5], B: int32[5, 6], C: int32[4, 6]):
        for i, k, j in allo.grid(4, 5, 6):
            C[i, j] += A[i, k] * B[k, j]

    s = allo.customize(gemm)
    s.partition(s.buffer_at(s.C, "i"))
    assert loop_names(s) == [["i", "j_init", "k", "j", "j_back"]]
    assert "C_buffer: int32[6]" in str(s)
    assert_unchanged(s, gemm, integers(4, 5), integers(5, 6), integers(4, 6))


def test_write_buffer_on_a_split_loop():
    def outer(u: int32[12], v: int32[10]) -> int32[12, 10]:
        prod: int32[12, 10] = 0
        for r, c in allo.grid(12, 10):
            prod[r, c] = u[r] * v[c]
        return prod

    s = allo.customize(outer)
    s.split("r", 4)
    s.buffer_at(s.prod, "r.inner")
    assert loop_names(s) == [["r.outer", "r.inner", "c", "c_back"]]
    assert_array_equal(s.build()(integers(12), integers(10)), np.outer(integers(12), integers(10)))


def test_buffer_of_a_tile_that_overhangs():
    def kernel(A: int32[10]):
        for i in range(10):
            if A[i] > 0:
                A[i] = i

    s = allo.customize(kernel)
    s.split("i", 4)
    s.buffer_at(s.A, "i.outer")
    assert "A_buffer: int32[4]" in str(s)
    assert_unchanged(s, kernel, integers(10))


@pytest.mark.parametrize("primitive", ["buffer_at", "reshape"])
def test_an_index_out_of_range_is_still_an_error(primitive):
    def kernel(where: int32[2]) -> int32:
        table: int32[2, 4] = 1
        total: int32 = 0
        for i in range(2):
            total += table[0, where[i]]
        return total

    s = allo.customize(kernel)
    getattr(s, primitive)(s.table, "i" if primitive == "buffer_at" else (8,))
    assert s.build()(np.array([0, 3], np.int32)) == 2
    with pytest.raises(IndexError, match="index 5 is out of range for axis 1 of `table`"):
        s.build()(np.array([0, 5], np.int32))


@pytest.mark.parametrize("taps", list(itertools.permutations(range(3))))
def test_reuse_does_not_depend_on_the_order_of_taps(taps):
    a, b, c = taps

    def kernel(A: int32[12], B: int32[10]):
        for x in range(10):
            B[x] = A[x + a] + 10 * A[x + b] + 100 * A[x + c]

    s = allo.customize(kernel)
    s.reuse_at(s.A, "x")
    assert str(s.module).count('from = "A"') == 1
    assert_unchanged(s, kernel, integers(12), integers(10))


def test_line_and_window_buffers_share_one_loop():
    def blur(A: int32[10, 12], B: int32[8, 10]):
        for y, x in allo.grid(8, 10):
            for r, c in allo.reduction(3, 3):
                B[y, x] += A[y + r, x + c] * (r + 2 * c)

    s = allo.customize(blur)
    lines = s.reuse_at(s.A, "y")
    window = s.reuse_at(lines, "x")
    text = str(s)
    assert f"{lines.name}: int32[3, 12]" in text and f"{window.name}: int32[3, 3]" in text
    assert text.count("in range(12)") == 1 and "= A[y, x]" in text
    s.pipeline("x")
    assert all(request.achieved for request in s.requests())
    assert_unchanged(s, blur, integers(10, 12), integers(8, 10))


def test_reuse_in_place_backwards_and_padded():
    def in_place(A: int32[8, 8]):
        for y in range(1, 7):
            for x in range(1, 7):
                A[y, x] = A[y - 1, x] + A[y, x - 1] * 2 + A[y + 1, x + 1]

    def backwards(A: int32[8, 8]):
        for y in range(6, 0, -1):
            for x in range(5, -1, -2):
                A[y, x] = A[y + 1, x] - A[y - 1, x + 2]

    def padded(A: int32[8, 8]) -> int32[8, 8]:
        B: int32[8, 8] = 0
        for y, x, r, c in allo.grid(8, 8, 3, 3):
            if 0 <= y + r - 1 < 8 and 0 <= x + c - 1 < 8:
                B[y, x] += A[y + r - 1, x + c - 1]
        return B

    for kernel in (in_place, backwards, padded):
        s = allo.customize(kernel)
        s.reuse_at(s.reuse_at(s.A, "y"), "x")
        assert_unchanged(s, kernel, integers(8, 8))


def test_reuse_needs_a_sliding_window():
    def kernel(A: int32[8], B: int32[8]):
        for x in range(8):
            B[x] = A[x] + A[7 - x]

    s = allo.customize(kernel)
    assert "do not form a window" in refusal(s, "reuse_at", s.A, "x")
    assert "does not read `B`" in refusal(s, "reuse_at", s.B, "x")


def test_reuse_buffer_with_a_channel_dependent_stencil():
    def chroma(px: int32[5, 12, 3]) -> int32[5, 10, 3]:
        res: int32[5, 10, 3] = 0
        for y, x, ch in allo.grid(5, 10, 3):
            res[y, x, ch] = (
                px[y, x, ch] - px[y, x + 2, ch]
                if ch == 1
                else px[y, x, ch] + 2 * px[y, x + 1, ch] + px[y, x + 2, ch]
            )
        return res

    s = allo.customize(chroma)
    s.reuse_at(s.px, "x")
    data = integers(5, 12, 3)
    want = data[:, :-2] + 2 * data[:, 1:-1] + data[:, 2:]
    want[:, :, 1] = data[:, :-2, 1] - data[:, 2:, 1]
    assert_array_equal(s.build()(data), want)


def test_reuse_buffers_with_stride_and_a_position_test():
    def shrink(px: int32[11, 13]) -> int32[5, 6]:
        res: int32[5, 6] = 0
        for y, x in allo.grid(5, 6):
            acc: int32 = 0
            for r, c in allo.reduction(3, 3):
                if x * 2 + c >= 3:
                    acc += px[y * 2 + r, x * 2 + c]
            res[y, x] = acc
        return res

    s = allo.customize(shrink)
    s.reuse_at(s.reuse_at(s.px, "y"), "x")
    data = integers(11, 13)
    masked = data * (np.arange(13) >= 3)
    want = [
        [masked[2 * i : 2 * i + 3, 2 * j : 2 * j + 3].sum() for j in range(6)] for i in range(5)
    ]
    assert_array_equal(s.build()(data), want)


ROWS, COLS, EDGE_FLOOR = 60, 80, 24


def blur(image: uint8[ROWS, COLS], smooth: uint8[ROWS - 2, COLS - 2]):
    gauss: uint8[3, 3] = [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    for y, x in allo.grid(ROWS - 2, COLS - 2):
        total: int16 = 8
        for r, c in allo.reduction(3, 3):
            total += image[y + r, x + c] * gauss[r, c]
        smooth[y, x] = total >> 4


def sobel(smooth: uint8[ROWS - 2, COLS - 2], edges: uint8[ROWS - 4, COLS - 4]):
    slope: int16[3, 3] = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
    for y, x in allo.grid(ROWS - 4, COLS - 4):
        gx: int16 = 0
        gy: int16 = 0
        for r, c in allo.reduction(3, 3):
            gx += smooth[y + r, x + c] * slope[r, c]
            gy += smooth[y + r, x + c] * slope[c, r]
        strength: int16 = max(gx, -gx) + max(gy, -gy)
        edges[y, x] = min(strength, 255) if strength >= EDGE_FLOOR else 0


def edge_detector(image: uint8[ROWS, COLS], edges: uint8[ROWS - 4, COLS - 4]):
    smooth: uint8[ROWS - 2, COLS - 2]
    blur(image, smooth)
    sobel(smooth, edges)


def edge_reference(pixels):
    p = pixels.astype(np.int64)
    p = p[:-2] + 2 * p[1:-1] + p[2:]
    p = (p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:] + 8) >> 4
    across, down = p[:, 2:] - p[:, :-2], p[2:] - p[:-2]
    size = np.abs(across[:-2] + 2 * across[1:-1] + across[2:])
    size += np.abs(down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:])
    return np.where(size >= EDGE_FLOOR, np.minimum(size, 255), 0).astype(np.uint8)


@pytest.mark.parametrize("target", ["llvm", "verilog"])
@pytest.mark.parametrize("line_buffers", [False, True])
def test_edge_detector(line_buffers, target):
    top = allo.customize(edge_detector)
    for stage, source in ((blur, "image"), (sobel, "smooth")) if line_buffers else ():
        s = allo.customize(stage)
        lines = s.reuse_at(source, "y")
        window = s.reuse_at(lines, "x")
        s.partition(lines, dim=1)
        s.partition(window)
        s.pipeline("x")
        top.compose(s)
    # A bright disc and a dark bar on a noisy gradient.
    yy, xx = np.mgrid[:ROWS, :COLS]
    scene = 60 + xx + np.random.default_rng(102).normal(0, 5, (ROWS, COLS))
    scene[(yy - 28) ** 2 + (xx - 30) ** 2 < 15**2] = 245
    scene[8:50, 60:66] = 3
    pixels = np.clip(scene, 0, 255).astype(np.uint8)
    want = edge_reference(pixels)
    assert want.min() == 0 and want.max() == 255
    got = np.zeros_like(want)
    top.build(target)(pixels, got)
    assert_array_equal(got, want)
    if line_buffers:
        got = np.zeros_like(want)
        top.build(target="vhls", mode="csim")(pixels, got)
        assert_array_equal(got, want)


def flip(tile: int16[6, 12]) -> int16[12, 6]:
    turned: int16[12, 6] = 0
    for r, c in allo.grid(6, 12):
        turned[c, r] = tile[r, c]
    return turned


def test_partition_two_dimensions_differently():
    s = allo.customize(flip)
    s.partition(s.tile, partition_type=1, dim=1, factor=2)
    s.partition(s.tile, partition_type=allo.Partition.Cyclic, dim=2, factor=3)
    data = integers(6, 12).astype(np.int16)
    assert_array_equal(s.build()(data), data.T)
    code = s.build(target="vhls").hls_code
    assert "#pragma HLS array_partition variable=tile block dim=1 factor=2" in code
    assert "#pragma HLS array_partition variable=tile cyclic dim=2 factor=3" in code
    assert "on dimension 2 twice" in refusal(s, "partition", s.tile, dim=2)
    assert "Cannot mix" in refusal(s, "partition", s.tile)
    assert "no dimension 3" in refusal(s, "partition", s.turned, dim=3)
    assert "factor of a cyclic" in refusal(s, "partition", s.turned, 2)
    assert "partition type" in refusal(s, "partition", s.turned, 3)


def test_partitions_follow_calls_tables_and_state():
    def scale(row: int32[4], weights: int32[4]) -> int32[4]:
        scaled: int32[4]
        for i in range(4):
            scaled[i] = row[i] * weights[i]
        return scaled

    def kernel(A: int32[4]):
        table: int32[4] = [1, 2, 3, 4]
        history: int32[4] @ Stateful = 0
        for _ in range(2):
            product = scale(history, table)
            for j in range(4):
                history[j] = A[j] + product[j]
                A[j] = history[j]

    s = allo.customize(kernel)
    for name in ("scale:row", "scale:weights", "product"):
        s.partition(name)
    code = s.build(target="vhls").hls_code
    for name in ("row", "history", "weights", "table", "scaled", "product"):
        assert any(name in line for line in code.splitlines() if "array_partition" in line), name
    assert_unchanged(s, kernel, integers(4))


def test_reshape_follows_calls_and_reaches_the_host():
    def kernel(tile: int16[6, 12]) -> int16[12, 6]:
        return flip(tile)

    s = allo.customize(kernel)
    assert "would not be the same" in refusal(s, "reshape", s.tile, (5, 5))
    s.reshape(s.tile, (2, 9, 4))
    s.reshape("flip:turned", (72,))
    data = integers(6, 12).astype(np.int16)
    assert_array_equal(s.build()(data.reshape(2, 9, 4)), data.T.ravel())


def test_reshape_leaves_other_arguments_alone():
    def kernel(first: int16[6, 12], second: int16[6, 12]) -> int16[12, 6]:
        return flip(first) + flip(second)

    def apart(first: int16[6, 12], second: int16[6, 12]) -> int16[12, 6]:
        return flip["first"](first) + flip(second)

    assert "the argument `second` too" in refusal(allo.customize(kernel), "reshape", "first", (72,))
    s = allo.customize(apart)
    s.reshape(s.first, (72,))
    data = integers(6, 12).astype(np.int16)
    assert_array_equal(s.build()(data.ravel(), data), 2 * data.T)


def test_memory_annotations_bind_storage():
    def kernel(A: int32[8] @ Memory("uram", "ram_2p", latency=3)) -> int32[8]:
        B: int32[8] @ Memory(resource="LUTRAM") = 0
        for i in range(8):
            B[i] = A[i] + 1
        return B

    s = allo.customize(kernel)
    code = s.build(target="vhls").hls_code
    assert "#pragma HLS bind_storage variable=A type=ram_2p impl=uram latency=3" in code
    assert "impl=lutram" in code
    assert_array_equal(s.build()(integers(8)), integers(8) + 1)
    with pytest.raises(ValueError, match="Invalid resource"):
        Memory("disk")
