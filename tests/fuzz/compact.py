"""Short designs with many kinds of operation and attribute, so that a mutation often meets one."""

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, Stateful, Stream, UInt, float32, int8, int32


def helper(row: int8[4], x: int8) -> int8:
    calls: int8 @ Stateful = 3
    calls += 1
    if x > calls:
        return row[0]
    return x


def annotated(A: int8[4, 6], B: int8[4]):
    table: int8[4] = [1, 2, 3, 5]
    for i in range(1, 4, 2):
        for j in range(6):
            A[i, (j + 1) % 6] = table[j // 2]
    for k in range(4):
        B[k] = helper(table, B[k])


def control(n: int32, x: float32, q: Fixed(8, 3)) -> UInt(5):
    while n > 0:
        n >>= 1
        if n == 5:
            break
    assert x > 0, f"x is {x}"
    print("q", q * q)
    return n[0:5]


@df.region()
def network(A: int8[2], B: int8[2]):
    lanes: Stream[int8, 2][2]
    blocks: Stream[int8[2], 3]

    @df.kernel(mapping=[2])
    def source():
        i = df.get_pid()
        lanes[i].put(A[i])

    @df.kernel(mapping=[1])
    def gather():
        block: int8[2]
        for i in range(2):
            block[i] = lanes[i].get()
        blocks.put(block)

    @df.kernel(mapping=[1])
    def sink():
        B[:] = blocks.get()


def produce(A: int8[4], B: int8[4]):
    middle: int8[4]
    for i in range(4):
        middle[i] = A[i]
    for j in range(4):
        B[j] = middle[j]


def schedules():
    loops, streamed = allo.customize(annotated), allo.customize(produce)
    loops.partition("A", allo.Partition.Block, dim=2, factor=3)
    loops.partition("B", allo.Partition.Cyclic, dim=1, factor=2)
    loops.unroll("j", 2)
    loops.pipeline("k", 2)
    loops.parallel("i")
    streamed.to("middle", "S_j_1", depth=2)
    return [loops, streamed, allo.customize(control), allo.customize(network)]
