"""Seeded random process networks, as source text: cyclic, data-dependent, and often deadlocking.

A network is written in rounds. In each, some streams carry the same number of items, and every
kernel at an end of one gets a loop for them. Small mistakes are then mixed in.
"""

import random
from dataclasses import dataclass, field

LOG_LENGTH = 16
TYPES = ["uint32", "int8", "UInt(13)", "UInt(70)", "Fixed(12, 2)", "float32"]


@dataclass
class Link:
    name: str
    writer: int
    reader: int
    item: str
    depth: int


@dataclass
class Network:
    generator: random.Random
    style: str
    kernels: list[list[str]] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    def chance(self, probability: float) -> bool:
        return self.generator.random() < probability

    def get(self, link: Link) -> list[str]:
        if self.style == "polling" and self.chance(0.5):
            if self.chance(0.5):
                wait = [f"while {link.name}.empty():", "    pass"]
                return [*wait, f"state = state * 5 + int({link.name}.get())"]
            attempt = [f"item, got = {link.name}.try_get()", "state = state * 5 + int(item)"]
            return ["if True:", *indent(attempt)]
        return [f"state = state * 5 + int({link.name}.get())"]

    def put(self, link: Link) -> list[str]:
        value = "(state >> 3) + k & 255"
        if self.style == "polling" and self.chance(0.5):
            return self.generator.choice(
                [
                    [f"while not {link.name}.try_put({value}):", "    pass"],
                    [f"if not {link.name}.full():", f"    {link.name}.put({value})"],
                ]
            )
        return [f"{link.name}.put({value})"]

    def connect(self, count: int, shape: str) -> None:
        pick = self.generator
        self.kernels = [[] for _ in range(count)]
        pairs = [(pick.randrange(reader), reader) for reader in range(1, count)]
        for _ in range(0 if shape == "tree" else pick.randint(1, 3)):
            pair = (pick.randrange(count), pick.randrange(count))
            pairs.append(pair if shape == "cyclic" else (min(pair), max(pair)))
        for number, (writer, reader) in enumerate(pairs):
            depth = pick.choice([1, 2, 2, 3, 8, 40])
            self.links.append(Link(f"s{number}", writer, reader, pick.choice(TYPES), depth))

    def steady_round(self, links: list[Link]) -> None:
        count = self.generator.choice([1, 3, 9, 40, 70, 600])
        # A stream that leads back needs items to start with, and has them left at the end.
        primed = {link.name: self.generator.randint(1, 2) for link in links}
        for number, lines in enumerate(self.kernels):
            gets = [link for link in links if link.reader == number]
            puts = [link for link in links if link.writer == number]
            for link in puts:
                if link.reader <= link.writer:
                    lines += [f"for k in range({primed[link.name]}):", *indent(self.put(link))]
            calls = [*map(self.get, gets), *map(self.put, puts)]
            if self.chance(0.2):
                self.generator.shuffle(calls)
            if calls:
                own = count + (self.generator.choice([-1, 1, 5]) if self.chance(0.03) else 0)
                body = [line for call in calls for line in call]
                if self.chance(0.5):
                    body.append(f"log[{number}, k % {LOG_LENGTH}] += state")
                lines += self.loop(own, body)
        for link in links:
            if link.reader <= link.writer:
                drain = [f"for k in range({primed[link.name]}):", *indent(self.get(link))]
                self.kernels[link.reader] += drain

    def loop(self, count: int, body: list[str]) -> list[str]:
        """Several ways to run the body `count` times."""
        form = self.generator.randrange(6)
        if form == 0 and count % 10 == 0:
            return [f"for j, k in allo.grid({count // 10}, 10):", *indent(body)]
        if form == 1:
            return [f"for k in range({count + 2}):", "    if k >= 2:", *indent(indent(body))]
        if form == 2:
            stop = [f"if k == {count}:", "    break"]
            return [f"for k in range({count + 4}):", *indent(stop + body)]
        if form == 3 and self.style != "regular":
            return [f"for k in range({count} + seeds[0] - seeds[0] * seeds[0]):", *indent(body)]
        return [f"for k in range({count}):", *indent(body)]

    def filtered_round(self, link: Link) -> None:
        """Data decides how many items are sent, and a zero follows them."""
        send = ["state = state * 69069 + 1", "if state >> 30:", f"    {link.name}.put(1 + k % 7)"]
        count = self.generator.choice([2, 5, 50, 900])
        self.kernels[link.writer] += [f"for k in range({count}):", *indent(send)]
        self.kernels[link.writer].append(f"{link.name}.put(0)")
        receive = [f"item = {link.name}.get()", "if item == 0:", "    break", "state += int(item)"]
        if self.chance(0.1):
            receive += ["if state % 64 == 0:", "    break"]
        if self.chance(0.1):
            receive.append(f"log[{link.reader}, state % {LOG_LENGTH + 1}] += 1")
        self.kernels[link.reader] += ["while True:", *indent(receive)]

    def source(self) -> str:
        log = f"uint32[{len(self.kernels)}, {LOG_LENGTH}]"
        seeds = f"uint32[{len(self.kernels)}]"
        lines = [f"{link.name}: Stream[{link.item}, {link.depth}]" for link in self.links]
        self.generator.shuffle(order := list(range(len(self.kernels))))
        for number in order:
            body = self.kernels[number]
            lines += ["@df.kernel(mapping=[1], args=[inputs, outputs])"]
            lines += [f"def kernel{number}(seeds: {seeds}, log: {log}):"]
            lines += indent([f"state: uint32 = seeds[{number}]", *body])
            lines += indent([f"log[{number}, 0] += state"])
        header = ["@df.region()", f"def top(inputs: {seeds}, outputs: {log}):"]
        return "\n".join(header + indent(lines))


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def random_network(seed: int) -> tuple[str, int]:
    """A region's source, and its number of kernels. Its first input must be 1."""
    generator = random.Random(seed)
    network = Network(generator, generator.choice(["regular"] * 3 + ["data"] * 3 + ["polling"]))
    network.connect(generator.randint(2, 5), generator.choice(["tree", "acyclic", "cyclic"]))
    for _ in range(generator.randint(1, 3)):
        if network.style != "regular" and network.chance(0.5):
            network.filtered_round(generator.choice(network.links))
        else:
            network.steady_round([link for link in network.links if network.chance(0.8)])
    if network.chance(0.3):
        repeats = generator.randint(2, 5)
        for body in filter(None, network.kernels):
            body[:] = [f"for again in range({repeats}):", *indent(body)]
    return network.source(), len(network.kernels)


