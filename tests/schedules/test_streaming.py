"""`to`: arrays become streams between processes."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion._native import with_streams
from alluvion.ir.types import Stateful, Stream, index, int32
from tests.schedules.checks import assert_unchanged, integers, outcome, refusal

TARGETS = ("interpreter", "llvm", "simulator")


def streamed(schedule):
    return {
        request.subject: request.detail
        for request in schedule.requests()
        if request.primitive == "to"
    }


def test_each_reader_gets_its_own_stream():
    def kernel(A: int32[4, 5]) -> int32[4, 5]:
        C: int32[4, 5]
        D: int32[4, 5]
        E: int32[4, 5]
        F: int32[4, 5]
        for i, j in allo.grid(4, 5):
            C[i, j] = A[i, j] + 1
        for i, j in allo.grid(4, 5, name="D"):
            D[i, j] = C[i, j] * 2
        for i, j in allo.grid(4, 5, name="E"):
            E[i, j] = C[i, j] - 7
        for i, j in allo.grid(4, 5, name="F"):
            F[i, j] = D[i, j] * E[i, j]
        return F

    s = allo.customize(kernel)
    for array, reader in ("CD", "CE", "DF", "EF"):
        s.to(array, reader, depth=1)
    assert streamed(s) == {"C": "2 streams", "D": "1 stream", "E": "1 stream"}
    assert "4 stages run at once" in [request.detail for request in s.requests()]
    code = s.build(target="vhls").hls_code
    assert "C.write" in code and "C_1.read" in code and "#pragma HLS dataflow" in code
    assert_unchanged(s, kernel, integers(4, 5), targets=TARGETS)


def test_a_reader_in_another_order_keeps_a_copy():
    def produce(A: int32[3, 4], B: int32[3, 4]):
        for i, j in allo.grid(3, 4):
            B[i, j] = A[i, j] + i

    def transpose(B: int32[3, 4], C: int32[4, 3]):
        for j, i in allo.grid(4, 3):
            C[j, i] = B[i, j] * B[0, 0]

    def kernel(A: int32[3, 4], C: int32[4, 3]):
        B: int32[3, 4]
        produce(A, B)
        transpose(B, C)

    s = allo.customize(kernel)
    assert "has no reader `transposed`" in refusal(s, "to", s.B, "transposed")
    assert "it is a parameter" in refusal(s, "to", s.A, "produce")
    s.to(s.B, "transpose", depth=2)
    assert "local copy in `transpose`" in streamed(s)["B"]
    assert_unchanged(s, kernel, integers(3, 4), integers(4, 3), targets=TARGETS)


def test_systolic_array_runs_on_the_simulator():
    M, N, K = 3, 2, 16

    def cell(
        left: int32[K],
        up: int32[K],
        right: int32[K],
        down: int32[K],
        C: int32[M, N],
        i: index,
        j: index,
    ):
        total: int32 = 0
        for k in range(K):
            a: int32 = left[k]
            b: int32 = up[k]
            total += a * b
            right[k] = a
            down[k] = b
        C[i, j] = total

    def systolic(A: int32[M, K], B: int32[K, N], C: int32[M, N]):
        rows: int32[M, N + 1, K]
        columns: int32[N, M + 1, K]
        for k in range(K, name="load"):
            for m in range(M):
                rows[m, 0, k] = A[m, k]
            for n in range(N):
                columns[n, 0, k] = B[k, n]
        for i, j in allo.grid(M, N, name="PE"):
            cell(rows[i, j], columns[j, i], rows[i, j + 1], columns[j, i + 1], C, i, j)

    s = allo.customize(systolic)
    cells = s.unfold("PE", [0, 1])
    s.to(s.rows, cells, axis=1, depth=M + 1)
    s.to(s.columns, cells, axis=0, depth=N + 1)
    assert streamed(s) == {"rows": "9 streams", "columns": "8 streams"}
    assert "7 stages run at once" in [request.detail for request in s.requests()]
    A, B = integers(M, K), integers(K, N, seed=1)
    for target in TARGETS:
        C = np.zeros((M, N), np.int32)
        s.build(target=target)(A, B, C)
        assert_array_equal(C, A @ B)
    C = np.zeros((M, N), np.int32)
    s.build(target="vhls", mode="csim")(A, B, C)
    assert_array_equal(C, A @ B)


def random_pipeline(draw):
    """Stages that go through earlier stages' arrays in assorted orders, some of them in calls."""
    lines, count = ["def kernel(X0: int32[3, 4], Y: int32[3, 4]):"], draw.randint(2, 5)
    for stage in range(1, count + 1):
        target = "Y" if stage == count else f"X{stage}"
        sources = sorted({f"X{stage - 1}", f"X{draw.randrange(stage)}"})
        places = ["i, j"] * 6 + ["2 - i, j", "i, j // 2", "X0[i, j] % 3, j"]
        value = " * 3 + ".join(f"{source}[{draw.choice(places)}]" for source in sources)
        header = draw.choice(["i, j in allo.grid(3, 4"] * 4 + ["j, i in allo.grid(4, 3"])
        guard = draw.choice([""] * 5 + ["if i != j: ", "if X0[i, j] > 0: "])
        update = draw.choice(["=", "=", "=", "+="])
        body = [
            f"for {header}, name='s{stage}'):",
            f"    {guard}{target}[i, j] {update} {value} + j",
        ]
        if target != "Y":
            lines.append(f"    {target}: int32[3, 4] = {draw.choice([0, 0, 0, 5])}")
        if draw.random() < 0.4:
            arrays = sorted({"X0", *sources, target})
            lines.append(
                f"    def s{stage}({', '.join(f'{name}: int32[3, 4]' for name in arrays)}):"
            )
            body = [*(f"    {line}" for line in body), f"s{stage}({', '.join(arrays)})"]
        lines += [f"    {line}" for line in body]
    return "\n".join(lines), count


