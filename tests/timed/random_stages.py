"""Seeded random functions and loops with `dataflow`, and regions whose streams carry large items.

Stages read earlier arrays in order, backwards, by column, through a window or where data says. Some
add to an earlier array, reduce to a number, or use an argument that another trip has written.
"""

import random
from textwrap import indent

import numpy as np

TRIPS = 4
SHAPES = [(4, 16), (6, 16), (8, 17), (2, 3), (3, 5)]


class StageWriter:
    def __init__(self, seed):
        self.pick = random.Random(seed)
        self.rows, self.columns = self.pick.choice(SHAPES)
        self.shape = f"{self.rows}, {self.columns}"
        self.is_loop = self.pick.random() < 0.5
        # Without care, most long programs have some stages that must take turns.
        self.is_tidy = self.pick.random() < 0.4
        self.trip = "t" if self.is_loop else "1"
        self.arrays, self.numbers = [], ["gain"]
        self.outside, self.body, self.helpers, self.schedule = [], [], [], []
        self.text = self.source()

    def position(self, i, j):
        last_row, last_column = self.rows - 1, self.columns - 1
        others = [
            f"{i}, {last_column} - {j}",
            f"{last_row} - {i}, {j}",
            f"({i} + 1) % {self.rows}, {j}",
            f"{i} // 2, {j} // 2",
            f"{i}, (A[0, {i}, {j}] & 255) % {self.columns}",
            f"{j} % {self.rows}, {i} % {self.columns}",
        ]
        return f"{i}, {j}" if self.pick.random() < 0.55 else self.pick.choice(others)

    def element(self, i, j):
        chance = self.pick.random()
        if self.arrays and (chance < 0.85 or self.is_tidy):
            array = self.arrays[-1] if chance < 0.6 else self.pick.choice(self.arrays)
            return f"{array}[{self.position(i, j)}]"
        trip = self.trip if chance < 0.97 else f"({self.trip} + 3) % {TRIPS}"
        return f"{self.pick.choice('AAAC')}[{trip}, {self.position(i, j)}]"

    def expression(self, i, j):
        terms = [self.element(i, j) for _ in range(self.pick.choice([1, 1 + self.is_tidy, 2]))]
        terms.append(self.pick.choice([*self.numbers, self.numbers[-1], j, f"TABLE[{j} % 5]"]))
        return f" {self.pick.choice('+-^')} ".join(terms)

    def declare(self, name):
        memory = self.pick.choice(
            [""] * 12 + [" @ Memory(storage_type='RAM_1P')", " @ Memory('BRAM', latency=2)"]
        )
        line = f"{name}: int32[{self.shape}]{memory} = {self.pick.choice([0, 0, 0, 3])}"
        is_outside = not self.is_tidy and self.pick.random() < 0.4
        (self.outside if is_outside else self.body).append(line)
        if not memory and self.pick.random() < 0.15:
            self.schedule.append(("partition", name, 2, self.pick.choice([1, 2]), 2))

    def nest(self, number, *statements):
        i, j = f"i{number}", f"j{number}"
        self.body.append(f"for {i} in range({self.rows}):")
        self.body.append(f"    for {j} in range({self.columns}):")
        self.body += [" " * 8 + statement for statement in statements]
        if self.pick.random() < 0.08:
            self.schedule.append(("unroll", j, 2))

    def stage(self, number):
        i, j, name = f"i{number}", f"j{number}", f"B{number}"
        ties = [] if self.is_tidy else ["update", "output"]
        kind = self.pick.choice(["map"] * 5 + ["some", "sum", "call", *ties])
        value = self.expression(i, j)
        if kind == "sum":
            (self.outside if self.pick.random() < 0.2 else self.body).append(
                f"s{number}: int32 = 1"
            )
            self.nest(number, f"s{number} += {value}")
            self.body.append(f"m{number}: int32 = s{number} >> 2")
            self.numbers += [f"s{number}", f"m{number}"]
        elif kind == "update" and self.arrays:
            self.nest(number, f"{self.pick.choice(self.arrays)}[{self.position(i, j)}] += {value}")
        elif kind == "call" and self.arrays:
            self.helpers += [
                f"def helper{number}(X: int32[{self.shape}]) -> int32[{self.shape}]:",
                f"    return X + {number}",
            ]
            self.body.append(f"{name} = helper{number}({self.pick.choice(self.arrays)})")
            self.arrays.append(name)
            if self.pick.random() < 0.3:
                self.schedule.append(("dataflow", f"helper{number}"))
        elif kind == "output":
            self.nest(number, f"{self.pick.choice('ADD')}[{self.trip}, {i}, {j}] = {value}")
        else:
            self.declare(name)
            store = f"{name}[{self.position(i, j)}] = {value}"
            condition = self.pick.choice([f"{j} > 0", f"A[2, {i}, {j}] > 0"])
            self.nest(
                number, *([f"if {condition}:", f"    {store}"] if kind == "some" else [store])
            )
            self.arrays.append(name)

    def source(self):
        count = self.pick.randint(1, 4)
        for number in range(count):
            self.stage(number)
        i, j = f"i{count}", f"j{count}"
        self.nest(count, f"C[{self.trip}, {i}, {j}] = {self.expression(i, j)} + {self.numbers[-1]}")
        body = "\n".join(self.body)
        if self.is_loop:
            end = self.pick.choice([TRIPS, TRIPS, TRIPS, 1, f"gain % {TRIPS}"])
            body = f"for t in range({end}):\n" + indent(body, "    ")
        frames = f"int32[{TRIPS}, {self.shape}]"
        head = f"def top(A: {frames}, C: {frames}, D: {frames}, gain: int32):"
        table = "TABLE: int32[5] = [3, 1, 4, 1, 5]"
        return "\n".join(
            [*self.helpers, head, indent("\n".join([table, *self.outside, body]), "    ")]
        )

    def apply(self, schedule):
        for primitive, *arguments in self.schedule:
            getattr(schedule, primitive)(*arguments)
        bands = schedule.get_loops()
        schedule.dataflow(next(band["t"] for _, band in bands) if self.is_loop else "top")

    def arguments(self, call):
        numbers = np.random.default_rng(call)
        frames = numbers.integers(-999, 999, (3, TRIPS, self.rows, self.columns), np.int32)
        return *frames, np.array(7 + 4 * call, np.int32)


