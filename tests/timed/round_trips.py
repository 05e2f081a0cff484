"""Seeded random designs in which a pipeline has several requests in flight.

The client gets each answer some stages after it puts the request, and the server may take several
requests before it answers any. Whether that finishes depends on the pipeline's depth.
"""

import random

from tests.dataflow.random_networks import LOG_LENGTH, indent

SLOW_VALUES = [
    "int(float(item & 1023) * 1.5 + 0.25)",
    "int(float(item & 255) * 0.75 * float(item & 7) + 2.0)",
    "item % (k + 3)",
]
# What the client does to the request. All but the first keep state that an early stage reads.
REQUESTS = [
    [],
    ["sent += 3", "item += sent"],
    ["seen[k % 8] += item", "item += seen[(k + 5) % 8]"],
    ["item += table[(k + 24) % 32]"],
]
# What it does with the answer. None is safe on an answer that is made up.
USES = [
    ["state += 1000 // answer"],
    ["state ^= table[answer - 1]"],
    [f"log[0, (answer - 1) // {32 // LOG_LENGTH}] = k"],
    ["table[k % 32] = answer"],
    ["if answer % 3 == 0:", "    extra.put(answer)", "    extras += 1"],
]

SOURCE = """@df.region()
def top(inputs: uint32[4], outputs: uint32[4, {length}]):
    items: Stream[int32, {depths[0]}]
    requests: Stream[int32, {depths[1]}]
    answers: Stream[{answer_type}, {depths[2]}]
    slow: Stream[int32, {depths[3]}]
    extra: Stream[int32, 2]
    @df.kernel(mapping=[1], args=[inputs, outputs])
    def client(seeds: uint32[4], log: uint32[4, {length}]):
        state: uint32 = seeds[1]
        sent: int32 = 0
        extras: int32 = 0
        seen: int32[8] = 0
        table: int32[32] = 5
        calls: uint32 @ Stateful = 0
        calls += 1
{client}
        extra.put(0)
        log[0, 0] += state + calls + extras + table[9] + seen[2]
    @df.kernel(mapping=[1], args=[inputs])
    def source(seeds: uint32[4]):
        for k in range({count}):
            items.put({item})
    @df.kernel(mapping=[1], args=[inputs])
    def server(seeds: uint32[4]):
        for round in range({count} // {batch}):
            total: int32 = 0
            for k in range({batch}):
                total += requests.get()
            for k in range({batch}):
{answer}
    @df.kernel(mapping=[1], args=[inputs, outputs])
    def drain(seeds: uint32[4], log: uint32[4, {length}]):
        for k in range({count}):
            log[2, k % {length}] += slow.get()
    @df.kernel(mapping=[1], args=[outputs])
    def collect(log: uint32[4, {length}]):
{collect}
"""


def _loop(pick: random.Random, count: str, rows: int, body: list[str]) -> list[str]:
    """A loop over `k`, in one of the forms that become one pipeline."""
    forms = [
        [f"for k in range({count}):", *indent(body)],
        ["k: int32 = -1", f"while k + 1 < {count}:", *indent(["k += 1", *body])],
        ["for k in range(500):", *indent([f"if k == {count}:", "    break", *body])],
    ]
    if count.isdigit():
        head = f"for row, column in allo.grid({rows}, {int(count) // rows}):"
        forms.append([head, *indent([f"k: int32 = row * {int(count) // rows} + column", *body])])
    return pick.choice(forms)


def random_round_trips(seed: int) -> tuple[str, int]:
    """A region's source, and the length of its inputs. Its first input must be 1."""
    pick = random.Random(seed)
    batch, rounds = pick.choice([1, 2, 2, 3, 3, 4, 12]), pick.choice([2, 9, 20])
    count = pick.choice([f"{batch * rounds}"] * 2 + [f"int(seeds[0]) * {batch * rounds}"])
    is_block, uses = pick.random() < 0.25, pick.sample(USES, pick.randint(1, 3))
    body = ["item: int32 = items.get()", *pick.choice(REQUESTS), "requests.put(item)"]
    body += [f"slow.put({pick.choice(SLOW_VALUES)})"]
    body += ["block = answers.get()"] if is_block else []
    body += [f"answer: int32 = {'block[0] + block[1]' if is_block else 'answers.get()'}"]
    body += [line for use in uses for line in use]
    if pick.random() < 0.25:
        body += ["assert answer > 0"]
    answer = ["answers.put(((total + k) & 31) + 1)"]
    if is_block:
        answer = ["block: int32[2] = 1", "block[1] = (total + k) & 31", "answers.put(block)"]
    collect = ["log[3, 0] = extra.get()"]
    if USES[-1] in uses:
        collect = ["while extra.get() != 0:", "    log[3, 0] += 1"]
    source = SOURCE.format(
        length=LOG_LENGTH,
        depths=[pick.choice([1, 2, 2, 5]) for _ in range(4)],
        answer_type="int32[2]" if is_block else "int32",
        client="\n".join(indent(indent(_loop(pick, count, rounds, body)))),
        count=count,
        batch=batch,
        item=pick.choice(["seeds[2] * k", "seeds[2] % (k + 7)"]),
        answer="\n".join(" " * 16 + line for line in answer),
        collect="\n".join(indent(indent(collect))),
    )
    return source, 4
