"""Seeded random loops whose trips may depend on each other: through addresses that repeat, rare
updates, early exits and empty rows. Their items come from an array or from streams, and their
arrays are memories, banks or registers."""

import random
import re

import numpy as np

import alluvion as allo
from tests.dataflow.random_networks import indent

ITEMS = 96
# Odd sizes leave addresses that exist on the port and not in the array.
SIZES = [11, 16, 21]
# Each is declared if the loops use it, with what shows its value afterwards.
LOCALS = {
    "count": ("int32 = 0", "R[0] = count"),
    "place": ("int32 = 0", "R[1] = place"),
    "cursor": ("int32 = 0", "R[2] = cursor"),
    "product": ("int32 = 1", "R[3] = product"),
    "total": ("float32 = 0.0", "F[0] = total"),
    "taken": ("int32 = 0", "pass"),
    "k": ("int32 = 0", "pass"),
    "own": ("int32[{size}] = 0", "for n in range({size}): R[6] = R[6] * 3 + own[n]"),
    "other": ("int32[{size}] = 0", "for n in range({size}): R[6] = R[6] * 3 + other[n]"),
    "grid": ("int32[3, 5] = 0", "for n, m in allo.grid(3, 5): R[6] = R[6] * 3 + grid[n, m]"),
    "few": ("int32[4] = 0", "R[4] = few[0] + 3 * few[1] + 5 * few[2] + 7 * few[3]"),
    "parts": ("float32[3] = 0.0", "for n in range(3): F[n + 1] = parts[n]"),
}

KERNEL = """
def top(X: int32[{length}], T: int32[{size}], F: float32[{size}], Y: int32[{items}], R: int32[8]):
{body}
"""
REGION = """
@df.region()
def top(X: int32[{items}], T: int32[{size}], F: float32[{size}], Y: int32[{items}], R: int32[8]):
    source: Stream[int32, {depths[0]}]
    sink: Stream[int32, {depths[1]}]
    @df.kernel(mapping=[1], args=[X])
    def feed(x: int32[{items}]):
        for n in range({items}):
{pauses[0]}
            source.put(x[n])
    @df.kernel(mapping=[1], args=[T, F, R])
    def work(T: int32[{size}], F: float32[{size}], R: int32[8]):
{body}
    @df.kernel(mapping=[1], args=[Y])
    def drain(y: int32[{items}]):
        n: int32 = 0
        while True:
            item = sink.get()
            if item == -1:
                break
            y[n % {items}] += item
{pauses[1]}
            n += 1
"""


