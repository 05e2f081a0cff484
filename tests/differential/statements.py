"""Random statements, which add lines to the function being written."""

import contextlib
import itertools
import math
from dataclasses import dataclass

from tests.differential import kinds
from tests.differential.expressions import Expressions, Variable
from tests.differential.kinds import Kind

# How often the innermost statement of one function may run.
ITERATION_LIMIT = 400


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Variable, ...]
    results: tuple[tuple[Kind, tuple[int, ...]], ...]

    def heading(self):
        parameters = ", ".join(f"{p.name}: {p.kind.annotation(p.shape)}" for p in self.parameters)
        results = ", ".join(kind.annotation(shape) for kind, shape in self.results)
        arrow = {0: "", 1: f" -> {results}"}.get(len(self.results), f" -> ({results})")
        return f"def {self.name}({parameters}){arrow}:"


class Statements(Expressions):
    """Each method named in `STATEMENTS` adds a statement, or nothing where it cannot apply."""

    STATEMENTS = {
        "assignment": 10,
        "update": 6,
        "declaration": 3,
        "swap": 1,
        "bit_assignment": 1,
        "slice_assignment": 2,
        "branch": 3,
        "counted_loop": 6,
        "nest": 3,
        "row_loop": 1,
        "while_loop": 1,
        "jump": 2,
        "call": 4,
        "assertion": 1,
    }

    def __init__(self, random, options):
        super().__init__(random, options)
        self.sizes = [
            random.randint(1, 6),
            random.choice([4, 8]),
            random.choice([3, 9, 16, 19, 37]),
        ]
        self.statements = self.emphasised(self.STATEMENTS)
        self.numbers = itertools.count()
        self.callees = []
        self.lines = []
        self.signature = None
        self.indent = 0
        self.trips = []

    def emit(self, line):
        self.lines.append("    " * self.indent + line)

    def fresh(self, letter):
        return f"{letter}{next(self.numbers)}"

    def any_shape(self):
        shape = [self.random.choice(self.sizes) for _ in range(self.random.choice([1, 1, 2, 2, 3]))]
        while math.prod(shape) > 200:
            shape.pop()
        return tuple(shape)

    def stored_kind(self):
        if self.chance(0.06) and "struct" not in self.options.omitted:
            return kinds.struct(
                [(name, self.any_kind()) for name in "xyz"[: self.random.randint(1, 3)]]
            )
        return self.any_kind()

    def target(self):
        return self.random.choice([variable for variable in self.variables if variable.writable])

    def value(self, kind):
        if kind.fields:
            items = (f'"{name}": {self.expression(1)}' for name, _ in kind.fields)
            return f"{{{', '.join(items)}}}"
        return self.expression(self.random.choice([0, 1, 1, 2, 2, 3])).text

    @contextlib.contextmanager
    def inside(self, heading, variables=(), trips=None):
        self.emit(heading)
        outer = self.variables, self.trips
        self.variables = [*self.variables, *variables]
        self.trips = self.trips if trips is None else [*self.trips, max(trips, 1)]
        self.indent += 1
        yield
        self.indent -= 1
        self.variables, self.trips = outer

    def block(self, count=None):
        start, count = len(self.lines), count or self.random.choice([1, 1, 2, 3])
        while len(self.lines) < start + count:
            (self.pick(self.statements) if self.indent < 5 else self.assignment)()

    def has_time_for(self, trips):
        return math.prod(self.trips) * trips <= ITERATION_LIMIT

    def assignment(self):
        variable = self.target()
        place = self.element(variable) if self.chance(0.3) else None
        if place:
            self.emit(f"{place} = {self.value(variable.kind)}")
        else:
            scalar = self.scalar_in(variable)
            self.emit(f"{scalar} = {self.value(scalar.kind)}")

    def update(self):
        scalar, operand = self.scalar_in(self.target()), self.expression(self.random.randrange(3))
        whole = scalar.family == operand.family == "integer"
        self.emit(f"{scalar} {self.random.choice('+++-*' + '&|^' * whole)}= {operand}")

    def declaration(self):
        kind, name = self.stored_kind(), self.fresh("v")
        shape = self.any_shape() if self.chance(0.4) else ()
        marker, initial = "", ""
        if not kind.fields and math.prod(shape) <= 40 and self.chance(0.3):
            initial = self.constant(kind, shape)
            marker = " @ Stateful" if self.options.state and self.chance(0.4) else ""
        elif self.chance(0.6):
            initial = (shape and not kind.fields and self.view(shape)) or self.value(kind)
        self.emit(f"{name}: {kind.annotation(shape)}{marker}{initial and ' = '}{initial}")
        # A table that nothing writes stays a constant.
        self.variables.append(Variable(name, kind, shape, not initial or self.chance(0.7)))

    def swap(self):
        first, second = self.scalar_in(self.target()), self.scalar_in(self.target())
        self.emit(f"{first}, {second} = {second}, {first}")

    def bit_assignment(self):
        scalar = self.scalar_in(self.target())
        if scalar.family != "float":
            self.emit(
                f"{scalar}[{self.bit_range(scalar.width)[0]}] = {self.of_family(1, 'integer')}"
            )

    def part_of(self, variable, shape):
        """The text of a sub-array with this shape, if the variable has one."""
        for axes in itertools.combinations(range(len(variable.shape)), len(shape)):
            wanted = dict(zip(axes, shape, strict=True))
            if all(variable.shape[axis] >= size for axis, size in wanted.items()):
                keys = [
                    self.slice_of(extent, wanted[axis])
                    if axis in wanted
                    else self.subscript(extent)
                    for axis, extent in enumerate(variable.shape)
                ]
                while keys and keys[-1] == ":":
                    keys.pop()
                return f"{variable.name}[{', '.join(keys)}]" if keys else variable.name
        return None

    def slice_of(self, extent, size):
        if size == extent:
            return "::-1" if self.chance(0.2) else ":"
        counters = [variable for variable in self.variables if variable.bounds]
        if counters and self.chance(0.4):
            start = f"{self.random.choice(counters).name} % {extent - size + 1}"
            return f"{start}:{start} + {size}"
        step = 2 if 2 * size <= extent and self.chance(0.3) else 1
        start = self.random.randint(0, extent - step * size)
        return f"{start}:{start + step * size}:{step}"

    def view(self, shape):
        arrays = [array for array in self.variables if array.shape and not array.kind.fields]
        self.random.shuffle(arrays)
        return next(filter(None, (self.part_of(array, shape) for array in arrays)), None)

    def slice_assignment(self):
        variable = self.target()
        if not variable.shape or variable.kind.fields:
            return
        extents = variable.shape[self.random.randrange(len(variable.shape)) :]
        shape = tuple(self.random.choice([size, self.random.randint(1, size)]) for size in extents)
        if self.has_time_for(math.prod(shape) / 4):
            left, right = self.view(shape), self.view(shape[-1:])
            source = self.random.choice(
                [left, f"{left} + {right}", f"{left} * 3", self.expression(1)]
            )
            self.emit(
                f"{self.part_of(variable, shape)} {self.random.choice(['=', '=', '+='])} {source}"
            )

    def branch(self):
        for word in ["if", *["elif"] * self.chance(0.2)]:
            with self.inside(f"{word} {self.condition(self.random.randrange(3))}:"):
                self.block()
        if self.chance(0.4):
            with self.inside("else:"):
                self.block()

    def counter(self, low, high):
        return Variable(self.fresh("i"), kinds.INT32, (), False, (low, max(low, high)))

    def counted_loop(self):
        size = self.random.choice(self.sizes)
        outer = [variable for variable in self.variables if variable.bounds]
        start, step = self.random.randint(-2, 2), self.random.randint(2, 3)
        # Each range with the least and greatest values of its counter.
        ranges = [(f"range({size})", 0, size - 1)] * 6 + [
            (f"range({start}, {size})", start, size - 1),
            (f"range({start}, {size}, {step})", start, size - 1),
            (f"range({size - 1}, -1, -1)", 0, size - 1),
            (f"range({size}, {start}, -{step})", start + 1, size),
            (f"reversed(range({start}, {size}, {step}))", start, size - 1),
            (f"range({self.below(size + 1)})", 0, size - 1),
            (f"range({self.below(size)}, {size}, {self.below(3)} + 1)", 0, size - 1),
        ]
        for variable in outer:
            name, (low, high) = variable.name, variable.bounds
            ranges += [(f"range({name} + 1)", 0, high), (f"range({name}, {size})", low, size - 1)]
        text, low, high = self.random.choice(ranges)
        if self.has_time_for(high - low + 1):
            counter = self.counter(low, high)
            with self.inside(f"for {counter.name} in {text}:", [counter], high - low + 1):
                self.block()
            if self.chance(0.05):
                with self.inside("else:"):
                    self.block(1)

    def nest(self):
        shape = self.random.choice([self.target().shape or self.any_shape(), self.any_shape()])
        if self.has_time_for(math.prod(shape)):
            counters = [self.counter(0, size - 1) for size in shape]
            names, sizes = ", ".join(c.name for c in counters), ", ".join(map(str, shape))
            with self.inside(f"for {names} in allo.grid({sizes}):", counters, math.prod(shape)):
                self.block()

    def row_loop(self):
        array = self.random.choice(self.variables)
        if array.shape and self.has_time_for(array.shape[0]):
            counter = self.counter(0, array.shape[0] - 1)
            row = Variable(self.fresh("row"), array.kind, array.shape[1:], False)
            heading = f"for {counter.name}, {row.name} in enumerate({array.name}):"
            with self.inside(heading, [counter, row], array.shape[0]):
                self.block()

    def while_loop(self):
        limit, name = self.random.randint(1, 6), self.fresh("w")
        if self.has_time_for(limit):
            self.emit(f"{name}: int32 = 0")
            self.variables.append(Variable(name, kinds.INT32, (), False))
            test = f" and {self.condition(1)}" * self.chance(0.5)
            with self.inside(f"while {name} < {limit}{test}:", (), limit):
                self.emit(f"{name} += 1")
                self.block()

    def jump(self):
        if self.trips or self.chance(0.3):
            with self.inside(f"if {self.condition(1)}:"):
                if self.chance(0.3):
                    self.assignment()
                leaves_loop = self.trips and self.chance(0.8)
                self.emit(
                    self.random.choice(["break", "continue"]) if leaves_loop else self.returned()
                )

    def returned(self):
        values = (
            self.view(shape) if shape else self.value(kind)
            for kind, shape in self.signature.results
        )
        return f"return {', '.join(values)}".rstrip()

    def call(self):
        if not self.callees or not self.has_time_for(ITERATION_LIMIT / 10):
            return
        callee, arguments = self.random.choice(self.callees), []
        # Arrays that may overlap are refused, so each is passed once.
        arrays = [array for array in self.variables if array.shape and array.writable]
        self.random.shuffle(arrays)
        for parameter in callee.parameters:
            if not parameter.shape:
                arguments.append(self.value(parameter.kind))
                continue
            exact = parameter.writable or parameter.kind.fields
            for array in arrays:
                suits = array.kind == parameter.kind or not (exact or array.kind.fields)
                if suits and (part := self.part_of(array, parameter.shape)):
                    arrays.remove(array)
                    break
            else:
                part = self.fresh("v")
                initial = not parameter.kind.fields and self.view(parameter.shape)
                annotation = parameter.kind.annotation(parameter.shape)
                self.emit(f"{part}: {annotation} = {initial or self.value(parameter.kind)}")
                self.variables.append(Variable(part, parameter.kind, parameter.shape))
            arguments.append(part)
        names = [self.fresh("r") for _ in callee.results]
        targets = f"{', '.join(names)} = " if names else ""
        self.emit(f"{targets}{callee.name}({', '.join(arguments)})")
        # A result may be another name for an argument, so each is copied into a variable.
        for name, (kind, shape) in zip(names, callee.results, strict=True):
            self.variables.append(Variable(self.fresh("v"), kind, shape))
            self.emit(f"{self.variables[-1].name}: {kind.annotation(shape)} = {name}")

    def assertion(self):
        if self.risky:
            self.emit(f"assert {self.below(7, 1)} != 3 or {self.condition(0)}")

    def function(self, name, size):
        """Writes a function of about `size` lines, and gives its signature."""
        parameters = [
            Variable(self.fresh("a"), self.any_kind(), self.any_shape(), True),
            *(
                Variable(self.fresh("a"), self.stored_kind(), shape, not shape or self.chance(0.5))
                for shape in (
                    self.any_shape() * self.chance(0.6) for _ in range(self.random.randint(1, 4))
                )
            ),
        ]
        shapes = [p.shape for p in parameters if not p.kind.fields]
        results = [
            (self.any_kind(), self.random.choice([(), *shapes]))
            for _ in range(self.random.randrange(4))
        ]
        self.signature = Signature(name, tuple(parameters), tuple(results))
        with self.inside(self.signature.heading(), parameters):
            for _ in range(self.random.randrange(3)):
                self.declaration()
            self.block(size)
            self.emit(self.returned())
        self.emit("")
        return self.signature
