"""Seeded random networks with all that time depends on: deep pipelines, conditional calls, blocks,
inner loops and regions, state and polling."""

import random

from tests.dataflow.random_networks import LOG_LENGTH, Link, Network, indent

BLOCK = "int8[2, 2]"
# Each leaves the put some stages behind the get that gave `last`.
SLOW_VALUES = [
    "last * last * last + k & 255",
    "int(float(last & 1023) * 1.5 + 0.25) & 255",
    "last % (k + 3) & 255",
]
CONDITIONS = ["k % 3 == 1", "k < 4", "k != 2", "k >= 5 and k < 30"]

INNER = """
@df.region()
def inner(cells: uint32[2]):
    link: Stream[uint32, {depth}]
    @df.kernel(mapping=[1], args=[cells])
    def give(own: uint32[2]):
        for k in range({count}):
            link.put(own[0] * k * k)
    @df.kernel(mapping=[1], args=[cells])
    def take(own: uint32[2]):
        for k in range({count}):
            own[1] = own[1] * 3 + link.get()
"""


class Design(Network):
    def connect(self, count: int, shape: str) -> None:
        super().connect(count, shape)
        for link in self.links[1:]:
            if self.chance(0.15):
                link.item = BLOCK

    def get(self, link: Link) -> list[str]:
        polls = self.style == "polling" and self.chance(0.4)
        if link.item == BLOCK:
            got = f"block, got = {link.name}.try_get()" if polls else f"block = {link.name}.get()"
            return ["if True:", *indent([got, "last = block[1, 0]", "state += last + block[0, 1]"])]
        if polls or self.chance(0.3):
            return super().get(link)
        return [f"last = int({link.name}.get())", "state += last"]

    def put(self, link: Link) -> list[str]:
        value = self.generator.choice(SLOW_VALUES)
        if link.item == BLOCK:
            fill = [f"sent: {BLOCK} = k", f"sent[1, 0] = {value}", f"{link.name}.put(sent)"]
            return ["if True:", *indent(fill)]
        if self.style == "polling" and self.chance(0.15):
            # The count stops, so that a poll that never succeeds is a deadlock and no endless loop.
            poll = f"while not {link.name}.try_put({value}):"
            return ["waits: int32 = 0", poll, "    waits = min(waits + 1, 99)", "state += waits"]
        return super().put(link) if self.chance(0.4) else [f"{link.name}.put({value})"]

    def conditional_round(self, link: Link) -> None:
        """Both ends skip the same trips."""
        count, test = self.generator.choice([6, 45, 200]), self.generator.choice(CONDITIONS)
        if self.style != "regular" and self.chance(0.5):
            test = "seeds[1] >> k % 32 & 1"
        for number, call in (link.writer, self.put(link)), (link.reader, self.get(link)):
            self.kernels[number] += self.loop(count, [f"if {test}:", *indent(call)])

    def nested_round(self, link: Link) -> None:
        """The writer sends a row at a time, and the reader sums each."""
        rows, length = self.generator.choice([2, 7, 30]), self.generator.choice([2, 5, 24])
        bound = self.generator.choice([f"{length}", f"{length}", "row + 1"])
        head, inner = f"for row in range({rows}):", f"for k in range({bound}):"
        self.kernels[link.writer] += [head, *indent([inner, *indent(self.put(link))])]
        after = self.generator.choice([["state ^= row"], self.work(link.reader)])
        self.kernels[link.reader] += [head, *indent([inner, *indent(self.get(link)), *after])]

    def work(self, number: int) -> list[str]:
        """Takes time, and uses no stream."""
        choices = [
            [f"for n in range({LOG_LENGTH}):", f"    log[{number}, n] += state >> n"],
            ["cells[0] = state", "inner(cells)", "state += cells[1]"],
            ["calls += 1", "state += calls"],
        ]
        if self.style != "regular":
            choices += [
                ["for n in range(state % 5 + calls % 2):", "    state = state * 3 + n"],
                ["while state % 4 != 0:", "    state += 1"],
                [f"assert seeds[0] == 1, 'kernel {number}'"],
            ]
        return self.generator.choice(choices)


def random_design(seed: int) -> tuple[str, int]:
    """A region's source, and its number of kernels. Its first input must be 1."""
    pick = random.Random(seed)
    design = Design(pick, pick.choice(["regular", "regular", "data", "data", "polling"]))
    design.connect(pick.randint(2, 5), pick.choice(["tree", "acyclic", "acyclic", "cyclic"]))
    for _ in range(pick.randint(1, 3)):
        link, kind = pick.choice(design.links), pick.randrange(6)
        if kind < 3 and link.writer == link.reader or kind == 0 and link.item == BLOCK:
            kind = 3
        if kind == 0 and design.style != "regular":
            design.filtered_round(link)
        elif kind in (1, 2):
            (design.conditional_round if kind == 1 else design.nested_round)(link)
        else:
            design.steady_round([link for link in design.links if design.chance(0.8)])
        if design.chance(0.4):
            number = pick.randrange(len(design.kernels))
            design.kernels[number] += design.work(number)
    repeats = pick.choice([1, 1, 1, 2, 9])
    for body in design.kernels:
        declarations = ["last: int32 = 3", "cells: uint32[2]", "calls: uint32 @ Stateful = 0"]
        body[:] = [*declarations, f"for again in range({repeats}):", *indent(body or ["pass"])]
    count = 6 if design.style == "regular" else "own[0] % 7"
    inner = INNER.format(depth=pick.randint(1, 3), count=count)
    return inner + design.source(), len(design.kernels)
