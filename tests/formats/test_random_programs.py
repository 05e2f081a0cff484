"""Random programs in custom formats: native code against the interpreter."""

from tests.differential import Kind, Options, check_native, generate, kinds, seeds
from tests.formats.oracle import ROUNDINGS


def custom_float(random):
    exponent, mantissa = random.choice([4, 5, 8, 10, 11]), random.choice([2, 3, 7, 10, 17, 30, 51])
    options = random.choice(
        [
            "",
            "",
            "saturate=True",
            "flush_subnormals=True",
            f"rounding={random.choice([*ROUNDINGS])!r}",
        ]
    )
    return Kind(
        f"BFloat({exponent}, {mantissa}, {options})", "float", 1 + exponent + mantissa, mantissa
    )


def fixed_with_modes(random):
    width, fraction = random.randint(2, 40), random.randint(0, 20)
    overflow = random.choice(["wrap", "saturate", "zero", "wrap_sign_magnitude"])
    modes = f"rounding={random.choice([*ROUNDINGS])!r}, overflow={overflow!r}"
    return Kind(f"Fixed({width}, {fraction}, {modes})", "fixed", width, fraction)


def test_native_code_agrees():
    makers = (
        custom_float,
        custom_float,
        fixed_with_modes,
        kinds.usual_integer,
        kinds.standard_float,
    )
    check_native(lambda seed: generate(seed, Options(makers=makers)), seeds(20))
