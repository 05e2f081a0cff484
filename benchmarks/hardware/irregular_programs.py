"""Whole algorithms whose loops have hazards, in their natural form, with their inputs.

No choice of the compiler's was made with those of `held_out` in view, and they have no goals.
"""

import math

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import Stream, UInt, float32, int32, uint8, uint32
from benchmarks.hardware.irregular import Case

NODES, EDGES = 200, 1000
LOAD, IMMEDIATE, UPPER_PC, STORE, REGISTER, UPPER = 0x03, 0x13, 0x17, 0x23, 0x33, 0x37
BRANCH, JUMP_REGISTER, JUMP = 0x63, 0x67, 0x6F


def breadth_first(
    starts: int32[NODES + 1], targets: int32[EDGES], level: int32[NODES], queue: int32[NODES]
):
    head, tail = 0, 1
    queue[0], level[0] = 0, 0
    while head < tail:
        u = queue[head]
        head += 1
        for k in range(starts[u], starts[u + 1]):
            v = targets[k]
            if level[v] < 0:
                level[v] = level[u] + 1
                queue[tail] = v
                tail += 1


def hash_join(build: uint32[256], probe: uint32[1024], match: int32[1024]):
    keys: uint32[1024] = 0
    rows: int32[1024] = 0
    for i in range(256):
        slot: UInt(10) = uint32(build[i] * 0x9E3779B1) >> 22
        while keys[slot] != 0:
            slot += 1
        keys[slot] = build[i]
        rows[slot] = i
    for j in range(1024):
        slot: UInt(10) = uint32(probe[j] * 0x9E3779B1) >> 22
        while keys[slot] != 0 and keys[slot] != probe[j]:
            slot += 1
        match[j] = rows[slot] if keys[slot] != 0 else -1


def arithmetic(kind: UInt(3), other: bool, a: int32, b: int32) -> int32:
    if kind == 0:
        return a - b if other else a + b
    elif kind == 1:
        return a << b[0:5]
    elif kind == 2:
        return a < b
    elif kind == 3:
        return uint32(a) < uint32(b)
    elif kind == 4:
        return a ^ b
    elif kind == 5:
        return a >> b[0:5] if other else int32(uint32(a) >> b[0:5])
    elif kind == 6:
        return a | b
    return a & b


def rv32i(code: uint32[256], data: int32[256]) -> int32:
    """With loads and stores of words only. Any other instruction ends the run."""
    x: int32[32] = 0
    pc: uint32 = 0
    while True:
        word = code[pc >> 2]
        opcode, rd, kind = word[0:7], word[7:12], word[12:15]
        a, b, constant, sign = x[word[15:20]], x[word[20:25]], int32(word) >> 20, int32(word) >> 31
        target: uint32 = pc + 4
        result: int32 = pc + 4
        if opcode in (IMMEDIATE, REGISTER):
            other = word[30] and (opcode == REGISTER or kind == 5)
            result = arithmetic(kind, other, a, b if opcode == REGISTER else constant)
        elif opcode in (UPPER, UPPER_PC):
            result = (word & 0xFFFFF000) + (pc if opcode == UPPER_PC else 0)
        elif opcode == LOAD:
            result = data[(a + constant) >> 2]
        elif opcode == STORE:
            data[(a + (constant & ~31 | rd)) >> 2] = b
        elif opcode == BRANCH:
            holds = a == b if kind < 4 else (a < b if kind < 6 else uint32(a) < uint32(b))
            if holds != kind[0]:
                high = sign << 12 | int32(word[7]) << 11
                target = pc + (high | int32(word[25:31]) << 5 | int32(word[8:12]) << 1)
        elif opcode == JUMP:
            high = sign << 20 | int32(word[12:20]) << 12
            target = pc + (high | int32(word[20]) << 11 | int32(word[21:31]) << 1)
        elif opcode == JUMP_REGISTER:
            target = (a + constant) & ~1
        else:
            break
        if rd and opcode not in (STORE, BRANCH):
            x[rd] = result
        pc = target
    return x[10]


@df.region()
def running_total(samples: float32[1000], totals: float32[1000]):
    """Few samples are added, and every total is sent on."""
    source: Stream[float32, 2]
    sink: Stream[float32, 2]

    @df.kernel(args=[samples])
    def feed(own: float32[1000]):
        for n in range(1000):
            source.put(own[n])

    @df.kernel()
    def add():
        total: float32 = 0.0
        for _ in range(1000):
            sample = source.get()
            if sample > 0:
                total += sample
            sink.put(total)

    @df.kernel(args=[totals])
    def drain(own: float32[1000]):
        for n in range(1000):
            own[n] = sink.get()


def mandelbrot(points: float32[256, 2], counts: int32[256]):
    for n in range(256):
        real, imaginary = points[n, 0], points[n, 1]
        x: float32 = 0.0
        y: float32 = 0.0
        count: int32 = 0
        while count < 20 and x * x + y * y < 4.0:
            x, y = x * x - y * y + real, 2.0 * x * y + imaginary
            count += 1
        counts[n] = count


