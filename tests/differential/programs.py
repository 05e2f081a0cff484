"""Whole programs, and their inputs."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import numpy as np

from tests.differential import kinds
from tests.differential.statements import Signature, Statements

HEADER = "import math\nimport alluvion as allo\nfrom alluvion.ir.types import *\n\n"


@dataclass(frozen=True)
class Options:
    makers: tuple[Callable[[Random], kinds.Kind], ...] = kinds.MAKERS
    """Where the types come from."""
    faults: bool = True
    """Whether subscripts, divisions, shifts and assertions may fail."""
    state: bool = True
    """Whether to use `Stateful`."""
    omitted: frozenset[str] = frozenset()
    """Forms of expression and statement to leave out, by their methods' names, or "struct"."""


@dataclass(frozen=True)
class Program:
    seed: int
    definitions: str
    top: Signature
    parts: tuple["Program", ...] = ()
    header: str = HEADER

    @property
    def source(self):
        return self.header + self.definitions

    def edited(self, source):
        """Another source, with the same arguments."""
        return dataclasses.replace(self, header="", definitions=source)

    def arguments(self, call, dtypes):
        """New arguments for the first, second... call. They are the same each time."""
        if self.parts:
            remaining = iter(dtypes)
            own = [[next(remaining) for _ in part.top.parameters] for part in self.parts]
            return [
                a
                for part, types in zip(self.parts, own, strict=True)
                for a in part.arguments(call, types)
            ]
        random, arguments = Random(f"{self.seed} {call}"), []
        for parameter, dtype in zip(self.top.parameters, dtypes, strict=True):
            values = [parameter.kind.value(random) for _ in range(math.prod(parameter.shape))]
            arguments.append(
                np.array(values, dtype).reshape(parameter.shape) if parameter.shape else values[0]
            )
        return arguments


def generate(seed, options=Options()):  # noqa: B008
    random = Random(seed)
    writer = Statements(random, options)
    for number in range(random.choice([0, 0, 1, 2])):
        writer.callees.append(writer.function(f"helper{seed}_{number}", random.randint(1, 4)))
    top = writer.function(f"kernel{seed}", random.randint(2, 12))
    return Program(seed, "\n".join(writer.lines) + "\n", top)


def combine(programs):
    """One program that calls each of several, for back ends that are slow to start."""
    parameters, results, names, calls = [], [], [], []
    for program in programs:
        top = program.top
        own = [dataclasses.replace(p, name=f"{top.name}_{p.name}") for p in top.parameters]
        outputs = [f"{top.name}_result{number}" for number in range(len(top.results))]
        call = f"{top.name}({', '.join(p.name for p in own)})"
        calls.append(f"{', '.join(outputs)} = {call}" if outputs else call)
        parameters += own
        results += top.results
        names += outputs
    top = Signature("combined", tuple(parameters), tuple(results))
    body = "".join(f"    {line}\n" for line in [*calls, f"return {', '.join(names)}"])
    definitions = "".join(program.definitions for program in programs)
    return Program(programs[0].seed, f"{definitions}{top.heading()}\n{body}", top, tuple(programs))
