"""Seeded random loops full of what the hardware has several forms for: products of any widths,
sums of them, counts of bits, constant tables, and banks that share an address."""

import random

from tests.dataflow.random_networks import indent

TRIPS, INPUTS, OUTPUTS = 12, 8, 6
WIDTHS = [1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 8, 9, 12, 16, 17, 18, 19, 24, 25, 27, 32, 36, 50, 64]

ARRAYS = """
def top(X: int64[{trips}, {inputs}], Y: int64[{trips}, {outputs}]):
{before}
    for n in range({trips}):
        row: int64[{inputs}] = X[n]
        sums: int64[{outputs}] = 0
{body}
        Y[n] = sums
"""

STREAMS = """
@df.region()
def top(X: int64[{trips}, {inputs}], Y: int64[{trips}, {outputs}]):
    rows: Stream[int64[{inputs}], 2]
    answers: Stream[int64[{outputs}], 1]
    @df.kernel(mapping=[1], args=[X])
    def feed(own: int64[{trips}, {inputs}]):
        for m in range({trips}):
            for pause in range(m * m % 11):
                own[m, 0] += pause
            rows.put(own[m])
    @df.kernel(mapping=[1])
    def work():
{before}
        for n in range({trips}):
            row: int64[{inputs}] = rows.get()
            sums: int64[{outputs}] = 0
{body}
            answers.put(sums)
    @df.kernel(mapping=[1], args=[Y])
    def drain(own: int64[{trips}, {outputs}]):
        for m in range({trips}):
            own[m] = answers.get()
            for pause in range(m * 5 % 13):
                own[m, 0] += pause
"""


class Writer:
    def __init__(self, pick: random.Random) -> None:
        self.pick, self.count = pick, 0
        self.before: list[str] = []
        self.body: list[str] = []

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def integer(self, widths: list[int]) -> str:
        return f"{self.pick.choice(['Int', 'Int', 'UInt'])}({self.pick.choice(widths)})"

    def define(self, kind: str, value: str) -> str:
        name = self.name()
        self.body.append(f"{name}: {kind} = {value}")
        return name

    def vector(self, sources: list[str], count: int) -> list[str]:
        kind = self.integer(WIDTHS)
        parts = [f"{sources[n % len(sources)]} >> {n // len(sources)}" for n in range(count)]
        return [self.define(kind, part) for part in parts]

    def weights(self, sources: list[str], count: int) -> list[str]:
        pick, bits = self.pick, self.pick.choice([2, 4, 6, 8, 12, 20])
        style = pick.choice(["constant", "constant", "varying", "table", "banks"])
        if style == "constant":
            return [str(pick.randrange(-(2**bits), 2**bits) // 2) for _ in range(count)]
        if style == "varying":
            return self.vector(pick.sample(sources, len(sources)), count)
        name, words = self.name(), pick.choice([3, 16, 20, 64, 100, 256])
        kind = f"Int({bits})"
        if style == "table":
            entries = [pick.randrange(-(2**bits), 2**bits) // 2 for _ in range(words)]
            self.before.append(f"{name}: {kind}[{words}] = {entries}")
            indices = [self.define("uint8", pick.choice(sources)) for _ in range(count)]
            return [f"{name}[({index} + {n}) % {words}]" for n, index in enumerate(indices)]
        return self.banks(name, kind, count)

    def banks(self, name: str, kind: str, count: int) -> list[str]:
        """A memory that is read a row at a time, and written by rows or by elements."""
        self.before += [f"{name}: {kind}[{TRIPS}, {count}]", f"for i{name} in range({TRIPS}):"]
        skips = self.pick.random() < 0.5
        for column in range(count):
            store = f"{name}[i{name}, {column}] = (i{name} + 3) * {7919 * (column + 1)} >> 2"
            self.before.append(f"    if i{name} != {column}: {store}" if skips else f"    {store}")
        return [f"{name}[n, {column}]" for column in range(count)]

    def layer(self, sources: list[str]) -> list[str]:
        """Sums of products, all of one vector."""
        pick = self.pick
        values = self.vector(sources, pick.choice([1, 2, 3, 5, 8, 9]))
        kind, dropped = self.integer([7, 12, 20, 32, 32, 48, 64, 100]), pick.choice([0, 0, 0, 3])
        sums = []
        for _ in range(pick.randint(1, 3)):
            pairs = zip(values, self.weights(sources, len(values)), strict=True)
            terms = [f"{pick.choice('+++-')} ({x} * {w} >> {dropped})" for x, w in pairs]
            sums.append(self.total(kind, terms))
        return sums

    def bit_count(self, sources: list[str]) -> list[str]:
        pick, terms = self.pick, []
        for place in range(pick.choice([3, 7, 20])):
            bit = f"({pick.choice(sources)} >> {place} & 1)"
            terms.append(f"{pick.choice('+++-')} {bit} * {pick.choice([1, 1, 1, 2])}")
        return [self.total(self.integer([3, 8, 32]), terms)]

    def total(self, kind: str, terms: list[str]) -> str:
        if self.pick.random() < 0.7:
            return self.define(kind, " ".join(["5", *terms]))
        name = self.name()
        self.before.append(f"{name}: {kind} = 1")
        start = self.pick.choice([name, f"(0 if n == 5 else {name})", f"{name} * 77"])
        self.body.append(f"{name} = {start} {' '.join(terms)}")
        return name


def random_operators(seed: int) -> tuple[str, str]:
    """The source of a design, and the name of its loop."""
    pick = random.Random(seed)
    writer, sources, results = Writer(pick), [f"row[{n}]" for n in range(INPUTS)], []
    for _ in range(pick.randint(1, 3)):
        found = (writer.bit_count if pick.random() < 0.2 else writer.layer)(sources)
        results += found
        if pick.random() < 0.5:
            sources = found + sources[:2]
    for position, result in enumerate(results):
        writer.body.append(f"sums[{position % OUTPUTS}] ^= {result} ^ {result} >> 50")
    has_streams = pick.random() < 0.5
    before, body = indent(writer.before or ["pass"]), indent(indent(writer.body))
    if has_streams:
        before, body = indent(before), indent(body)
    sizes = {"trips": TRIPS, "inputs": INPUTS, "outputs": OUTPUTS}
    template = STREAMS if has_streams else ARRAYS
    source = template.format(before="\n".join(before), body="\n".join(body), **sizes)
    return source, "work_0:n" if has_streams else "n"
