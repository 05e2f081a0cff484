"""Seeded random kernels with small work inside a loop, as source text."""

import random

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir import types

NAMES = {"allo": allo, "df": df, **vars(types)}
TRIPS = 12
ITEMS = 2000


def indented(lines):
    return ["    " + line for line in lines]


def define(lines, **tables):
    return allo.customize("\n".join(lines), global_vars={**NAMES, **tables})


def bit_recurrence(seed):
    """Steps like a CRC's, in all the usual spellings. Some are not linear, and some are signed."""
    draw = random.Random(seed)
    width, steps = draw.choice([5, 8, 16, 24, 32, 40]), draw.choice([4, 8, 16, 32])
    is_signed = draw.random() < 0.3
    columns = [draw.getrandbits(width - 1) for _ in range(6)]
    table = [draw.getrandbits(width - 1)]
    for column in columns:
        table += [entry ^ column for entry in table]
    table[-1] ^= draw.random() < 0.2

    def step():
        constant, place = draw.getrandbits(width - 1), draw.randrange(width)
        tests = [f"state[{place}] != word[k]", f"(state ^ word >> k) & {1 << place}"]
        tests += [f"state & {1 << place} == 0", f"state & {1 << place} > 0", "state < 0"]
        tests += [f"state >= {2 ** (width - 1 - is_signed)}", f"state > {2 ** (width - 2) - 1}"]
        test, shift = draw.choice(tests), draw.choice(["state >> 1", "state << 1"])
        linear = [
            [f"state = {shift} ^ ({constant} if {test} else 0)"],
            [f"if {test}:", f"    state = {shift} ^ {constant}", "else:", f"    state = {shift}"],
            [f"state = {shift} ^ (-(state >> {place} & 1) & {constant})"],
            [f"state = {shift} ^ (state >> {place} & 1) * {constant}"],
            [f"state = (state << 1) + (state[{place}] ^ word[k])"],
            [f"state = state >> 1 | (state[0] ^ state[{place}]) << {width - 1}"],
            ["state = TABLE[(state ^ word >> k) & 63] ^ state >> 2"],
            [f"state ^= ~word >> k & {constant}", f"seen[k] = state[{place}]"],
        ]
        others = [["state ^= (state >> 1 & word) << 2"], ["state += k"], ["seen += state & 3"]]
        others += [[f"seen {operator}= state >> k ^ word"] for operator in "&|^"]
        return draw.choice(others if draw.random() < 0.2 else linear)

    body = [line for _ in range(draw.randint(1, 3)) for line in step()] + ["state ^= word[k]"]
    lines = [
        f"def mix(words: uint32[{TRIPS}], out: int64[2, {TRIPS}]):",
        f"    state: {'Int' if is_signed else 'UInt'}({width}) = 3",
        f"    for n in range({TRIPS}):",
        "        word = words[n]",
        "        seen: uint32 = 0xFFFF",
        f"        for k in range({steps}):",
        *indented(indented(indented(body))),
        "        out[0, n], out[1, n] = state, seen",
    ]
    s = define(lines, TABLE=np.array(table, np.uint64))
    s.partition("out", dim=1)
    s.pipeline("n")
    words = np.random.default_rng(seed).integers(0, 2**32, TRIPS, np.uint32)
    return s, [words, np.zeros((2, TRIPS), np.int64)]


def parser(seed):
    """Nested loops, branches and jumps that read one stream. Zeros end each of its loops."""
    draw, names = random.Random(seed), iter(range(1000))
    take = ["item = link.get()", "taken += 1"]

    def condition():
        return draw.choice(["item & 1", "item & 6 == 2", "total & 2", "item > 9"])

    def block(depth, counters):
        return [line for _ in range(draw.randint(1, 2)) for line in statement(depth, counters)]

    def statement(depth, counters):
        name, term = f"v{next(names)}", draw.choice(["item", "7", *counters])
        plain = [take, [f"total = total * 2 + {term}"], [f"log[{term} & 15] = total"]]
        plain += [[f"if {condition()}:", f"    {jump}"] for jump in ("break", "continue")]
        kind = draw.randrange(8) if depth else 7
        if kind >= 5:
            return draw.choice(plain)
        inner = block(depth - 1, counters + [name] * (kind in (0, 3)))
        body = indented(take * (draw.random() < 0.95) + inner)
        if kind == 0:
            bounds = draw.choice(["2", "1", "item & 3", "1, item & 7, 2", f"{term} & 1, 3"])
            return [f"for {name} in range({bounds}):", *body]
        if kind == 1:
            return ["while item & 3:", *indented(take), *body]
        if kind == 2:
            return [f"if {condition()}:", *body, "else:", *indented(block(depth - 1, counters))]
        if kind == 3:
            return [f"{name} = item ^ total", *take, *inner, f"total += {name}"]
        return ["while link.get() & 1:", "    taken += 1", *body, "else:", "    taken += 1"]

    body = [*take, *block(2, ["p"]), "for last in range(item & 3):", *indented(take)]
    lines = [
        "@df.region()",
        f"def top(count: uint16, rows: uint8, data: uint8[{ITEMS}],",
        "        log: uint16[16], sums: uint16[2]):",
        "    link: Stream[uint8, 2]",
        "    @df.kernel()",
        "    def feed():",
        "        for n in range(count):",
        "            link.put(data[n])",
        "    @df.kernel()",
        "    def parse():",
        "        item: uint8 = 0",
        "        total: uint16 = 0",
        "        taken: uint16 = 0",
        "        for p in range(rows):",
        *indented(indented(indented(body))),
        "        sums[0], sums[1] = taken, total",
        "        for rest in range(count - taken):",
        "            link.get()",
    ]
    data = np.random.default_rng(seed).integers(0, 16, ITEMS, np.uint8) * (np.arange(ITEMS) < 200)
    s, results = define(lines), [np.zeros(16, np.uint16), np.zeros(2, np.uint16)]
    arguments = [draw.choice([0, 1, 5, 8, 8]), data.astype(np.uint8), *results]
    # The parser gets just the items that it takes, so one `get` too many is a deadlock.
    s.build(target="interpreter")(ITEMS, *arguments)
    return s, [int(results[1][0]), *arguments[:2], *map(np.zeros_like, results)]