WRITERS = [
    ["X: int32[N] = 0", "for i in range(N):", "    X[i] = a[t, i] + t", "{put}"],
    ["X: int32[N] = 0", "for i in range(N):", "    X[a[t, i] & 31] += i", "{put}"],
    ["for i in range(N):", "    kept[i] += a[t, i]", "X = kept", "{put}"],
    ["for i in range(N):", "    kept[i] = a[t, i]", "X = kept", "{put}"],
    ["X = a[t]", "{put}"],
    ["X: int32[N] = a[t]", "{put}", "X[t] += 1", "kept[t] = X[1]"],
]
RELAYS = [
    ["out.put(source.get())"],
    ["Y = source.get()", "Y[t] += t", "out.put(Y)"],
    ["Y: int32[N] = source.get()", "Z: int32[N] = 0"]
    + ["for i in range(N):", "    Z[i] = Y[N - 1 - i]", "out.put(Z)"],
]
READERS = [
    ["for t in range(T):", "    P: int32[N] = relayed.get()", "    Q = direct.get()"]
    + ["    for i in range(N):", "        c[t, i] = P[i] - Q[(i + 5) % N]"],
    ["for t in range(T // 2):", "    P = relayed.get()", "    Q = direct.get()"]
    + ["    R = relayed.get()", "    S = direct.get()", "    for i in range(N):"]
    + ["        c[t, i] = P[i] - Q[i] + 3 * R[i] + 5 * S[i]"],
    ["for t in range(T):", "    P = relayed.get()", "    Q = direct.get()"]
    + ["    if Q[0] > 0:", "        for i in range(N):", "            c[t, i] = P[Q[i] & 63]"],
]


def random_large_items(seed):
    """A writer with two streams, one of them through a relay. Also gives the arrays' sizes."""
    pick = random.Random(seed)
    size, trips = pick.choice([64, 65, 100]), 6
    writer = "\n".join(pick.choice(WRITERS)).format(put="first.put(X)\ndirect.put(X)")
    relay = "\n".join(pick.choice(RELAYS)).replace("source", "first").replace("out", "relayed")
    streams = "\n".join(
        f"    {name}: Stream[int32[N], {pick.randint(1, 3)}]"
        for name in ("first", "relayed", "direct")
    )
    reader = "\n".join(pick.choice(READERS))
    source = f"""
@df.region()
def top(A: int32[T, N], C: int32[T, N]):
{streams}

    @df.kernel(mapping=[1], args=[A])
    def writer(a: int32[T, N]):
        kept: int32[N] = 0
        for t in range(T):
{indent(writer, " " * 12)}

    @df.kernel(mapping=[1])
    def relay():
        for t in range(T):
{indent(relay, " " * 12)}

    @df.kernel(mapping=[1], args=[C])
    def reader(c: int32[T, N]):
{indent(reader, " " * 8)}
"""
    return source, {"T": trips, "N": size}