def test_random_pipelines_keep_their_results():
    direct = 0
    for seed in range(200):
        draw = random.Random(seed)
        source, count = random_pipeline(draw)
        original, s = allo.customize(source), allo.customize(source)
        for stage in range(1, count):
            if draw.random() < 0.8:
                s.to(f"X{stage}", f"s{stage + 1}")
        direct += sum(request.achieved for request in s.requests() if request.primitive == "to")
        inputs = [integers(3, 4, seed=seed), integers(3, 4)]
        got = outcome(allo.Schedule(with_streams(s.module)), inputs, "interpreter")
        assert got == outcome(original, inputs, "interpreter"), f"{source}\n{s}"
    assert direct > 30


def test_depths_that_are_too_small_are_reported():
    def kernel(A: int32[8], D: int32[8]):
        B: int32[8]
        C: int32[8]
        for i in range(8):
            B[i] = A[i] + 1
        for j in range(8, name="reverse"):
            C[j] = B[7 - j]
        for k in range(8, name="join"):
            D[k] = B[k] + C[k]

    s = allo.customize(kernel)
    s.to(s.C, "join")
    s.to(s.B, "reverse", depth=1)
    assert_unchanged(s, kernel, integers(8), integers(8), targets=TARGETS)
    s.to(s.B, "join", depth=1)
    with pytest.raises(allo.DeadlockError):
        s.build(target="simulator")(integers(8), integers(8))


def test_stages_that_share_other_data_take_turns():
    def kernel(A: int32[8]):
        B: int32[8]
        for i in range(8):
            B[i] = A[7 - i]
        for j in range(8, name="back"):
            A[j] = B[j]

    s = allo.customize(kernel)
    s.to(s.B, "back", depth=1)
    assert "take turns" in streamed(s)["B"]
    assert_unchanged(s, kernel, integers(8), targets=TARGETS)


def test_streams_beside_results_state_and_scalars():
    def ramp(step: int32) -> int32[6]:
        made: int32[6]
        for n in range(6):
            made[n] = n * step
        return made

    def kernel(A: int32[6], scale: int32) -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        R = ramp(scale + 1)
        B: int32[6]
        for i in range(6, name="mix"):
            B[i] = A[i] * scale + R[i] + calls
        total: int32 = 0
        for j in range(6, name="sum"):
            total += B[j]
        return total

    s = allo.customize(kernel)
    s.to(s.R, "mix")
    s.to(s.B, "sum", depth=1)
    A = integers(6)
    for run in (s.build(target="simulator"), s.build(target="vhls", mode="csim")):
        assert [run(A, 2), run(A, 2)] == [2 * A.sum() + 45 + 6 * calls for calls in (1, 2)]


def test_a_kernel_of_a_region_can_stream_inside():
    @df.region()
    def top(A: int32[8], D: int32[8]):
        pipe: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[A])
        def source(given: int32[8]):
            B: int32[8]
            for i in range(8):
                B[i] = given[i] + 1
            for j in range(8, name="send"):
                pipe.put(B[j] * 2)

        @df.kernel(mapping=[1], args=[D])
        def sink(taken: int32[8]):
            for k in range(8):
                taken[k] = pipe.get()

    s = df.customize(top)
    s.to("source_0:B", "send", depth=1)
    for options in ({"target": "simulator"}, {"target": "vhls", "mode": "csim"}):
        D = np.zeros(8, np.int32)
        s.build(**options)(integers(8), D)
        assert_array_equal(D, 2 * integers(8) + 2)


def test_an_array_too_large_to_trace_travels_through_copies():
    def kernel(A: int32[1 << 15, 1 << 14], C: int32[1 << 15, 1 << 14]):
        B: int32[1 << 15, 1 << 14]
        for i, j in allo.grid(1 << 15, 1 << 14):
            B[i, j] = A[i, j]
        for k, m in allo.grid(1 << 15, 1 << 14):
            C[k, m] = B[k, m]

    s = allo.customize(kernel)
    s.to(s.B, "C", depth=2)
    assert "B_received" in s.build("vhls").hls_code
