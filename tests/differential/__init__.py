"""Seeded random programs, run on every back end against the interpreter.

    program = generate(seed)                        # source text, and inputs for it
    check(program, builder)                         # raises, showing the program, if they differ
    check_native(generate, seeds(20))               # the same for the CPU, at each level of x86-64

To add a type, write a `Kind` and list its maker in `kinds.MAKERS`, or pass `Options(makers=...)`.
To add an operation or a statement, write a method and list it in its class's table of weights.
To add a schedule or a back end, pass `check` a function from a `Schedule` to something callable.

`ALLUVION_TEST_SCALE` multiplies the number of programs, and `ALLUVION_TEST_SEED` is the first
seed. `python -m tests.differential SEED` prints a program. One that fails is shrunk, and kept in
`build/failures`.
"""

from tests.differential.kinds import Kind
from tests.differential.programs import Options, Program, combine, generate
from tests.differential.running import check, check_native, compiled, is_faultless, seeds

__all__ = [
    "Kind",
    "Options",
    "Program",
    "check",
    "check_native",
    "combine",
    "compiled",
    "generate",
    "is_faultless",
    "seeds",
]