def window(seed):
    """Slices, short loops and a line buffer, under lines whose length may change."""
    draw = random.Random(seed)
    rows, columns = draw.randint(2, 3), draw.randint(2, 5)
    length = draw.choice(["width", "width", "min(width, y + 1)", "width - y % 2", "9"])
    shifts = [
        ["near[:, :-1] = near[:, 1:]"],
        [f"for r, c in allo.grid({rows}, {columns - 1}):", "    near[r, c] = near[r, c + 1]"],
    ]
    lines_in = [
        ["near[:-1, -1] = above[:, x]", "near[-1, -1] = image[y, x]", "above[:, x] = near[1:, -1]"],
        ["near[1:, -1] = above[:, x]", "if image[y, x] & 1:", "    above[0, x] = image[y, x]"],
        ["above[0, x] += image[y, x]", "near[0, -1] = above[-1, x]"],
        ["if image[y, x] & 2:", "    above[0, x] ^= image[y, x]", "near[0, -1] = above[0, x]"],
    ]
    results = [
        ["out[y, x] = (near * WEIGHTS).sum()"],
        ["out[y, x] = near.max() - near[0].min()"],
        [f"out[y, x] = near[y % {rows}, image[y, x] % {columns}]"],
        [
            "found: int32 = -1",
            f"for place in range({columns}):",
            "    if near[0, place] > 128:",
            "        found = place",
            "        break",
            "out[y, x] = found",
        ],
    ]
    body = [draw.choice(each) for each in (shifts, lines_in, results)]
    if draw.random() < 0.4:
        jump = draw.choice(["break", "continue"])
        body.insert(draw.randint(0, 3), ["if image[y, x] % 8 == 0:", f"    {jump}"])
    lines = [
        "def slide(width: uint8, image: uint8[6, 16], out: int32[6, 16]):",
        f"    above: uint8[{rows - 1}, {draw.choice([16, 600])}]",
        f"    near: uint8[{rows}, {columns}]",
        "    for y in range(6):",
        f"        for x in range({length}):",
        *indented(indented(indented(sum(body, [])))),
    ]
    numbers = np.random.default_rng(seed)
    s = define(lines, WEIGHTS=numbers.integers(-4, 5, (rows, columns), np.int8))
    image = numbers.integers(0, 256, (6, 16), np.uint8)
    return s, [draw.choice([1, 2, 7, 16]), image, np.zeros((6, 16), np.int32)]


def float_reduction(seed):
    """A sum over two or three loops inside others, whose order must stay as written."""
    draw = random.Random(seed)
    target = draw.choice(["out[y, x]", "total", "out[y, x]", "out[0, x]", "out[y, x // 2]"])
    source = draw.choice(["image[y + r, x + c]"] * 3 + ["out[y, (x + c) % 9]"])
    lines = [
        "def slide(image: float32[6, 12], weights: float32[3, 3], out: float32[3, 9]):",
        "    for y, x in allo.grid(3, 9):",
        *["        total: float32 = out[y, x]"] * (target == "total"),
        f"        for r in range({draw.randint(2, 3)}):",
        f"            for c in range({draw.choice(['3', 'r + 1', 'r, 3'])}):",
        f"                {target} += {source} * weights[r, c]",
        *["        out[y, x] = total * 0.5"] * (target == "total"),
    ]
    numbers = np.random.default_rng(seed)
    shapes = [(6, 12), (3, 3), (3, 9)]
    return define(lines), [numbers.normal(0, 1, shape).astype(np.float32) for shape in shapes]