class Writer:
    def __init__(self, seed: int) -> None:
        self.pick = random.Random(seed)
        self.size = self.pick.choice(SIZES)
        self.has_streams = self.chance(0.45)
        self.arrays: list[str] = []

    def chance(self, probability: float) -> bool:
        return self.pick.random() < probability

    def address(self) -> str:
        choices = ["a", "a", "a", "b", "b", "place", f"(a + 1) % {self.size}", f"k % {self.size}"]
        return self.pick.choice(choices)

    def condition(self) -> str:
        fresh = ["v & 7 == 1", "v & 3 != 0", "v > 200", "v * v & 48 == 16", "a == b"]
        carried = ["count & 3 == 1", "T[a] & 1 == 1", "own[b] > 9", "float(v) > 180.5"]
        return self.pick.choice(fresh if self.chance(0.7) else carried)

    def through_memory(self) -> list[str]:
        array, here, there = self.pick.choice(["T", "T", "own"]), self.address(), self.address()
        element = f"{array}[{here}]"
        return self.pick.choice(
            [
                [f"{element} += v"],
                [f"{element} += 1"],
                [f"{element} = {array}[{there}] ^ v"],
                [f"count += {element}", f"{array}[{there}] = v"],
                [f"{element} = v", f"count ^= {array}[{there}]"],
                [f"if {element} & 3 != 2:", f"    {element} += v"],
                ["if v & 1:", f"    {element} += 3", "else:", f"    {array}[{there}] -= v"],
                [f"{element} = {element} * v + 1"],
                ["grid[a % 3, b % 5] += v"],
                ["few[a & 3] += few[b & 3] + v"],
                [f"few[k & 3] = {element}", f"{element} = few[k + 1 & 3] * v"],
            ]
        )

    def slow_update(self) -> list[str]:
        element = f"F[{self.address()}]"
        return self.pick.choice(
            [
                [f"{element} += float(v)"],
                [f"{element} = F[{self.address()}] * 0.5"],
                [f"if {element} < 300.0:", f"    {element} += 77.0"],
                [f"if {self.condition()}:", "    total += float(v)"],
                [f"if {self.condition()}:", "    total = total * 0.5", "    F[b] = total"],
                [f"if {self.condition()}:", "    product = product * (v | 1) + 1"],
                [f"if {self.condition()}:", "    total += 3.0", *self.output("total > 40.0")],
                [f"if total < {self.pick.choice([9, 99])}.0:", "    total += 1.5"],
                [f"{element} += 1.0", *self.output(f"{element} > 30.0")],
                ["parts[a % 3] += 1.5"],
            ]
        )

    def output(self, value: str | None = None) -> list[str]:
        value = value or self.pick.choice(["v", "count", "v * v * v", "own[a]", "place", "product"])
        return [f"sink.put(int({value}) & 65535)" if self.has_streams else f"Y[k] += {value}"]

    def statement(self, kinds: list) -> list[str]:
        lines = self.pick.choice(kinds)()
        return [f"if {self.condition()}:", *indent(lines)] if self.chance(0.2) else lines

    def step(self) -> list[str]:
        moves = f"place = 0 if v & 7 == 0 or place == {self.size - 1} else place + 1"
        skips = ["if v & 7 == 5:", "    continue"]
        return self.pick.choice(
            [[moves], [moves], ["count += v"], ["count = count * 3 + 1"], skips]
        )

    def exit(self) -> list[str]:
        tests = ["v & 15 == 3", "v * v > 61000", "float(v) * 0.5 > 121.0", "T[a] & 15 == 7"]
        tests += ["count & 15 == 9", "product & 31 == 3", "total > 900.0", "own[b] > 300"]
        tests += ["few[a & 3] & 7 == 5"]
        tests += ["v & 1 == 1 and v > 99 and v * v & 8 == 8 and T[a] & 2 == 0 and count & 1 == 0"]
        before = self.pick.choice([[], [], ["count += 5"], ["T[b] = k"]])
        return [f"if {self.pick.choice(tests)}:", *indent([*before, "break"])]

    def trip(self, exits: bool) -> list[str]:
        """`k` is the number of its item."""
        theme = self.pick.choice(
            [self.through_memory, self.slow_update, self.slow_update, self.step]
        )
        kinds = [theme, theme, theme, self.through_memory, self.step, self.output]
        statements = [self.statement(kinds) for _ in range(self.pick.choice([1, 1, 2, 2, 3]))]
        for _ in range(self.pick.choice([1, 1, 2]) if exits else 0):
            statements.insert(self.pick.randint(0, len(statements)), self.exit())
        item = ["v = source.get()", "taken += 1"] if self.has_streams else ["v = X[k]"]
        mask = 15 if self.size >= 16 else 7
        addresses = [f"a = v & {mask}", f"b = v >> 4 & {mask}"]
        return [*item, *addresses, *(line for lines in statements for line in lines)]

    def loop(self, items: int) -> list[str]:
        """It takes at most so many items."""
        kind = self.pick.choice(
            ["for", "for", "break", "break", "while", "nest", "nest", "nest", "scan"]
        )
        if kind == "scan" and not self.has_streams:
            # Only the last element's value keeps it within the array.
            scan = ["while X[cursor] * X[cursor] != 65025:", "    k = cursor", "    cursor += 1"]
            return [f"cursor = {ITEMS - items}", *scan, *indent(self.trip(self.chance(0.3)))]
        if kind == "while":
            test = self.pick.choice(["", " and count & 31 != 7", " and T[cursor & 7] & 15 != 1"])
            head = [f"while cursor < {items}{test}:", "    k = cursor", "    cursor += 1"]
            return ["cursor = 0", *head, *indent(self.trip(self.chance(0.6)))]
        if kind == "nest":
            return self.nest(items // 4)
        return [f"for n in range({items}):", "    k = n", *indent(self.trip(kind != "for"))]

    def row(self, length: int) -> list[str]:
        """An inner loop of at most so many trips."""
        limits = "T" if self.has_streams or self.chance(0.3) else "X"
        bounds = self.pick.choice(
            [
                f"{length}",
                f"{limits}[row] & 7",
                f"{limits}[row] & 3, {limits}[row + 1] & 7",
                "count & 3",
                None,
                None,
            ]
        )
        number = f"k = row * {length} + column"
        if bounds:
            trip = self.trip(bounds == f"{length}" or self.chance(0.2))
            return [f"for column in range({bounds}):", *indent([number, *trip])]
        if self.chance(0.35):
            head = ["column: int32 = 0", "last: bool = False", "while not last:"]
            trip = self.trip(self.chance(0.3))
            ends = ["column += 1", f"last = v & 3 == 0 or column == {length}"]
            return [*head, *indent([number, *trip[:3], *ends, *trip[3:]])]
        if self.chance(0.5):
            head = [f"while column < {length - 1}:", f"    {number}", "    column += 1"]
            return ["column: int32 = 0", *head, *indent(self.trip(self.chance(0.5)))]
        trip = [line.replace("continue", "pass") for line in self.trip(False)]
        ends = ["column += 1", f"if v & 3 == 0 or column == {length}:", "    break"]
        return ["column: int32 = 0", "while True:", *indent([number, *trip, *ends])]

    def nest(self, length: int) -> list[str]:
        leaves = ["if count & 7 == 2:", "    break"]
        before = self.pick.choice([[], [], ["count = row"], ["own[row] += 1"], leaves])
        after = self.pick.choice([[], ["count ^= row"], ["R[7] += count"], leaves])
        body = [*before, *self.row(length), *after]
        if self.chance(0.3):
            head = ["cursor = 0", "while cursor < 4:", "    row = cursor", "    cursor += 1"]
            return [*head, *indent(body)]
        rows = self.pick.choice(["4", "4", "1, 3", "T[0] & 3"])
        return [f"for row in range({rows}):", *indent(body)]

    def body(self) -> list[str]:
        count = self.pick.choice([1, 1, 1, 2])
        loops = [line for _ in range(count) for line in self.loop(ITEMS // count // 32 * 32)]
        words = set(re.findall(r"\w+", " ".join(loops))) | (
            {"taken"} if self.has_streams else set()
        )
        used = {name: parts for name, parts in LOCALS.items() if name in words}
        lines = [f"{name}: {declaration}" for name, (declaration, _) in used.items()] + loops
        # A variable that is not shown is dead after the loop.
        lines += [shown for own, shown in used.values() if "[" in own or self.chance(0.7)]
        lines = [line.format(size=self.size) for line in lines]
        self.arrays = [name for name in ("T", "F", "Y", "own", "other", "grid") if name in words]
        if self.has_streams:
            lines += [
                f"for n in range({ITEMS} - taken):",
                "    R[5] += source.get()",
                "sink.put(-1)",
            ]
        return lines

    def pause(self, item: str) -> str:
        """Makes a neighbour slow and uneven, so that the loop's trips drift apart."""
        lines = ["pass"]
        if self.chance(0.6):
            lines = [
                f"if {item} & 12 == 4:",
                f"    for pause in range({item} & 3):",
                "        pass",
            ]
        return "\n".join(" " * 12 + line for line in lines)

    def source(self) -> str:
        margin = " " * (8 if self.has_streams else 4)
        return (REGION if self.has_streams else KERNEL).format(
            body="\n".join(margin + line for line in self.body()),
            items=ITEMS,
            length=self.pick.choice([ITEMS, ITEMS, "..."]),
            size=self.size,
            depths=[self.pick.choice([1, 2, 2, 8]) for _ in range(2)],
            pauses=[self.pause("x[n]"), self.pause("item")],
        )

    def partitions(self) -> list[tuple[str, allo.Partition, int]]:
        """For the arrays of the source that was written last."""
        kinds = [allo.Partition.Cyclic, allo.Partition.Block, allo.Partition.Complete]
        chosen = []
        for name in self.arrays if self.chance(0.35) else ():
            if self.chance(0.6):
                function = "work_0" if self.has_streams and name.islower() else "top"
                kind = self.pick.choice(kinds[:2] if name == "Y" else kinds)
                chosen.append((f"{function}:{name}", kind, self.pick.choice([2, 3])))
        return chosen


def design_of(writer: Writer, seed: int, names: dict):
    """The schedule, and a function that gives the arguments of each call."""
    source, partitions = writer.source(), writer.partitions()
    print(source, partitions)
    schedule = allo.customize(source, global_vars=names)
    for array, kind, factor in partitions:
        banks = {} if kind == allo.Partition.Complete else {"factor": factor}
        schedule.partition(array, kind, dim=1, **banks)

    def make_arguments(call):
        numbers = np.random.default_rng([seed, call])
        items = numbers.integers(0, 255, ITEMS, np.int32)
        # Items repeat at every short distance.
        for position in np.flatnonzero(numbers.random(ITEMS) < (0.5, 0.15)[call % 2]):
            items[position] = items[position - numbers.integers(1, 6)]
        items[-1] = 255
        table = numbers.integers(0, 50, writer.size, np.int32)
        outputs = [np.zeros(length, np.int32) for length in (ITEMS, 8)]
        return [items, table, table.astype(np.float32), *outputs]

    return schedule, make_arguments
