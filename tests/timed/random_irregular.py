"""Seeded random loops of the shapes that the compiler rewrites: independent rows, branches on a
recurrence, searches and work lists. Some only look like that, and must be left alone."""

from tests.dataflow.random_networks import indent
from tests.timed.random_hazards import ITEMS, Writer, design_of


class IrregularWriter(Writer):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.has_streams = self.chance(0.3)

    def loop(self, items: int) -> list[str]:
        kinds = [self.hops, self.hops, self.state_machine]
        if self.has_streams:
            kinds += [self.running_totals] * 4
        else:
            kinds += [self.independent_rows] * 3 + [self.work_list, self.work_list, self.insertions]
        return self.pick.choice(kinds)(items)

    def sometimes(self, probability: float, *choices: list[str]) -> list[str]:
        return self.pick.choice(choices) if self.chance(probability) else []

    def late_test(self, variable: str) -> str:
        """Mostly one way, or in runs, or at random."""
        element = f"T[{variable} & 7]" if self.has_streams else f"X[{variable}]"
        return self.pick.choice(
            [
                f"{element} * {variable} < 2000",
                f"{element} * {element} & 12 == 4",
                f"T[{element} & 7] * {variable} & 8",
                f"float({element}) * 0.5 > 20.0",
                f"own[{element} & 7] * {element} & 2",
                f"{element} > 30 and T[{element} & 7] * {element} > 3000",
            ]
        )

    def running_totals(self, items: int) -> list[str]:
        """Slow updates that only some trips need, with puts before them and after them."""
        rare = self.pick.choice(["v & 7 == 1", "v & 3 != 0", "v * v & 48 == 16", "v & 6 == 2"])
        update, shown = self.pick.choice(
            [
                ([f"if {rare}:", "    total += 1.5"], "total.bitcast() >> 16"),
                ([f"if {rare}:", "    product = product * product * v + 1"], "product"),
                (["F[v & 7] += 2.5"], "F[v & 7].bitcast() >> 16"),
                (["T[v & 7] = T[v & 7] * v * v + 1"], "T[v & 7]"),
                (["F[v & 7] += 2.5", f"if {rare}:", "    total += 1.5"], "total > F[v & 7]"),
            ]
        )
        put = self.output(shown)
        slow = self.output(f"int({shown}) * v * v")
        after = self.pick.choice([put, slow, ["if v & 9 == 1:", *indent(put)], put + slow])
        before = self.sometimes(0.3, self.output("v"), put, ["if v & 16:", *indent(put)])
        body = ["v = source.get()", "taken += 1", *before, *update, *after]
        body += self.sometimes(
            0.3, ["if v == 77:", "    break"], [f"if {shown} == 3:", "    break"]
        )
        return [f"for n in range({items}):", *indent(body)]

    def hops(self, items: int) -> list[str]:
        """Data decides each step."""
        step = [f"if {self.late_test('k')}:", "    cursor += 2"]
        step += self.sometimes(0.3, ["    count += k"], ["    continue"], ["    own[k & 7] += 1"])
        step += self.sometimes(0.3, [f"elif {self.late_test('k')}:", "    cursor += 1"])
        if self.chance(0.25):
            step = ["if k & 7 == T[0] & 7:", "    cursor += T[k & 7] * T[k & 3] * k & 3"]
        elif self.chance(0.2):
            step = [f"cursor += 2 if {self.late_test('k')} else 0"]
        rest = self.trip(self.chance(0.3)) if self.chance(0.6) else ["R[5] += k"]
        body = ["k = cursor", "cursor += 1", *step, *rest]
        return ["cursor = 0", f"while cursor < {items}:", *indent(body)]

    def state_machine(self, items: int) -> list[str]:
        """A counted loop, with a branch on the way from one state to the next."""
        moves = [f"if {self.late_test('place')}:", "    place = place + 3 & 7"]
        moves += self.sometimes(0.7, ["else:", "    place = place + 1 & 7"])
        moves += self.sometimes(0.3, ["if v & 15 == 2:", "    place = T[place] * v * v & 7"])
        head, trip = self.trip(self.chance(0.3)), ["k = n"]
        position = self.pick.choice([len(head), 3 + self.has_streams])
        trip += [*head[:position], *moves, *head[position:]]
        bounds = self.pick.choice([f"{items}", f"3, {items}, 2", f"T[0] & 7, T[1] % {items}"])
        return ["place = 0", f"for n in range({bounds}):", *indent(trip)]

    def independent_rows(self, items: int) -> list[str]:
        """Each row has a slow recurrence. One nest in five has a dependence between rows."""
        start, update, shown = self.pick.choice(
            [
                ("float32 = 0.5", "sum += F[e & 7]", "sum.bitcast()"),
                (
                    "float32 = F[row & 7]",
                    "sum = sum * 0.5 if e & 1 else sum + 1.0",
                    "sum.bitcast()",
                ),
                ("int32 = row", "sum = sum * sum * e + 1", "sum"),
                ("int32 = Y[row]", "sum = T[X[sum & 63] & 7] + e", "sum"),
            ]
        )
        body = ["e = X[row + column & 63]", update]
        body += self.sometimes(0.2, ["Y[row] += e"], ["seen += 1"], ["seen = seen * 3 + column"])
        jump = self.pick.choice(["break", "continue"])
        position = self.pick.choice([1, len(body)])
        body[position:position] = self.sometimes(0.4, [f"if {shown} + e & 7 == 3:", f"    {jump}"])
        bounds = ["X[row] & 7", "X[row] & 3, X[row + 1] & 7", "T[X[row] & 7] - 30"]
        inner = [f"for column in range({self.pick.choice(bounds)}):", *indent(body)]
        if self.chance(0.35):
            head = ["column: int32 = 0", f"while column < 9 and {shown} + column & 3 != 1:"]
            inner = [*head, *indent(["column += 1", *body])]
        before = [f"sum: {start}", "seen: int32 = X[row] >> 2"]
        after = [f"Y[row] {self.pick.choice(['=', '+='])} {shown} + seen"]
        after = self.sometimes(0.2, ["if seen & 1:", *indent(after)]) or after
        shared = [
            ["count += seen"],
            ["Y[row + 1] ^= seen"],
            ["T[seen & 7] = row"],
            ["few[1] = row"],
        ]
        after += self.sometimes(0.2, *shared)
        rows = self.pick.choice(
            [f"{ITEMS - 1}", f"5, {ITEMS - 9}", "X[0] % 90", "X[1] & 7, X[2] & 7"]
        )
        return [f"for row in range({rows}):", *indent([*before, *inner, *after])]

    def work_list(self, items: int) -> list[str]:
        """Rows read one element throughout, and may write it or the next row's first."""
        # Only where it is read does the subscript have to be in range.
        fixed, test = self.pick.choice(
            [("T[u & 7]", "v & 3 != 0"), ("T[u & 7]", "T[a] & 1"), ("T[far]", "0 <= far < 8")]
        )
        writes = [
            [f"T[a] = {fixed} + 1"],
            [f"T[a] += {fixed}"],
            [f"count += {fixed} + T[a] + T[a + 1]"],
            [f"T[a] ^= {fixed}", "if v & 4:", "    T[u & 7] = v"],
        ]
        body = [
            "v = X[u + column & 63]",
            "a = v & 7",
            f"if {test}:",
            *indent(self.pick.choice(writes)),
        ]
        body += self.sometimes(0.2, ["if v & 7 == 2:", "    break"])
        queue = self.pick.choice(["Y", "other"])
        length = ITEMS if queue == "Y" else self.size
        body += [f"if v & 1 and taken < {length}:", f"    {queue}[taken] = v", "    taken += 1"]
        body += self.sometimes(0.3, [f"{queue}[a] = v"])
        bounds = self.pick.choice(["X[u & 63] & 7", "X[u & 63] & 1, X[u + 1 & 63] & 7"])
        row = ["far = (u & 15) - 4", f"for column in range({bounds}):", *indent(body)]
        row += self.sometimes(0.3, [f"{queue}[u & 7] += 1"], ["count += u"])
        if self.chance(0.4):
            rows = self.pick.choice([f"{length}", f"1, {length}, 2", "T[0] & 7"])
            return ["taken = 2", f"for row in range({rows}):", *indent([f"u = {queue}[row]", *row])]
        head = [f"u = {queue}[cursor]", "cursor += 1", *self.sometimes(0.2, [f"{queue}[3] += 5"])]
        return ["cursor, taken = 0, 3", "while cursor < taken:", *indent([*head, *row])]

    def insertions(self, items: int) -> list[str]:
        """A hash table with linear probing, which never fills up."""
        found = self.sometimes(0.4, [" and own[slot] != X[n]"])
        search = [f"while own[slot] != 0{''.join(found)}:", "    slot += 1"]
        after = [f"own[slot] = {self.pick.choice(['X[n]', 'n + 1', 'X[n] & 1'])}"]
        after += self.sometimes(0.6, ["other[slot] += n"], ["count += slot"], ["Y[n] = slot"])
        clear = ["for n in range(8):", "    own[n] = 0"]
        start = f"slot: UInt(3) = {self.pick.choice(['X[n] * X[n] >> 3', 'X[n] * 40503 >> 7'])}"
        return [*clear, "for n in range(7):", *indent([start, *search, *after])]


def random_hazards(seed: int, names: dict):
    """A schedule, and a function that gives the arguments of each call."""
    return design_of((Writer, IrregularWriter)[seed % 2](seed), seed, names)
