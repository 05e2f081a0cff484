"""The scalar types that programs use, and values at their edges."""

import math
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Kind:
    text: str
    """How a kernel writes it, among the names of `alluvion.ir.types`."""
    family: str
    """One of "integer", "fixed", "float" and "struct"."""
    width: int
    fraction: int = 0
    """Bits after the point, or a float's stored mantissa."""
    signed: bool = True
    fields: tuple[tuple[str, "Kind"], ...] = ()

    def annotation(self, shape):
        return f"{self.text}[{', '.join(map(str, shape))}]" if shape else self.text

    @property
    def raw_range(self):
        low = -(1 << self.width - 1) if self.signed else 0
        return low, low + (1 << self.width) - 1

    def raw_value(self, random):
        low, high = self.raw_range
        match random.randrange(6):
            case 0:
                raw = random.choice([low, low + 1, high - 1, high, 0, 1, -1])
            case 1:
                raw = random.choice([1, -1]) << random.randrange(self.width)
                raw += random.randint(-1, 1)
            case 2:
                raw = random.randint(-9, 9) if self.signed else random.randrange(10)
            case 3:
                raw = random.randint(low, high) >> random.randrange(self.width)
            case _:
                raw = random.randint(low, high)
        return min(max(raw, low), high)

    def value(self, random):
        """A Python value that an argument of this type accepts."""
        if self.family == "struct":
            return tuple(kind.value(random) for _, kind in self.fields)
        if self.family == "float":
            return self._float_value(random)
        raw = self.raw_value(random)
        if self.family == "integer":
            return raw
        unrepresentable = max(raw.bit_length() - 53, 0)
        return math.ldexp(raw >> unrepresentable, unrepresentable - self.fraction)

    def _float_value(self, random):
        bias = (1 << self.width - self.fraction - 2) - 1
        unit = 2.0**-self.fraction
        match random.randrange(12):
            case 0:
                extremes = [
                    math.ldexp(2 - unit, bias),
                    math.ldexp(unit, 1 - bias),
                    2.0 ** (1 - bias),
                ]
                magnitude = random.choice([0.0, math.inf, math.nan, *extremes])
            case 1:
                magnitude = math.ldexp(1 + random.random() / 2, random.randint(-bias, bias))
            case 2:
                power = min(random.choice([7, 8, 15, 16, 31, 32, 63, 64]), bias)
                magnitude = math.ldexp(random.choice([1, 1 + unit, 1 - unit / 2]), power)
            case 3 | 4 | 5:
                magnitude = random.randrange(20) / 2
            case _:
                magnitude = random.uniform(0, 10)
        return random.choice([magnitude, -magnitude])


def integer(width, signed):
    name = "Int" if signed else "UInt"
    return Kind(f"{name}({width})", "integer", width, 0, signed and width > 1)


def fixed(width, fraction, signed):
    name = "Fixed" if signed else "UFixed"
    return Kind(f"{name}({width}, {fraction})", "fixed", width, fraction, signed)


BOOL = Kind("bool", "integer", 1, 0, False)
INT32 = Kind("int32", "integer", 32)
FLOATS = (
    Kind("float16", "float", 16, 10),
    Kind("bfloat16", "float", 16, 7),
    Kind("float32", "float", 32, 23),
    Kind("float64", "float", 64, 52),
)


def usual_integer(random: Random):
    sized = integer(random.choice([8, 16, 32, 64]), random.random() < 0.5)
    return random.choice([sized] * 6 + [INT32, INT32, BOOL, Kind("index", "integer", 32)])


def odd_integer(random: Random):
    width = random.choice([random.randint(1, 64), random.choice([1, 2, 3, 7, 9, 31, 33, 63])])
    return integer(width, random.random() < 0.5)


def wide_integer(random: Random):
    width = random.choice([65, 127, 128, 129, random.randint(65, 200)])
    return integer(width, random.random() < 0.5)


def fixed_point(random: Random):
    width = random.choice([8, 16, 32, random.randint(1, 24), random.randint(1, 80)])
    return fixed(width, random.randint(0, width), random.random() < 0.6)


def standard_float(random: Random):
    return random.choice(FLOATS + FLOATS[2:])


def struct(fields):
    text = ", ".join(f'"{name}": {kind.text}' for name, kind in fields)
    width = sum(kind.width for _, kind in fields)
    return Kind(f"Struct({{{text}}})", "struct", width, 0, False, tuple(fields))


EXACT_MAKERS = (usual_integer, usual_integer, odd_integer, odd_integer, wide_integer, fixed_point)
# A maker that is listed twice is chosen twice as often.
MAKERS = (*EXACT_MAKERS, usual_integer, fixed_point, standard_float, standard_float, standard_float)
