"""Random expressions over the variables in scope."""

import math
from dataclasses import dataclass

from tests.differential import kinds
from tests.differential.kinds import Kind

# Arithmetic widens; past this an expression is converted, to stay within what `ap_int` holds.
WIDTH_LIMIT = 220
FAMILIES = ["integer", "fixed", "float"]
MATH_FUNCTIONS = "exp log log2 log10 sin cos tan tanh erf".split()


@dataclass(frozen=True)
class Variable:
    name: str
    kind: Kind
    shape: tuple[int, ...] = ()
    writable: bool = True
    bounds: tuple[int, int] | None = None
    """For a loop counter, its least and greatest values."""


@dataclass(frozen=True)
class Expression:
    text: str
    family: str
    width: int
    """No less than the width of its type."""
    kind: Kind | None = None
    """Its type, where the language's rules say what that is."""

    def __str__(self):
        return self.text


def typed(text, kind):
    return Expression(text, kind.family, kind.width, kind)


def joined(text, *operands, extra=2):
    family = max((operand.family for operand in operands), key=FAMILIES.index)
    width = 64 if family == "float" else sum(operand.width for operand in operands) + extra
    return Expression(text, family, width)


class Expressions:
    """Each method named in `FORMS` takes a depth and gives an `Expression`."""

    FORMS = {
        "arithmetic": 12,
        "division": 4,
        "bitwise": 3,
        "shift": 3,
        "unary": 3,
        "extreme": 2,
        "power": 1,
        "truth_value": 2,
        "conditional": 2,
        "either": 1,
        "conversion": 4,
        "bits": 2,
        "bit_cast": 1,
        "rounded": 1,
        "math_function": 1,
        "leaf": 6,
    }

    def __init__(self, random, options):
        self.random = random
        self.options = options
        self.palette = [random.choice(options.makers)(random) for _ in range(random.randint(1, 4))]
        self.risky = options.faults and random.random() < 0.3
        self.variables = []
        self.forms = self.emphasised(self.FORMS)

    def emphasised(self, weights):
        """Each program leaves out some forms, so that the rest meet each other more often."""
        first = next(iter(weights))
        kept = {form: n for form, n in weights.items() if form == first or self.chance(0.7)}
        return {form: n for form, n in kept.items() if form not in self.options.omitted}

    def chance(self, probability):
        return self.random.random() < probability

    def takes_risk(self):
        return self.risky and self.chance(0.1)

    def pick(self, weights):
        return getattr(self, self.random.choices(list(weights), list(weights.values()))[0])

    def any_kind(self, *families):
        fresh = self.random.choice(self.options.makers)(self.random)
        kind = fresh if self.chance(0.15) else self.random.choice(self.palette)
        return kind if not families or kind.family in families else kinds.usual_integer(self.random)

    def expression(self, depth):
        if depth <= 0:
            return self.leaf(0)
        expression = self.pick(self.forms)(depth - 1)
        return (
            self.cast(expression, self.any_kind()) if expression.width > WIDTH_LIMIT else expression
        )

    def cast(self, expression, kind):
        return typed(f"{kind.text}({expression})", kind)

    def of_family(self, depth, *families):
        expression = self.expression(depth)
        if expression.family in families:
            return expression
        return self.cast(expression, self.any_kind(*families))

    def of_known_kind(self, depth, *families):
        expression = self.expression(depth)
        if expression.kind and expression.family in families:
            return expression
        return self.cast(expression, self.any_kind(*families))

    def literal(self, family):
        if family != "integer" and self.chance(0.5):
            value = self.random.choice([0.0, 0.1, 0.5, 1.0, 1.5, -2.25, 3.0, 1e-3, 1e4, -0.0])
            return Expression(f"({value})", family, 64)
        value = self.random.choice([0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 255, -1, -2, -3])
        if self.chance(0.15):
            value = self.any_kind("integer").raw_value(self.random)
        return Expression(f"({value})", "integer", max(32, value.bit_length() + 1))

    def operands(self, depth, *families):
        """Two operands, of which at least one is known only at run time."""
        left = self.of_family(depth, *families or FAMILIES)
        if self.chance(0.3):
            right = self.literal("integer" if families else left.family)
        else:
            right = self.of_family(depth, *families or FAMILIES)
        return (right, left) if self.chance(0.3) else (left, right)

    def below(self, limit, depth=0):
        """A value from 0 to `limit - 1` that depends on the data."""
        return f"({self.of_family(depth, 'integer')} % {limit})"

    def subscript(self, extent):
        counters = [variable for variable in self.variables if variable.bounds]
        if self.takes_risk():
            near = self.random.choice(counters).name if counters else extent - 1
            data = self.of_family(0, "integer")
            forms = [f"{near} + {data} % 2", f"{near} - {data} % 2", f"{data} % {extent + 1}"]
            return self.random.choice([*forms, data.text])
        if self.chance(0.07):
            return self.below(extent)
        if not counters or self.chance(0.1):
            return str(self.random.randrange(-extent, extent))
        return self.affine(counters, extent)

    def affine(self, counters, extent):
        chosen = self.random.sample(counters, min(len(counters), self.random.choice([1, 1, 1, 2])))
        terms = [(self.random.choice([1] * 8 + [-1, 2]), counter) for counter in chosen]
        text = " + ".join(c.name if factor == 1 else f"{factor} * {c.name}" for factor, c in terms)
        ends = [sorted(factor * end for end in counter.bounds) for factor, counter in terms]
        low, high = map(sum, zip(*ends, strict=True))
        if high - low < extent:
            offset = self.random.randint(-low, extent - 1 - high)
            return f"{text} + {offset}" if offset else text
        if self.chance(0.4):
            return f"({text} + {-low}) // {(high - low) // extent + 1}"
        return self.random.choice([f"({text}) % {extent}", f"max(0, min({text}, {extent - 1}))"])

    def element(self, variable):
        """The text of one element of a variable."""
        subscripts = [self.subscript(extent) for extent in variable.shape]
        separator = self.random.choice([", ", ", ", "]["])
        return f"{variable.name}[{separator.join(subscripts)}]" if subscripts else variable.name

    def scalar_in(self, variable):
        """An element, or a field of it."""
        text = self.element(variable)
        if not variable.kind.fields:
            return typed(text, variable.kind)
        name, kind = self.random.choice(variable.kind.fields)
        return typed(self.random.choice([f"{text}.{name}", f'{text}["{name}"]']), kind)

    def leaf(self, depth):
        variable = self.random.choice(self.variables)
        # A counter's type depends on its range.
        if variable.bounds:
            return Expression(variable.name, "integer", 64)
        return self.scalar_in(variable)

    def arithmetic(self, depth):
        left, right = self.operands(depth)
        return joined(f"({left} {self.random.choice('++-**')} {right})", left, right)

    def division(self, depth):
        left, right = self.expression(depth), self.expression(depth)
        operators = ["/", "//", "%"]
        if "float" in (left.family, right.family):
            operators = ["/"] * 4 + operators
        elif self.chance(0.4):
            divisor = self.random.choice([1, -1, 2, 3, 4, 7, 8, -4, -5, 10, 256, 2**31, 2**40 + 1])
            right = Expression(f"({divisor})", "integer", 64)
        elif not self.takes_risk():
            right = joined(f"({right} or {self.random.choice([1, -1, 3])})", right, extra=34)
        text = f"({left} {self.random.choice(operators)} {right})"
        return joined(text, left, right, extra=right.width + 2)

    def bitwise(self, depth):
        left, right = self.operands(depth, "integer")
        return joined(f"({left} {self.random.choice('&|^')} {right})", left, right)

    def shift(self, depth):
        left = self.of_known_kind(depth, "integer", "fixed")
        if self.chance(0.5):
            count = self.random.randrange(left.width)
        elif self.takes_risk():
            count = self.of_family(depth, "integer")
        else:
            magnitude = f"abs({self.of_family(depth, 'integer')})"
            count = self.random.choice([magnitude, self.below(left.width + 2, depth)])
            if self.chance(0.2):
                return Expression(f"({self.random.choice([1, 5, -1])} << {count})", "integer", 200)
        if self.chance(0.5):
            return Expression(f"({left} << {count})", left.family, max(left.width, 100))
        return Expression(f"({left} >> {count})", left.family, left.width)

    def unary(self, depth):
        operand = self.expression(depth)
        operator = self.random.choice(["-", "abs", "-" if operand.family == "float" else "~"])
        return joined(f"({operator}({operand}))", operand)

    def extreme(self, depth):
        left, right = self.operands(depth)
        return joined(f"{self.random.choice(['min', 'max'])}({left}, {right})", left, right)

    def power(self, depth):
        base = self.expression(depth)
        exponent = 2 if base.family == "float" else self.random.randint(1, 3)
        return joined(f"({base} ** {exponent})", *[base] * exponent)

    def comparable(self, depth):
        """No float holds a wide integer exactly, so such a comparison is refused."""
        left, right = self.operands(depth)
        if "float" in (left.family, right.family):
            left, right = (
                operand if operand.width <= 64 else self.cast(operand, kinds.FLOATS[3])
                for operand in (left, right)
            )
        return left, right

    def condition(self, depth):
        def order():
            return self.random.choice(["<", "<=", ">", ">=", "==", "!="])

        counters = [variable for variable in self.variables if variable.bounds]
        match self.random.randrange(10):
            case 0 | 1 if depth > 0:
                operator = self.random.choice(["and", "or"])
                return f"({self.condition(depth - 1)} {operator} {self.condition(depth - 1)})"
            case 2 if depth > 0:
                return f"(not {self.condition(depth - 1)})"
            case 3 | 4 | 5 if counters:
                return f"({self.affine(counters, 8)} {order()} {self.random.randrange(8)})"
            case 6:
                low, middle, high = (self.of_family(0, "integer", "fixed") for _ in range(3))
                return f"({low} {order()} {middle} {order()} {high})"
            case 7:
                return f"({self.below(5, depth)} {self.random.choice(['in', 'not in'])} (0, 3))"
            case _:
                left, right = self.comparable(depth)
                return f"({left} {order()} {right})"

    def truth_value(self, depth):
        return Expression(self.condition(depth), "integer", 1)

    def conditional(self, depth):
        left, right = self.operands(depth)
        return joined(f"({left} if {self.condition(depth)} else {right})", left, right)

    def either(self, depth):
        left, right = self.expression(depth), self.expression(depth)
        return joined(f"({left} {self.random.choice(['and', 'or'])} {right})", left, right)

    def conversion(self, depth):
        operand = self.expression(depth)
        if self.chance(0.15):
            return Expression(f"int({operand})", "integer", max(64, operand.width))
        return self.cast(operand, self.any_kind())

    def bit_range(self, width):
        """A subscript that picks bits, and how many."""
        length = self.random.choice([1, self.random.randint(1, width)])
        low = self.random.randint(0, width - length)
        if length == 1 and self.chance(0.7):
            return self.subscript(width), 1
        counters = [variable for variable in self.variables if variable.bounds]
        if counters and self.chance(0.4):
            low = f"{self.random.choice(counters).name} % {width - length + 1}"
        return f"{low}:{low} + {length}", length

    def bits(self, depth):
        operand = self.of_known_kind(depth, "integer", "fixed")
        if self.chance(0.15):
            return Expression(f"{operand}.reverse()", operand.family, operand.width)
        key, length = self.bit_range(operand.width)
        return typed(f"{operand}[{key}]", kinds.integer(length, False))

    def bit_cast(self, depth):
        operand = self.of_known_kind(depth, *FAMILIES)
        width, signed = operand.width, self.chance(0.5)
        if operand.family == "float":
            # The bits of a NaN are not promised.
            text = f"({operand} if {operand} == {operand} else 1).bitcast()"
            return typed(text, kinds.integer(width, False))
        targets = [kinds.integer(width, signed), kinds.fixed(width, width // 2, signed)]
        target = self.random.choice(
            targets + [kind for kind in kinds.FLOATS if kind.width == width]
        )
        return typed(f"{operand}.bitcast({target.text})", target)

    def rounded(self, depth):
        function = self.random.choice(["math.floor", "math.ceil", "math.trunc", "round"])
        operand = self.expression(depth)
        return Expression(f"{function}({operand})", "integer", max(64, operand.width + 1))

    def math_function(self, depth):
        functions = ["sqrt", *MATH_FUNCTIONS]
        return Expression(
            f"allo.{self.random.choice(functions)}({self.expression(depth)})", "float", 64
        )

    def constant(self, kind, shape):
        """The text of a constant, or of a nested list of them."""
        if shape:
            return f"[{', '.join(self.constant(kind, shape[1:]) for _ in range(shape[0]))}]"
        value = kind.value(self.random)
        return (
            repr(value) if isinstance(value, int) or math.isfinite(value) else f'float("{value}")'
        )
