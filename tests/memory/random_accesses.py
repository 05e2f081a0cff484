"""Seeded random kernels over arrays in external memory, with the options of their builds.

Their loops go in order, backwards, by column, through windows, by rows of data-dependent length
and where data says. Many read what they have just written.
"""

import random
from textwrap import indent

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir import types

NAMES = {"allo": allo, "df": df, **vars(types)}
ELEMENTS = ["uint8", "int16", "int32", "int32", "int64"]
ROWS = 7


def scheduled(source, unrolled):
    """A shrunk source may have lost some of the loops."""
    s = allo.customize(source, global_vars=NAMES)
    for loop, factor in unrolled:
        if f"{loop} in " in source:
            s.unroll(loop, factor)
    return s


class AccessWriter:
    """`A` and `B` are matrices and `X` and `Y` vectors. `I` has subscripts of the vectors, and `P`
    the starts of some rows in them."""

    def __init__(self, seed):
        self.pick = pick = random.Random(seed)
        self.length, self.columns = pick.choice([37, 64, 90]), pick.choice([18, 21, 32])
        self.elements = {name: pick.choice(ELEMENTS) for name in "ABXY"}
        self.is_open, self.is_region = pick.random() < 0.4, pick.random() < 0.25
        self.loops, self.schedule = 0, []
        self.text = self.source()

    def counter(self, may_unroll=True):
        self.loops += 1
        name = f"n{self.loops}"
        if may_unroll and not self.is_region and self.pick.random() < 0.35:
            self.schedule.append((name, self.pick.choice([2, 3, 4, 8, 16])))
        return name

    def place(self, n, reach):
        """A subscript of a vector, for a counter from 0 to the length less `reach`."""
        near = f"{n} + {self.pick.randrange(reach)}"
        others = [
            f"{self.length - 1} - {n}",
            f"I[{n}]",
            f"I[I[{near}]]",
            f"{n} // 3",
            f"({n} * 5) % {self.length}",
            str(self.pick.randrange(self.length)),
            f"(X[{n}] & 31)",
        ]
        return (
            self.pick.choice([n, near]) if self.pick.random() < 0.65 else self.pick.choice(others)
        )

    def cell(self, i, j):
        near = f"{i} + {self.pick.randrange(3)}, {j} + {self.pick.randrange(3)}"
        others = [
            f"{i}, {self.columns - 1} - {j}",
            f"{j} % {ROWS}, {i}",
            f"{i}, 0",
            f"0, {j}",
            f"{i}, I[{j}] % {self.columns}",
        ]
        chance = self.pick.random()
        return f"{i}, {j}" if chance < 0.4 else near if chance < 0.8 else self.pick.choice(others)

    def statements(self, read, written, count):
        """`read` and `written` give an element."""
        lines = []
        for _ in range(count):
            value = " + ".join(read() for _ in range(self.pick.randint(1, 3)))
            chance = self.pick.random()
            line = f"{written()} {self.pick.choice(['=', '=', '^='])} {value} + total"
            if chance < 0.15:
                line = f"total = total * 3 + {value}"
            if self.pick.random() < 0.25:
                line = f"if {self.pick.choice([read(), read(), 'total'])} & 2:\n    {line}"
            lines.append(line)
        return "\n".join(lines)

    def vector_loop(self):
        n, reach = self.counter(), self.pick.choice([1, 2, 3, 6])
        end = self.pick.choice([str(self.length), "len(X)", "count"])
        start, step = self.pick.choice([(0, 1), (0, 1), (0, 1), (3, 1), (1, 2), (0, 19)])
        body = self.statements(
            lambda: f"{self.pick.choice(self.vectors + 'X')}[{self.place(n, reach)}]",
            lambda: f"{self.pick.choice(self.targets)}[{self.place(n, reach)}]",
            self.pick.randint(1, 2),
        )
        if self.pick.random() < 0.15:
            body += f"\nif {self.pick.choice('XI')}[{n}] & 15 == 3:\n    break"
        return f"for {n} in range({start}, {end} - {reach - 1}, {step}):\n{indent(body, '    ')}"

    def matrix_nest(self):
        i, j = self.counter(False), self.counter()
        body = self.statements(
            lambda: self.pick.choice(
                [f"{self.pick.choice(self.matrices)}[{self.cell(i, j)}]"] * 4 + [f"X[{j}]"]
            ),
            lambda: f"{self.pick.choice(self.matrices[1:] or 'B')}[{self.cell(i, j)}]",
            self.pick.randint(1, 2),
        )
        columns = self.pick.choice([self.columns - 2, self.columns - 2, f"{i} * 3"])
        inner = f"for {j} in range({columns}):\n{indent(body, '    ')}"
        if self.pick.random() < 0.3:
            inner = f"total += A[{i}, 1]\n{inner}\nY[{i}] = total"
        return f"for {i} in range({ROWS - 2}):\n{indent(inner, '    ')}"

    def window(self):
        i, j, r, c = (self.counter(False) for _ in range(4))
        return (
            f"for {i}, {j} in allo.grid({ROWS - 2}, {self.columns - 2}):\n    total = 0\n"
            f"    for {r}, {c} in allo.grid(3, 3):\n"
            f"        total = total * 3 + A[{i} + {r}, {j} + {c}]\n    B[{i}, {j}] = total"
        )

    def ragged_nest(self):
        i, k = self.counter(False), self.counter()
        body = self.statements(
            lambda: f"{self.pick.choice(self.vectors)}[{self.pick.choice([k, f'I[{k}]', i])}]",
            lambda: f"{self.pick.choice(self.targets)}[{self.pick.choice([k, f'I[{k}]', i, i])}]",
            1,
        )
        inner = f"for {k} in range(P[{i}], P[{i} + 1]):\n{indent(body, '    ')}"
        return f"for {i} in range({ROWS}):\n{indent(inner, '    ')}"

    def compaction(self):
        n = self.counter()
        return (
            f"kept = 0\nfor {n} in range(count):\n    if X[{n}] & 3:\n"
            f"        Y[kept] = X[{n}] + {self.pick.choice(['1', 'Y[kept]', 'Y[kept // 2]'])}\n"
            "        kept += 1\ntotal += kept"
        )

    def worklist(self):
        n = self.counter()
        return (
            "head, kept = 0, 1\nY[0] = 1\nwhile head < kept:\n"
            "    row = Y[head] & 3\n    head += 1\n"
            f"    for {n} in range(P[row], P[row + 1]):\n"
            f"        if X[I[{n}]] & 1 and kept < count:\n"
            f"            X[I[{n}]] = X[row] << 1\n"
            f"            Y[kept] = I[{n}]\n            kept += 1"
        )

    def chase(self):
        n = self.counter()
        return f"kept = count - 1\nfor {n} in range(20):\n    kept = I[kept]\n    total += X[kept]"

    def short_loop(self):
        """It is pipelined whole, with a store before a load whose address is slow."""
        n = self.counter(False)
        return (
            f"for {n} in range(8):\n    Y[{n}] = count\n"
            f"    total += Y[({n} + 1) * (count & 1) % 11]"
        )

    def lone(self):
        return f"Y[count - 2] = X[3] + total\ntotal += Y[count - {self.pick.choice([2, 3])}]"

    def body(self, count):
        makers = [self.vector_loop] * 5 + [self.matrix_nest] * 3 + [self.ragged_nest] * 2
        makers += [self.window, self.compaction, self.chase, self.lone, self.short_loop]
        makers += [self.worklist] * (not self.is_region)
        parts = [self.pick.choice(makers)() for _ in range(count)]
        if self.pick.random() < 0.2:
            parts = [f"for _ in range(2):\n{indent(chr(10).join(parts), '    ')}"]
        return "\n".join(["total: int32 = 1", "kept: int32 = 0", *parts, "Y[0] = total"])

    def parameters(self):
        length = "..." if self.is_open else self.length
        shapes = dict.fromkeys("AB", f"{ROWS}, {self.columns}") | dict.fromkeys("XY", length)
        arrays = [f"{name}: {self.elements[name]}[{shape}]" for name, shape in shapes.items()]
        others = [f"I: int32[{length}]", f"P: int32[{ROWS + 1}]", f"Z: int32[{length}]"]
        return ", ".join([*arrays, *others, "count: int32"])

    def source(self):
        self.vectors, self.matrices = (
            self.pick.choice(["X", "XY"]),
            self.pick.choice(["A", "AB", "ABA"]),
        )
        self.targets = self.pick.choice(["Y", "Y", "YX"])
        if not self.is_region:
            head = f"def top({self.parameters()}):"
            return f"{head}\n{indent(self.body(self.pick.randint(1, 3)), '    ')}\n"
        # The others only read `X` and `I`, so nothing races.
        self.targets = "Y"
        kernels = {
            "first": self.body(self.pick.randint(1, 2)),
            "send": f"for n in range(count):\n    items.put(X[{self.place('n', 1)}])",
            "receive": "for n in range(count):\n    item: int32 = items.get()\n"
            f"    Z[n] = item + {self.pick.choice(['I[n]', 'I[item & 31]', 'Z[n // 2]'])}",
        }
        text = f"@df.region()\ndef top({self.parameters()}):\n    items: Stream[int32, 2]\n"
        for name, body in kernels.items():
            text += indent(f"@df.kernel()\ndef {name}():\n{indent(body, '    ')}\n", "    ")
        return text

    def options(self):
        pick = self.pick
        ways = ["stream"] * 6 + ["cache", None] + ["copy"] * (not self.is_open)
        memory = {
            "latency": pick.choice([1, 5, 20, 76]),
            "share": pick.choice([1, 0.875, 0.4]),
            "write_burst": pick.choice([0, 4]),
            "write_latency": pick.choice([1, 9, 56]),
        }
        return {
            "interface": "axi",
            "bus_width": pick.choice([32, 32, 64, 128, 512, None]),
            "ports": {name: "other" for name in "ABXYI" if pick.random() < 0.2},
            "arrays": {name: way for name in "ABXYIPZ" if (way := pick.choice(ways))},
            "memory": memory,
            "frequency": pick.choice([100, 100, 300]),
        }

    def arguments(self, call):
        numbers = np.random.default_rng(call)
        shapes = dict.fromkeys("AB", (ROWS, self.columns)) | dict.fromkeys("XY", self.length)
        arrays = [
            numbers.integers(0, 2**62, shape).astype(self.elements[name])
            for name, shape in shapes.items()
        ]
        # The second call repeats a few addresses over and over.
        subscripts = numbers.integers(0, [self.length, 4][call % 2], self.length, np.int32)
        starts = np.sort(numbers.integers(0, self.length + 1, ROWS + 1, np.int32))
        count = self.length - 5 * call
        return [*arrays, subscripts, starts, np.zeros(self.length, np.int32), count]
