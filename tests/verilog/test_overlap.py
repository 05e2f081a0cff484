"""`dataflow` overlaps stages in hardware or says why not, and large items lie in block RAM."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stateful, Stream, float32, int32
from alluvion.memory import Memory

N, T = 64, 8


def overlapped(kernel, loop=None, unrolled=None):
    """The request, and the cycles without and with it. The hardware must give the CPU's bits."""
    s = allo.customize(kernel)
    if unrolled:
        s.unroll(unrolled, 2)
    reference, before = s.build("interpreter"), s.build("timed")
    loops = {name: handle for _, band in s.get_loops() for name, handle in band}
    s.dataflow(loops[loop] if loop else s.module.top_name)
    modules = [before, s.build("timed"), s.build("verilog", simulator="icarus")]
    assert modules[1].is_regular == before.is_regular

    def outcome(module):
        numbers = np.random.default_rng(0)
        shapes = reference.parameters
        arguments = [numbers.integers(0, 9, shape).astype(dtype) for _, dtype, shape in shapes]
        return [module(*arguments), *arguments]

    expected = outcome(reference)
    for module in modules:
        for got, wanted in zip(outcome(module), expected, strict=True):
            assert_array_equal(got, wanted)
    assert modules[1].cycles == modules[2].cycles
    (request,) = s.requests()
    assert request.detail in modules[2].loop_report()
    return request, before.cycles, modules[1].cycles


def increment(A: int32[N]) -> int32[N]:
    return A + 1


def calls(A: int32[N]) -> int32[N]:
    B = increment(A)
    return increment(B)


def frames(A: int32[T, N], C: int32[T, N]):
    B: int32[N] = 0
    for t in range(T):
        for i in range(N):
            B[i] = A[t, i] * 3
        for j in range(N):
            C[t, j] = B[N - 1 - j] + B[j]


def in_place(A: int32[T, N]):
    for t in range(T):
        B: int32[N] = A[t]
        top: int32 = 0
        for i in range(N):
            top = max(top, B[i])
        for j in range(N):
            A[t, j] = top - B[j]


def mirror(X: int32[N], Y: int32[N]):
    for j in range(N):
        Y[j] = X[N - 1 - j]


def slices(A: int32[T, N], C: int32[T, N]):
    for t in range(T):
        mirror(A[t], C[t])


def stencil(A: int32[18, 32], C: int32[16, 30]):
    B: int32[18, 32] = A
    for y, x in allo.grid(16, 30):
        C[y, x] = B[y, x] - B[y + 2, x + 2]


def independent(A: int32[N], B: int32[N]):
    for i in range(N):
        A[i] += i
    for j in range(N):
        B[j] -= j


@pytest.mark.parametrize(
    ("kernel", "loop", "words", "most"),
    [
        (calls, None, "4 stages run at once; `B` is a stream", N + 15),
        (frames, "t", "`B` is a double buffer", (T + 1) * (N + 5)),
        (in_place, "t", "3 stages run at once", (T + 1) * (N + 8)),
        (slices, "t", "3 stages run at once", (T + 1) * (N + 5)),
        (stencil, None, "`B` passes row by row", 20 * 37),
        (independent, None, "2 stages run at once", N + 8),
    ],
)
def test_stages_overlap(kernel, loop, words, most):
    request, before, after = overlapped(kernel, loop)
    assert request.achieved and words in request.detail
    assert after <= most < before


def backwards(A: int32[N], C: int32[N]):
    B: int32[N] = A
    for j in range(N):
        C[j] = B[N - 1 - j]


def feedback(A: int32[T, N], C: int32[T, N]):
    for t in range(1, T):
        for i in range(N):
            C[t, i] = A[t - 1, i] + 1
        for j in range(N):
            A[t, j] = C[t, j] * 2


def two_writers(A: int32[N], C: int32[N]):
    for i in range(N):
        C[i] = A[i]
    for j in range(N):
        C[j] += j


def leaves(A: int32[T, N], C: int32[T, N]):
    for t in range(T):
        B: int32[N] = A[t]
        if B[0] == 3:
            break
        C[t] = B


def one_port(A: int32[N] @ Memory(storage_type="RAM_1P"), B: int32[N], C: int32[N]):
    for i in range(N):
        B[i] = A[i]
    for j in range(N):
        C[j] = A[j]


def float_sums(A: float32[T, 16], y: float32[16]):
    for t in range(T):
        total: float32 = 0
        for i in range(16):
            total += A[t, i]
        for j in range(16):
            y[j] += total


def short(A: int32[3], C: int32[3]):
    for i in range(3):
        A[i] += i
    for j in range(2):
        C[j] -= j


def copied_buffer(A: int32[T, N], C: int32[T, N]):
    for t in range(T):
        B: int32[N] @ Memory(storage_type="RAM_1P") = A[t]
        for j in range(N):
            C[t, j] = B[N - 1 - j]