def binary_searches(table: int32[1024], keys: int32[200], places: int32[200]):
    for n in range(200):
        low: int32 = 0
        high: int32 = 1024
        while low < high:
            middle = (low + high) >> 1
            if table[middle] < keys[n]:
                low = middle + 1
            else:
                high = middle
        places[n] = low


def tree_inference(tree: int32[255, 2], samples: int32[100, 8], leaves: int32[100]):
    for n in range(100):
        node: int32 = 0
        while node < 255:
            node = 2 * node + (1 if samples[n, tree[node, 0]] < tree[node, 1] else 2)
        leaves[n] = node - 255


def relax_edges(
    starts: int32[NODES + 1], targets: int32[EDGES], lengths: int32[EDGES], distance: int32[NODES]
):
    """One round of Bellman and Ford's shortest paths."""
    for u in range(NODES):
        for k in range(starts[u], starts[u + 1]):
            v = targets[k]
            if distance[u] + lengths[k] < distance[v]:
                distance[v] = distance[u] + lengths[k]


def merge(left: int32[501], right: int32[501], merged: int32[1000]):
    """Each list ends with a sentinel."""
    i, j = 0, 0
    for n in range(1000):
        if left[i] <= right[j]:
            merged[n] = left[i]
            i += 1
        else:
            merged[n] = right[j]
            j += 1


def unescape(text: uint8[1001], plain: uint8[1000]):
    n, length = 0, 0
    while n < 1000:
        if text[n] == 92:
            n += 1
        plain[length] = text[n]
        n += 1
        length += 1


def leaky_peak(samples: float32[1000], peaks: float32[1000]):
    peak: float32 = 0.0
    for n in range(1000):
        if samples[n] > peak:
            peak = 0.5 * (peak + samples[n])
        peaks[n] = peak


def sparse_graph(draw: np.random.Generator) -> list[np.ndarray]:
    starts = [0, *np.sort(draw.integers(0, EDGES + 1, NODES - 1)), EDGES]
    return [np.array(each, np.int32) for each in (starts, draw.integers(0, NODES, EDGES))]


def goals() -> dict[str, Case]:
    draw = np.random.default_rng(0)
    graph = [*sparse_graph(draw), np.full(NODES, -1, np.int32), np.zeros(NODES, np.int32)]
    pool = draw.choice(2**31 - 1, 512, replace=False).astype(np.uint32) + 1
    tables = [pool[:256], draw.choice(pool, 1024), np.zeros(1024, np.int32)]
    # It adds the numbers from 100 down to 1, and stores and loads their sum.
    program = [0x06400093, 0x00150533, 0xFFF08093, 0xFE009CE3, 0x00A02023, 0x00002503, 0x00000073]
    memories = [np.array(program + [0] * 249, np.uint32), np.zeros(256, np.int32)]
    rare = np.where(np.arange(1000) % 100 == 0, 1.5, 0).astype(np.float32)
    return {
        "Breadth-first search": Case(breadth_first, graph, EDGES, 2000),
        "Hash join": Case(hash_join, tables, 1280, 3840),
        "RV32I": Case(rv32i, memories, 304, 792),
        "Rare sum between streams": Case(running_total, [rare, 0 * rare], 1000, 1150),
    }


def held_out() -> dict[str, Case]:
    draw = np.random.default_rng(1)

    def ints(high: int, *shape: int) -> np.ndarray:
        return draw.integers(0, high, shape, np.int32)

    def floats(*shape: int) -> np.ndarray:
        return draw.uniform(-1.5, 1, shape).astype(np.float32)

    def case(kernel, items: int, *arguments: np.ndarray) -> Case:
        return Case(kernel, list(arguments), items, math.inf)

    lists = [np.append(np.sort(ints(9999, 500)), np.int32(9999)) for _ in range(2)]
    table, tree = np.sort(ints(9999, 1024)), np.stack([ints(8, 255), ints(99, 255)], axis=1)
    text = np.where(ints(20, 1001) == 0, 92, 65).astype(np.uint8)
    edges = [*sparse_graph(draw), ints(9, EDGES), ints(99, NODES)]
    return {
        "Mandelbrot": case(mandelbrot, 256, floats(256, 2), ints(1, 256)),
        "Binary searches": case(binary_searches, 200, table, ints(9999, 200), ints(1, 200)),
        "Decision tree": case(tree_inference, 100, tree, ints(99, 100, 8), ints(1, 100)),
        "Relaxing edges": case(relax_edges, EDGES, *edges),
        "Merge of random lists": case(merge, 1000, *lists, ints(1, 1000)),
        "Unescaping": case(unescape, 1000, text, np.zeros(1000, np.uint8)),
        "Peak follower": case(leaky_peak, 1000, floats(1000), floats(1000)),
    }
