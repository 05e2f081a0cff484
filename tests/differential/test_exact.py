"""Integer and fixed-point expressions, against rational arithmetic written from the manual.

The interpreter and the CPU share the front end, so a wrong typing rule would fool both.
"""

import math
import operator
from dataclasses import dataclass
from fractions import Fraction
from random import Random

import numpy as np
import pytest

import alluvion as allo
from tests.differential import Kind, kinds, seeds
from tests.differential.programs import HEADER

SAMPLES = 12
EXPRESSIONS = 16
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
DIVISIONS = {"//": operator.floordiv, "%": operator.mod, "/": lambda x, y: math.trunc(x / y)}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
ORDERS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}


@dataclass
class Known:
    """An expression, and its exact value for each sample of the inputs."""

    text: str
    values: list[Fraction]
    whole: bool
    kind: Kind | None = None


def raw_of(value, kind):
    return math.floor(value * 2**kind.fraction)


def of_raw(raw, kind):
    low, _ = kind.raw_range
    return Fraction((raw - low) % (1 << kind.width) + low, 2**kind.fraction)


def stored(value, kind):
    if kind == kinds.BOOL:
        return Fraction(value != 0)
    return of_raw(math.trunc(value) if kind.family == "integer" else raw_of(value, kind), kind)


def apply(text, function, *operands, whole=None, kind=None):
    values = [Fraction(function(*row)) for row in zip(*(x.values for x in operands), strict=True)]
    if whole is None:
        whole = kind.family == "integer" if kind else all(x.whole for x in operands)
    return Known(text.format(*(x.text for x in operands)), values, whole, kind)


class Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.inputs = []
        for number in range(4):
            kind = self.any_kind()
            values = [of_raw(kind.raw_value(self.random), kind) for _ in range(SAMPLES)]
            text = f"a{number}[i].bitcast({kind.text})"
            self.inputs.append(Known(text, values, kind.family == "integer", kind))

    def any_kind(self):
        return self.random.choice(kinds.EXACT_MAKERS)(self.random)

    def cast(self, x, kind):
        return apply(f"{kind.text}({{}})", lambda value: stored(value, kind), x, kind=kind)

    def literal(self, value):
        return Known(f"({value})", [Fraction(value)] * SAMPLES, True)

    def whole(self, x):
        return x if x.whole else self.cast(x, kinds.odd_integer(self.random))

    def expression(self, depth):
        random = self.random
        if depth == 0:
            counter = Known("i", list(map(Fraction, range(SAMPLES))), True)
            return counter if random.random() < 0.15 else random.choice(self.inputs)
        x, y = self.expression(depth - 1), self.expression(random.randrange(depth))
        if random.random() < 0.25:
            return self.of_typed(x if x.kind else self.cast(x, self.any_kind()), y)
        if random.random() < 0.3:
            constant = self.literal(kinds.odd_integer(random).raw_value(random))
            x, y = random.choice([(x, constant), (constant, x)])
            return self.binary(x, y)
        return self.binary(x, y) if random.random() < 0.75 else self.unary(x)

    def unary(self, x):
        forms = [
            lambda: apply("(-{})", operator.neg, x),
            lambda: apply("abs({})", abs, x),
            lambda: apply("({} ** 2)", lambda value: value**2, x),
            lambda: apply("(not {})", operator.not_, x, whole=True),
            lambda: apply("math.floor({})", math.floor, x, whole=True),
            lambda: apply("math.ceil({})", math.ceil, x, whole=True),
            lambda: apply("round({})", round, x, whole=True),
            lambda: self.cast(x, self.any_kind()),
        ]
        return self.random.choice(forms)()

    def binary(self, x, y):
        table = self.random.choice([ARITHMETIC] * 3 + [DIVISIONS] * 2 + [BITWISE, ORDERS, None])
        if table is None:
            forms = {"min({}, {})": min, "max({}, {})": max}
            if x.kind and y.kind:
                forms |= {"({} or {})": lambda a, b: a or b, "({} and {})": lambda a, b: a and b}
            return apply(*self.random.choice(list(forms.items())), x, y)
        symbol, function = self.random.choice(list(table.items()))
        if table is BITWISE or symbol == "/":
            x, y = self.whole(x), self.whole(y)
        if table is DIVISIONS and not all(y.values):
            y = (
                apply("({} or 3)", lambda value: value or 3, y)
                if any(y.values)
                else self.literal(-3)
            )
            x = x if "[" in x.text else self.whole(self.inputs[0])
        if table is BITWISE:
            return apply(f"({{}} {symbol} {{}})", lambda a, b: function(int(a), int(b)), x, y)
        whole = True if table is ORDERS or symbol == "//" else None
        return apply(f"({{}} {symbol} {{}})", function, x, y, whole=whole)

    def of_typed(self, x, y):
        """The operators whose results depend on the operand's width."""
        kind, random = x.kind, self.random
        low = random.randrange(kind.width)
        high = random.randint(low + 1, kind.width)
        count = apply(f"({{}} % {kind.width + 3})", lambda n: n % (kind.width + 3), self.whole(y))
        count = random.choice([count, self.literal(low)])

        def on_bits(text, function, result=kind):
            def compute(value, places):
                return of_raw(function(raw_of(value, kind), int(places)), result)

            return apply(text, compute, x, count, kind=result)

        def shifted_left():
            """The conversion around it is its destination."""
            target = kinds.integer(random.randint(2, 70), kind.signed)
            wider = kinds.integer(max(32, kind.width, target.width), kind.signed)
            working = wider if kind.family == "integer" else kind
            return self.cast(on_bits("({} << {})", operator.lshift, working), target)

        forms = [
            shifted_left,
            lambda: on_bits("({} >> {})", operator.rshift),
            lambda: on_bits("(~{})", lambda raw, _: ~raw),
            lambda: on_bits(
                f"{{}}[{low}:{high}]", lambda raw, _: raw >> low, kinds.integer(high - low, False)
            ),
        ]
        return random.choice(forms)()


def bits_of(known):
    return [raw_of(value, known.kind) % (1 << known.kind.width) for value in known.values]


@pytest.mark.parametrize("seed", seeds(40))
def test_expressions_have_their_exact_values(seed):
    writer = Writer(seed)
    results = []
    for _ in range(EXPRESSIONS):
        kind = writer.random.choice([writer.any_kind(), kinds.fixed(300, 100, True)])
        results.append(writer.cast(writer.expression(writer.random.randint(1, 3)), kind))
    # Numbers cross as their bits, because no dtype holds a wide fixed-point number.
    parameters = [f"a{n}: UInt({x.kind.width})[{SAMPLES}]" for n, x in enumerate(writer.inputs)]
    lines = [
        f"def kernel({', '.join(parameters)}, out: UInt(300)[{EXPRESSIONS}, {SAMPLES}]):",
        f"    for i in range({SAMPLES}):",
        *(f"        out[{n}, i] = {x.text}[0:{x.kind.width}]" for n, x in enumerate(results)),
    ]
    schedule = allo.customize(HEADER + "\n".join(lines))
    for target in ("interpreter", "llvm"):
        out = np.zeros((EXPRESSIONS, SAMPLES), object)
        schedule.build(target)(*map(bits_of, writer.inputs), out)
        for found, known in zip(out.tolist(), results, strict=True):
            inputs = [[str(value) for value in x.values] for x in writer.inputs]
            assert found == bits_of(known), f"{target}: {known.text} with {inputs}"
