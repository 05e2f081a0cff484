"""What a region can say, on the interpreter and on the simulator."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    ConstExpr,
    Fixed,
    Stateful,
    Stream,
    Struct,
    UInt,
    bfloat16,
    float32,
    int8,
    int32,
)
from alluvion.memory import Layout

S, R = Layout.Shard, Layout.Replicate


def result(module, *inputs, shape, dtype=np.int32):
    out = np.zeros(shape, dtype)
    module(*inputs, out)
    return out


def test_instances_share_a_function_for_each_compile_time_outcome(build):
    @df.region()
    def top(out: int32[6, 5]):
        @df.kernel(mapping=[6, 5], args=[out])
        def cell(o: int32[6, 5]):
            i, j = df.get_pid()
            row = i + 1
            with allo.meta_if(row in {1, 6} or j == 0):
                o[i, j] = -j
            with allo.meta_else():
                parity: ConstExpr[int32] = (i + j) % 2
                o[i, j] = 10 * row + j + 100 * parity

    i, j = np.indices((6, 5))
    expected = np.where((i % 5 == 0) | (j == 0), -j, 10 * (i + 1) + j + 100 * ((i + j) % 2))
    assert_array_equal(result(build(top), shape=(6, 5)), expected)
    assert str(df.customize(top).module).count("func.func") == 4


def scaled[Factor](x: int32) -> int32:
    return x * Factor


def test_position_as_a_template_argument_a_size_and_a_python_argument(build):
    def triangle(n):
        return n * (n + 1) // 2

    @df.region()
    def top(out: int32[4]):
        @df.kernel(mapping=[4], args=[out])
        def cell(o: int32[4]):
            i = df.get_pid()
            ones: int32[i + 1] = 1
            with allo.meta_for(i + 1) as n:
                o[i] += scaled[i](ones[n])
            o[i] += 100 * triangle(i)

    assert_array_equal(result(build(top), shape=4), [0, 102, 306, 612])


def test_a_schedule_singles_out_one_instance():
    @df.region()
    def top(out: int32[3, 8]):
        @df.kernel(mapping=[3], args=[out])
        def row(o: int32[3, 8]):
            for k in range(8):
                o[df.get_pid(), k] = k

    schedule = df.customize(top)
    schedule.split("row_1:k", 4)
    text = str(schedule.module)
    assert text.count("func.func") == 3 and text.count('"k.outer"') == 1
    assert_array_equal(result(schedule.build("simulator"), shape=(3, 8)), [range(8)] * 3)
    assert "pipeline_ii" in str(df.customize(top, opt_default=True).module)


def count_calls() -> int32:
    calls: int32 @ Stateful = 0
    calls += 1
    return calls


def test_each_instance_has_its_own_state(build_everywhere):
    @df.region()
    def top(out: int32[3]):
        @df.kernel(mapping=[3], args=[out])
        def cell(o: int32[3]):
            i = df.get_pid()
            total: int32 @ Stateful = 100
            total += i
            o[i] = total + 1000 * count_calls()

    module = build_everywhere(top)
    assert_array_equal(result(module, shape=3), [1100, 1101, 1102])
    assert_array_equal(result(module, shape=3), [2100, 2102, 2104])


def test_items_of_every_kind(build_everywhere):
    Pair = Struct({"tag": int8, "level": Fixed(12, 4)})

    @df.region()
    def top(out: float32[20, 4]):
        pairs: Stream[Pair, 2]
        wide: Stream[UInt(200), 3]
        halves: Stream[bfloat16, 1]
        blocks: Stream[Fixed(10, 2)[2, 3], 2]

        @df.kernel()
        def send():
            block: Fixed(10, 2)[2, 3] = 0
            for n in range(20):
                pairs.put({"tag": -n, "level": n * 0.25})
                wide.put(UInt(200)(n) << 190)
                halves.put(n + 0.5)
                block[1, 2] += 0.75
                blocks.put(block)

        @df.kernel(args=[out])
        def receive(o: float32[20, 4]):
            for n in range(20):
                pair = pairs.get()
                o[n, 0] = pair.tag + pair.level
                o[n, 1] = wide.get() >> 190
                o[n, 2] = allo.sqrt(float32(halves.get()))
                o[n, 3] = blocks.get()[1, 2]

    n = np.arange(20, dtype=np.float32)
    expected = np.stack([-0.75 * n, n, np.sqrt(n + np.float32(0.5)), 0.75 * (n + 1)], axis=1)
    assert_array_equal(result(build_everywhere(top), shape=(20, 4), dtype=np.float32), expected)


def test_large_local_arrays_belong_to_their_instance(build):
    @df.region()
    def top(out: int32[1]):
        link: Stream[int32, 1][4]

        @df.kernel(mapping=[4])
        def hold():
            i = df.get_pid()
            kept: int32[6000]
            kept[5999 - i] = i + 1
            for n in range(4):
                link[i].put(kept[5999 - n])

        @df.kernel(args=[out])
        def add(o: int32[1]):
            for n, i in allo.grid(4, 4):
                o[0] += link[i].get() * 10**n

    assert_array_equal(result(build(top), shape=1), [4321])


def test_gather_scatter_and_layouts(build_everywhere):
    @df.region()
    def top(A: int32[4, 6], B: int32[4, 6], C: int32[4, 6]):
        down: Stream[int32[6], 1][2, 2]
        up: Stream[int32[6], 1][4]

        @df.kernel(args=[A])
        def deal(a: int32[4, 6]):
            df.scatter(a, down[:, :])

        @df.kernel(mapping=[2, 2], args=[A, C])
        def work(a: int32[4, 6] @ [S(1), R], c: int32[4, 6] @ Layout([S(1), S(0)])):
            i, j = df.get_pid()
            up[2 * i + j].put(down[i, j].get() + 1)
            c[:, :] = a[:, 0:3] * (i + 1)

        @df.kernel(args=[B])
        def collect(b: int32[4, 6]):
            b[0:2] = df.gather([up[1], up[0]])
            b[2:] = df.gather(up[2:])

    A = np.arange(24, dtype=np.int32).reshape(4, 6)
    B, C = np.zeros_like(A), np.zeros_like(A)
    build_everywhere(top)(A, B, C)
    assert_array_equal(B, A[[1, 0, 2, 3]] + 1)
    assert_array_equal(C, np.hstack([A[:, :3], 2 * A[:, :3]]))


def next_odd(source: Stream[int32, 2]) -> int32:
    for attempt in range(10):
        item = source.get()
        if item % 2:
            return item
    return -1


def test_functions_that_block(build_everywhere):
    @df.region()
    def top(limit: int32, out: int32[2, 3]):
        link: Stream[int32, 2][2]

        def send(value: int32):
            for lane in range(2):
                link[lane].put(value + 100 * lane)

        @df.kernel()
        def count():
            for n in range(limit):
                send(n)

        @df.kernel(mapping=[2], args=[out])
        def pick(o: int32[2, 3]):
            for n in range(3):
                o[df.get_pid(), n] = next_odd(link[df.get_pid()])

    assert_array_equal(result(build_everywhere(top), 6, shape=(2, 3)), [[1, 3, 5], [101, 103, 105]])


@df.region()
def add_constant[N, Amount](values: int32[N]):
    link: Stream[int32, 2]
    copy: int32[N] = values

    @df.kernel(args=[copy])
    def send(v: int32[N]):
        for n in range(N):
            link.put(v[n])

    @df.kernel(args=[values])
    def receive(v: int32[N]):
        for n in range(N):
            v[n] = link.get() + Amount


def test_a_region_in_a_loop_in_a_plain_function_and_in_a_kernel(build_everywhere):
    def repeat(values: int32[5]):
        for n in range(3):
            add_constant[5, 10](values)

    @df.region()
    def top(out: int32[2, 5]):
        @df.kernel(mapping=[2], args=[out])
        def cell(o: int32[2, 5]):
            repeat(o[df.get_pid()])
            add_constant[5, 1](o[df.get_pid()])

    assert_array_equal(result(build_everywhere(repeat), shape=5), [30] * 5)
    assert_array_equal(result(build_everywhere(top), shape=(2, 5)), [[31] * 5] * 2)
    assert_array_equal(result(build_everywhere(add_constant, instantiate=[2, 7]), shape=2), [7, 7])


@df.region()
def double_twice(source: Stream[int32, 2], target: Stream[int32, 2]):
    middle: Stream[int32, 1]

    @df.kernel()
    def first():
        for n in range(50):
            middle.put(2 * source.get())

    @df.kernel()
    def second():
        for n in range(50):
            target.put(2 * middle.get())


def test_regions_joined_by_streams_in_a_feedback_loop(build_everywhere):
    @df.region()
    def top(out: int32[1]):
        link: Stream[int32, 2][3]
        with allo.meta_for(2) as stage:
            double_twice(link[stage], link[stage + 1])

        @df.kernel(args=[out])
        def drive(o: int32[1]):
            for n in range(50):
                link[0].put(o[0] % 1000 + 1)
                o[0] = link[2].get()

    value = 0
    for _ in range(50):
        value = 16 * (value % 1000 + 1)
    assert_array_equal(result(build_everywhere(top), shape=1), [value])


def test_calls_that_do_not_block_are_fair_and_repeatable():
    @df.region()
    def top(order: int32[12]):
        lanes: Stream[int32, 2][3]

        @df.kernel(mapping=[3])
        def send():
            i = df.get_pid()
            for n in range(4):
                while not lanes[i].try_put(10 * i + n):
                    pass

        @df.kernel(args=[order])
        def arbitrate(o: int32[12]):
            taken: int32 = 0
            while taken < 12:
                for lane in range(3):
                    item, got = lanes[lane].try_get()
                    if got:
                        o[taken] = item
                        taken += 1

    orders = [
        result(df.build(top, target=t), shape=12) for t in ("interpreter", "simulator", "vhls")
    ]
    assert_array_equal(orders[1:], [orders[0]] * 2)
    assert_array_equal(orders[0], [10 * i + n for n in range(4) for i in range(3)])


def test_prints_come_in_the_order_of_the_declared_depths(build, capsys):
    @df.region()
    def top():
        link: Stream[int32, 1]

        @df.kernel()
        def send():
            for n in range(10):
                link.put(n)
                print("put", end=" ")

        @df.kernel()
        def receive():
            for n in range(10):
                print(link.get(), end=" ")

    build(top)()
    assert capsys.readouterr().out == "".join(f"put {n} " for n in range(10))


STREAM_MODULE = """
module {
  func.func @producer_0(%arg0: memref<4x4xf32>, %arg1: !allo.stream<f32, 2>) {
    affine.for %i = 0 to 4 {
      affine.for %j = 0 to 4 {
        %0 = affine.load %arg0[%i, %j] : memref<4x4xf32>
        allo.stream_put(%arg1, %0) : !allo.stream<f32, 2> contains f32
      }
    }
    return
  }
  func.func @consumer_0(%arg0: memref<4x4xf32>, %arg1: !allo.stream<f32, 2>) {
    %one = arith.constant 1.000000e+00 : f32
    affine.for %i = 0 to 4 {
      affine.for %j = 0 to 4 {
        %0 = allo.stream_get(%arg1) : !allo.stream<f32, 2> -> f32
        %1 = arith.addf %0, %one : f32
        affine.store %1, %arg0[%i, %j] : memref<4x4xf32>
      }
    }
    return
  }
  func.func @top(%arg0: memref<4x4xf32>, %arg1: memref<4x4xf32>) attributes {dataflow} {
    %0 = allo.stream_construct() : !allo.stream<f32, 2>
    call @consumer_0(%arg1, %0) : (memref<4x4xf32>, !allo.stream<f32, 2>) -> ()
    call @producer_0(%arg0, %0) : (memref<4x4xf32>, !allo.stream<f32, 2>) -> ()
    return
  }
}
"""


@pytest.mark.parametrize("target", ["interpreter", "simulator"])
def test_regions_in_ir_text(target):
    A = np.arange(16, dtype=np.float32).reshape(4, 4)
    module = allo.Schedule(allo.Module.parse(STREAM_MODULE)).build(target)
    assert_array_equal(result(module, A, shape=(4, 4), dtype=np.float32), A + 1)

    text = str(df.customize(add_constant, instantiate=[3, 4]).module)
    assert str(allo.Module.parse(text)) == text
    module = allo.Schedule(allo.Module.parse(text)).build(target)
    assert_array_equal(result(module, shape=3), [4, 4, 4])


def test_sixteen_thousand_kernels():
    @df.region()
    def top(out: int32[128]):
        link: Stream[int32, 1][128, 127]

        @df.kernel(mapping=[128, 128], args=[out])
        def cell(o: int32[128]):
            i, j = df.get_pid()
            with allo.meta_if(j == 127):
                link[i, j - 1].put(i)
            with allo.meta_elif(j > 0):
                link[i, j - 1].put(link[i, j].get() + j)
            with allo.meta_else():
                o[i] = link[i, 0].get()

    expected = np.arange(128) + sum(range(127))
    assert_array_equal(result(df.build(top, target="simulator"), shape=128), expected)
