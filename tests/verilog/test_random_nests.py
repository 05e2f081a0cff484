"""Random nests whose rows vary in length and whose trips depend on one another. A distance that is
measured too long lets a load overtake a store, and gives other bits than the CPU."""

import random

import pytest

import alluvion as allo
from alluvion.ir.types import int32, uint8
from tests.differential import seeds
from tests.verilog.test_scheduling import run

# `{outer}` is a counter around the loop. No counter passes 6, so every subscript is in range.
RANGES = [
    *("2", "3", "4", "1, 6, 2", "3, -1, -1", "n % 4"),
    *("{outer}", "{outer} + 1", "{outer}, 4", "{outer} + 1, 4", "4 - {outer} // 2"),
    *("min({outer} + 1, 3)", "max({outer} - 1, 0), min({outer} + 2, 5)"),
]


def element(generator, counters):
    used = generator.sample(counters, generator.randint(0, len(counters)))
    terms = [f"{generator.choice([1, 1, 1, 2, 3, -1])} * {counter}" for counter in used]
    index = " + ".join([*terms, str(generator.randint(24, 27))])
    index = f"({index}) % 7" if generator.random() < 0.2 else index
    return f"{generator.choice('AAB')}[{index}]"


def statement(generator, counters):
    target, first, second, tested = (element(generator, counters) for _ in range(4))
    line = generator.choice(
        [
            f"{target} = {first} * {second} + {counters[-1]} + 1",
            f"{target} = {first} * total + 1",
            f"{target} += {first} + 1",
            f"total = total * 3 + {first}",
        ]
    )
    comparison = f"{counters[-1]} {generator.choice(['==', '<', '>'])} {counters[0]} // 2"
    guard = generator.choice(["", "", "", "", f"if {tested} & 1: ", f"if {comparison}: "])
    return guard + line


def nest(generator, counters, depth, statements):
    outer, counters = generator.choice(counters or ["1"]), [*counters, "ijk"[len(counters)]]
    if depth == 1:
        body = [statement(generator, counters) for _ in range(statements)]
    else:
        before, after = (
            [statement(generator, counters)] * (generator.random() < 0.3) for _ in range(2)
        )
        body = [*before, *nest(generator, counters, depth - 1, statements), *after]
    head = f"for {counters[-1]} in range({generator.choice(RANGES).format(outer=outer)}):"
    return [head, *(f"    {line}" for line in body)]


@pytest.mark.parametrize("seed", seeds(16))
def test_dependences_between_trips_are_kept(seed):
    generator = random.Random(seed)
    # A long body has too many accesses to compare in pairs.
    depth, statements = (1, 150) if seed % 16 == 0 else (generator.randint(2, 3), 1 + seed % 2)
    body = ["total: int32 = 1", *nest(generator, [], depth, statements), "return total"]
    head = "def kernel(A: int32[96], B: int32[96], n: uint8) -> int32:"
    source = "\n    ".join([head, *body])
    print(source)
    s = allo.customize(source, global_vars={"int32": int32, "uint8": uint8})
    if generator.random() < 0.4:
        kind = generator.choice([allo.Partition.Cyclic, allo.Partition.Block])
        s.partition(s.A, kind, dim=1, factor=generator.randint(2, 4))
    run(s, frequency=generator.choice([30, 100, 250]))