def random_torus(seed: int) -> tuple[str, int]:
    """A mapped kernel whose instances pass items right and down, around the edges or not."""
    pick = random.Random(seed)
    rows, columns = pick.randint(1, 3), pick.randint(2, 4)
    count, items, wraps = rows * columns, pick.choice([5, 40, 530]), pick.random() < 0.5
    calls, before, after = [], [], []
    for name, index, extent, place in [("a", "j", columns, "i, {}"), ("b", "i", rows, "{}, j")]:
        own, next_ = (place.format(p) for p in (index, f"({index} + 1) % {extent}"))
        get, put = f"state = state * 5 + {name}[{own}].get()", f"{name}[{next_}].put(state + k)"
        if wraps:
            primed = pick.choice([0, 1, 1, 2, 3])
            before += [f"for k in range({primed}): {put}"]
            after += [f"for k in range({primed}): {get}"]
            calls += [[get], [put]]
        else:
            test = pick.choice(["with allo.meta_if({}):", "if {}:"])
            calls += [[test.format(f"{index} > 0"), *indent([get])]]
            calls += [[test.format(f"{index} < {extent - 1}"), *indent([put])]]
    calls = calls[0::2] + calls[1::2]
    if pick.random() < 0.4:
        pick.shuffle(calls)
    if pick.random() < 0.4:
        calls.insert(2, [f"for n in range({LOG_LENGTH}): log[me, n] += state >> n"])
        items = min(items, 40)
    if pick.random() < 0.3:
        before += ["lanes[me, state % 2].put(state)", "state += lanes[me, state % 2].get()"]
    bound = pick.choice([f"{items}"] * 3 + [f"{items} * seeds[0]", f"{items} + (me == 1)"])
    body = ["i, j = df.get_pid()", f"me = {columns} * i + j", "state: uint32 = seeds[me]", *before]
    body += [f"for k in range({bound}):", *indent([line for call in calls for line in call])]
    seeds, log = f"uint32[{count}]", f"uint32[{count}, {LOG_LENGTH}]"
    lines = [f"{name}: Stream[uint32, {pick.randint(1, 3)}][{rows}, {columns}]" for name in "ab"]
    lines += [f"lanes: Stream[uint32, 1][{count}, 2]"]
    lines += [f"@df.kernel(mapping=[{rows}, {columns}], args=[inputs, outputs])"]
    lines += [f"def cell(seeds: {seeds}, log: {log}):"]
    lines += indent([*body, *after, "log[me, 0] += state"])
    header = ["@df.region()", f"def top(inputs: {seeds}, outputs: {log}):"]
    return "\n".join(header + indent(lines)), count