@pytest.mark.parametrize(
    ("kernel", "loop", "words"),
    [
        (backwards, None, "`S_j_0` waits for `copy_B` to finish with `B`"),
        (feedback, "t", "`A[t, j]` writes an element that `A[t - 1, i]` reads in a later trip"),
        (two_writers, None, "both write `C`"),
        (leaves, "t", "a `break`"),
        (one_port, None, "`Memory` fixes its ports"),
        (float_sums, "t", "float sum"),
        (frames, None, "only one stage"),
        (short, None, "more cycles than it saves"),
        (copied_buffer, "t", "more cycles than it saves"),
    ],
)
def test_stages_that_take_turns_say_why(kernel, loop, words):
    request, before, after = overlapped(kernel, loop)
    assert not request.achieved and words in request.detail
    assert after == before


def test_a_stream_that_is_read_in_several_places_leaves_the_design_regular():
    def kernel(A: int32[T, 5], C: int32[T, 5]):
        B: int32[T, 5] = A
        for i, j in allo.grid(T, 5):
            C[i, j] = B[i, j] + 1

    request, before, after = overlapped(kernel, unrolled="j")
    assert "`B` is a stream" in request.detail and after < before


def test_a_shared_array_is_still_cleared_in_passing():
    def kernel(A: int32[N], C: int32[N], D: int32[N]):
        B: int32[N] = 0
        for i in range(N):
            if A[i] > 4:
                B[i] = i
        for j in range(N):
            C[j] = B[N - 1 - j]
        for k in range(N):
            D[k] = k * 3

    _, before, after = overlapped(kernel)
    assert after < 2 * N + 15 < before


def test_a_stage_overlaps_stages_of_its_own():
    def kernel(A: int32[T, N], C: int32[T, N], D: int32[T, N]):
        B: int32[T, N]
        frames(A, B)
        C[:] = B
        D[:] = A

    s = allo.customize(kernel)
    s.dataflow(s.get_loops("frames")["S_t_0"]["t"])
    inner_only = s.build("timed").cycles
    s.dataflow("kernel")
    assert s.requests()[0].achieved
    assert s.build("timed").cycles < inner_only - T * N + 10


def test_state_and_prints_are_as_in_program_order(capfd):
    def kernel(A: int32[T, N], C: int32[T, N]):
        total: int32 @ Stateful = 5
        for t in range(T):
            B: int32[N] = 0
            for i in range(N):
                total += A[t, i]
                B[i] = total
            print(t)
            for j in range(N):
                C[t, j] = B[N - 1 - j]

    request, before, after = overlapped(kernel, "t")
    assert request.achieved and after < 0.6 * before
    assert capfd.readouterr().out.split()[: 3 * T] == [str(t) for t in range(T)] * 3


def test_a_kernel_overlaps_stages_beside_streams_that_can_be_sized():
    @df.region()
    def top(A: int32[T, N], C: int32[T, N], D: int32[1]):
        done: Stream[int32, 8]

        @df.kernel(mapping=[1], args=[A, C])
        def work(a: int32[T, N], c: int32[T, N]):
            frames(a, c)
            done.put(c[0, 0])

        @df.kernel(mapping=[1], args=[D])
        def wait(d: int32[1]):
            d[0] = done.get()

    s = df.customize(top)
    before = s.build("timed").cycles
    s.dataflow(s.get_loops("frames")["S_t_0"]["t"])
    timed = s.build("timed")
    assert timed.cycles < 0.6 * before
    assert timed.size_streams() == {"done": 1}
    assert timed.cycles_at({"done": 3}) == timed.cycles
    assert "Deeper streams would not help" in str(timed.report())


def blocks(size, polls=False):
    @df.region()
    def top(A: int32[4, size], C: int32[4, size]):
        link: Stream[int32[size], 2]

        @df.kernel(mapping=[1], args=[A])
        def send(a: int32[4, size]):
            for t in range(4):
                with allo.meta_if(polls):
                    while link.full():
                        pass
                link.put(a[t])

        @df.kernel(mapping=[1], args=[C])
        def receive(c: int32[4, size]):
            for t in range(4):
                block: int32[size] = link.get()
                for i in range(size):
                    c[t, i] = block[size - 1 - i]

    return df.customize(top)


def test_large_items_lie_in_block_ram_and_are_not_copied():
    size = 4096
    timed = blocks(size).build("timed")
    assert timed.cycles < 5 * size + 50
    assert timed.resources.memory_bits // (32 * size) == 4
    assert timed.resources.block_rams == 32 and timed.resources.flip_flops < 200


def test_an_item_in_a_pipelined_loop_is_registers():
    @df.region()
    def top(A: int32[T], C: int32[T]):
        link: Stream[int32[N], 2]

        @df.kernel(mapping=[1], args=[A])
        def send(a: int32[T]):
            for t in range(T):
                item: int32[N] = 0
                item[t] = a[t]
                link.put(item)

        @df.kernel(mapping=[1], args=[C])
        def pick(c: int32[T]):
            for n in range(T):
                c[n] = link.get()[n]

    s = df.customize(top)
    assert s.build("timed").cycles > T * N
    s.pipeline("pick_0:n")
    assert s.build("timed").cycles < T + 10


def test_a_polled_item_is_registers():
    assert blocks(N, polls=True).build("timed").resources.flip_flops > 2 * 32 * N
    with pytest.raises(allo.CompileError, match="one wire may have"):
        blocks(4096, polls=True).build("timed")
