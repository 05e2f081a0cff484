"""Integer variables that start as literals never wrap, so the same text in Python is the answer.

The programs sit near the edges of int32 and int64, where a bound that is off by one would show.
"""

from random import Random

import numpy as np
import pytest

import alluvion as allo
from tests.differential import kinds, seeds
from tests.differential.programs import HEADER

NAMES = ["a", "b", "c"]
EDGES = [0, 0, 1, -1, 2**31 - 1, -(2**31), 2**31 - 9, 2**30, 2**63 - 1]
SIZE = 3


class Writer:
    def __init__(self, seed):
        self.random = random = Random(seed)
        widths = [8, 16, 30, 31, 32, 62, 64]
        self.kinds = [kinds.integer(random.choice(widths), random.random() < 0.6) for _ in "XY"]
        self.lines = [f"    {name} = {random.choice(EDGES)}" for name in NAMES]
        self.lines.append(f"    pair = [0, {random.choice(EDGES)}]")
        for _ in range(3):
            self.statement(1, [])

    def variable(self):
        return self.random.choice([*NAMES, *NAMES, "pair[0]", "pair[X[0] & 1]"])

    def term(self, counters):
        index = self.random.choice([*counters, "0"])
        data = [f"X[{index}]", f"Y[{index}]", f"X[{index}] * Y[{index}]", f"X[{index}] > 0"]
        return f"({self.random.choice([*data, index, 1, 3, 2**29, self.variable()])})"

    def statement(self, depth, counters):
        random, indent = self.random, "    " * depth
        name, other, term = self.variable(), self.variable(), self.term(counters)
        order = random.choice(["<", "<=", ">", ">="])
        blocks = [
            [f"for i{depth} in range({SIZE}):"],
            [f"if {name} {order} {random.choice([term, *EDGES])}:"],
            [f"k{depth} = {2**31 - 3}", f"while k{depth} <= {2**31 - random.randint(1, 2)}:"],
        ]
        if depth < 3 and random.random() < 0.6:
            heading = random.choice(blocks)
            self.lines += [indent + line for line in heading]
            inner = [*counters, f"i{depth}"] if heading[0].startswith("for") else counters
            for _ in range(random.randint(1, 2)):
                self.statement(depth + 1, inner)
            if len(heading) > 1:
                self.lines += [f"{indent}    k{depth} += 1", f"{indent}{other} += k{depth}"]
            return
        forms = [
            *[f"{name} += {term}"] * 3,
            f"{name} -= {term}",
            f"{name} = {term}",
            f"{name} = max({name}, {term})",
            f"{name} = {name} + {term} if {other} > 0 else {name}",
            f"{name} = ({name} + {term}) % 1000",
            f"{name}, {other} = {other}, {name} + {term}",
        ]
        self.lines.append(indent + random.choice(forms))

    def arguments(self):
        edges = [[*kind.raw_range, kind.raw_value(self.random)] for kind in self.kinds]
        return [[self.random.choice(each) for _ in range(SIZE)] for each in edges]


@pytest.mark.parametrize("seed", seeds(60))
def test_python_agrees(seed):
    writer = Writer(seed)
    # A narrow result lets the passes drop high bits, and a wide one shows them all.
    width = writer.random.choice([32, 64, 200])
    body = "\n".join([*writer.lines, "    return [a, b, c, pair[0], pair[1]]\n"])
    X, Y = (kind.annotation([SIZE]) for kind in writer.kinds)
    source = f"{HEADER}def kernel(X: {X}, Y: {Y}) -> Int({width})[5]:\n{body}"
    schedule = allo.customize(source.replace("return [", "out: Int(200)[5] = [") + "    return out")
    narrowed = allo.Schedule(schedule.module.run_passes(["simplify", "narrow-widths"]))
    runs = [schedule.build(), schedule.build("interpreter"), narrowed.build("interpreter")]
    names = {}
    exec(f"def kernel(X, Y):\n{body}", names)
    for _ in range(6):
        arguments, half = writer.arguments(), 1 << width - 1
        wanted = [(value + half) % (2 * half) - half for value in names["kernel"](*arguments)]
        for run in runs:
            assert np.asarray(run(*arguments)).tolist() == wanted, f"{source}\non {arguments}"
