"""The methods that shape a schedule. They only name things; the checks and rewrites are native."""

import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from alluvion import _native, backend
from alluvion.encoding import Device
from alluvion.errors import ScheduleError
from alluvion.ir.transform import FunctionHandle, LoopBand, LoopWrapper, get_affine_loop_nests
from alluvion.ir.utils import MockBuffer

if TYPE_CHECKING:
    from alluvion.backend.hardware import Loop

Axis = str | LoopWrapper
"""`"i"`, `"band.i"`, `"function:i"`, or a loop from `get_loops`."""
Target = str | MockBuffer
"""`s.A`, `"A"`, `"function:A"`, or what `buffer_at` or `reuse_at` returned."""

KERNEL2SCHEDULE: "dict[Callable[..., Any], Callable[[Any], Primitives]]" = {}
"""For a reusable kernel, the function that schedules it. `compose` then takes the kernel itself."""


class Partition(enum.IntEnum):
    Complete = 0
    Block = 1
    Cyclic = 2


class Request(NamedTuple):
    """What one `parallel`, `pipeline`, `dataflow` or `to` achieves."""

    function: str
    primitive: str
    subject: str
    achieved: bool
    detail: str
    target: str
    """What it speaks for: "verilog", which `timed` follows, or "any" if only dependences count."""


class NoSuchArray(ScheduleError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works on a schedule."""


def _integer(what: str, number: Any) -> int:
    try:
        value = operator.index(number)
    except TypeError:
        raise ScheduleError(f"{what} must be an integer, not {number!r}") from None
    if value.bit_length() > 63:
        raise ScheduleError(f"{what} is out of range")
    return value


def _integers(what: str, numbers: Any) -> list[int]:
    if not isinstance(numbers, list | tuple | range):
        raise ScheduleError(f"{what} must be a list of integers, not {numbers!r}")
    return [_integer(f"each of {what}", number) for number in numbers]


def _positions(what: str, numbers: Any) -> list[int]:
    positions = _integers(what, numbers)
    if any(position < 0 for position in positions):
        raise ScheduleError(f"{what} count from 0, so {numbers!r} will not do")
    return positions


class Primitives:
    """Each primitive keeps the result, or raises `ScheduleError` and changes nothing."""

    module: _native.Module

    @property
    def top_func_name(self) -> str:
        return self.module.top_name

    @cached_property
    def _scheduler(self) -> _native.Scheduler:
        return _native.Scheduler()

    @property
    def top_func(self) -> FunctionHandle:
        return FunctionHandle(self.module, self.top_func_name)

    def __getattr__(self, name: str) -> MockBuffer:
        """`s.A` is the array `A` of the top function."""
        if name.startswith("__") or "module" not in vars(self):
            raise AttributeError(name)
        try:
            self._scheduler.check_array(self.module, (self.top_func_name, name))
        except ScheduleError as error:
            raise NoSuchArray(str(error)) from None
        return MockBuffer(self.top_func_name, name)

    def __str__(self) -> str:
        """The loops as they stand, in Python-like text with their annotations."""
        return _native.listing(self.module)

    def _apply(self, step: "_native._Step") -> list[str]:
        return self._scheduler.apply(self.module, step)

    def _qualified(self, what: str, name: object) -> tuple[str, str]:
        if not isinstance(name, str):
            raise ScheduleError(f"expected {what}, not {name!r}")
        function, _, own = name.rpartition(":")
        return function or self.top_func_name, own

    def _loop(self, axis: Axis) -> tuple[str, str | None, str]:
        if isinstance(axis, LoopWrapper):
            return axis.func, axis.band, axis.loop_name
        function, name = self._qualified("a loop's name, or a loop from `get_loops`", axis)
        return function, None, name

    def _array(self, target: Target) -> tuple[str, str]:
        if isinstance(target, MockBuffer):
            return target.func, target.name
        return self._qualified("an array such as `s.A`, or its name", target)

    def _function(self, function: str | FunctionHandle | None) -> str:
        if isinstance(function, FunctionHandle):
            return function.name
        if function is None:
            return self.top_func_name
        return self._qualified("a function's name", function)[1]

    def get_loops(self, func: str | FunctionHandle | None = None) -> LoopBand:
        """The loops of a function (by default the top one), grouped by their outermost band."""
        return get_affine_loop_nests(FunctionHandle(self.module, self._function(func)))

    def get_equivalent_variables(self, name: str) -> set[str]:
        """What `"function:variable"` is called across calls. A parameter goes by its position."""
        return set(_native.equivalent_variables(self.module, name))

    def requests(self, target: str | None = None, **options: Any) -> list[Request]:
        """What each `parallel`, `pipeline`, `dataflow` and `to` achieves, or what is in its way.

        With `target="verilog"` or `"timed"` and that build's options, `pipeline` is answered from
        the hardware's schedule, which also knows the ports and the operators' stages.
        """
        requests = [
            Request(*fields, "verilog" if fields[1] == "dataflow" else "any")
            for fields in _native.requests(self.module)
        ]
        if target is None and not options:
            return requests
        if target not in ("verilog", "timed"):
            raise ValueError(f"`requests` can speak for verilog or timed, not for {target!r}")
        loops = backend.build(self.module, "timed", None, None, options).loops
        return [
            self._as_scheduled(request, loops) if request.primitive == "pipeline" else request
            for request in requests
        ]

    def _as_scheduled(self, request: Request, loops: "list[Loop]") -> Request:
        wanted = request.function, request.subject
        own = [loop for loop in loops if wanted in (self._qualified("", a) for a in loop.axes[-1:])]
        if not own:
            detail = "it is no pipeline of its own; `loop_report()` says what it became"
            return request._replace(achieved=False, detail=detail, target="verilog")
        slowest = max(own, key=lambda loop: loop.interval)
        detail = slowest.limit or f"its interval is {slowest.interval}"
        return request._replace(achieved=slowest.limit is None, detail=detail, target="verilog")

    def split(self, axis: Axis, factor: int) -> None:
        """Makes `axis.outer` over tiles, and `axis.inner` over the `factor` iterations of each."""
        self._apply(("split", self._loop(axis), _integer("the factor", factor)))

    def reorder(self, *args: Axis) -> None:
        """Nests the loops in the given order, outermost first. Other loops keep their places."""
        self._apply(("reorder", [self._loop(axis) for axis in args]))

    def fuse(self, *args: Axis) -> LoopWrapper:
        """Makes nested loops `i` and `j` into one, `i_j_fused`, and returns it."""
        return LoopWrapper._of(*self._apply(("fuse", [self._loop(a) for a in args])))

    def compute_at(self, from_loop: Axis, target_loop: Axis) -> None:
        """Merges the nest of `from_loop` into that of `target_loop`, down to that loop."""
        self._apply(("compute_at", self._loop(from_loop), self._loop(target_loop)))

    def distribute(self, axis: Axis, at: Sequence[int] = ()) -> None:
        """Cuts a loop into several, before each of the statements `at` (from 0), or before all."""
        self._apply(("distribute", self._loop(axis), _positions("the statements", at)))

    def tile_loops(
        self, lanes: Mapping[Axis, int], initiation_interval: int = 1, reassociate: bool = False
    ) -> None:
        """Nests the loops in the given order as one pipeline, with so many trips of each at once.

        With `reassociate`, float sums may change their order, and lanes add theirs as a tree.
        """
        if not isinstance(lanes, Mapping):
            raise ScheduleError(
                f"`tile_loops` takes a dictionary from loops to factors, not {lanes!r}"
            )
        factors = [(self._loop(axis), _integer("a factor", count)) for axis, count in lanes.items()]
        interval = _integer("the initiation interval", initiation_interval)
        self._apply(("tile_loops", factors, interval, bool(reassociate)))

    def reassociate(self, axis: Axis, lanes: int) -> None:
        """Deals the loop's float reductions in turn to `lanes` partial results, then combines them.

        That changes the rounding, in the same way on every back end.
        """
        self._apply(("reassociate", self._loop(axis), _integer("`lanes`", lanes)))

    def unroll(self, axis: Axis, factor: int = 0) -> None:
        """Asks for `factor` copies of the body in hardware; 0 asks for one for each iteration."""
        self._apply(("unroll", self._loop(axis), _integer("the factor", factor)))

    def pipeline(self, axis: Axis, initiation_interval: int = 1, rewind: bool = False) -> None:
        """Asks for an iteration to start every `initiation_interval` cycles."""
        interval = _integer("the initiation interval", initiation_interval)
        self._apply(("pipeline", self._loop(axis), interval, bool(rewind)))

    def parallel(self, axis: Axis) -> None:
        """Asks for the iterations to run at once, as far as they are independent."""
        self._apply(("parallel", self._loop(axis)))

    def dataflow(self, axis: Axis) -> None:
        """Asks for the stages of a function (by name) or a loop (from `get_loops`) to overlap."""
        if isinstance(axis, LoopWrapper):
            self._apply(("dataflow_loop", self._loop(axis)))
        else:
            self._apply(("dataflow", self._function(axis)))

    def inline(self, axis: str | None = None) -> None:
        """Asks for a function (by default the top one) to be inlined into its callers."""
        self._apply(("inline", self._function(axis)))

    def place(self, device: Device | Sequence[Device], function: str | None = None) -> None:
        """Says where a function or kernel (by default the top one) and all that it calls run.

        Several devices are possible targets: buffers are sized for whichever needs the most.
        """
        devices = device if isinstance(device, Sequence) else [device]
        if not devices or not all(isinstance(each, Device) for each in devices):
            raise ScheduleError(f"`place` takes a `Device` or a list of them, not {device!r}")
        described = [each._description() for each in devices]
        self._apply(("place", self._function(function), described))

    def partition(
        self,
        target: Target,
        partition_type: int = Partition.Complete,
        dim: int = 0,
        factor: int = 0,
    ) -> None:
        """Divides an array into banks along `dim` (from 1; 0 is all), wherever it is passed."""
        kind = _integer("the partition type", partition_type)
        numbers = kind, _integer("the dimension", dim), _integer("the factor", factor)
        self._apply(("partition", self._array(target), *numbers))

    def reshape(self, target: Target, shape: Sequence[int]) -> None:
        """Gives an array another shape. A reshaped argument or result has it for the host too."""
        self._apply(("reshape", self._array(target), _integers("the shape", shape)))

    def buffer_at(self, target: Target, axis: Axis) -> MockBuffer:
        """Makes each iteration work on a local copy of what it touches, and returns that buffer."""
        function, name = self._apply(("buffer_at", self._array(target), self._loop(axis)))
        return MockBuffer(function, name)

    def reuse_at(self, target: Target, axis: Axis) -> MockBuffer:
        """Keeps the window that `axis` slides over an array in a shift register, and returns it."""
        function, name = self._apply(("reuse_at", self._array(target), self._loop(axis)))
        return MockBuffer(function, name)

    def unfold(self, band_name: str, axes: Sequence[int]) -> list[int]:
        """Replaces loops of a band (0 is the outermost) with copies of their bodies.

        Each copy calls its own copy of a function. The result is the destination for `to`.
        """
        positions = sorted(_positions("the axes", axes))
        self._apply(("unfold", *self._qualified("a band's name", band_name), positions))
        return positions

    def to(
        self, target: Target, dst: str | Sequence[int], axis: int | None = None, depth: int = -1
    ) -> None:
        """Turns a local array into streams, one for each reader.

        `dst` names a reader (a band, a called function, or the array that it writes), or is what
        `unfold` returned: those dimensions then choose one of an array of streams. `axis` is
        accepted for Allo's sake; the direction of flow follows from the accesses. By default a
        stream is deep enough for all its items.
        """
        destination = dst if isinstance(dst, str) else _positions("the unfolded axes", dst)
        items = _integer("the depth", depth)
        self._apply(("to", self._array(target), destination, None if items == -1 else items))

    def compose(
        self,
        schs: "Primitives | Callable[..., Any] | Sequence[Primitives | Callable[..., Any]]",
        id: str | int | None = None,
        instantiate: Sequence[Any] | None = None,
    ) -> None:
        """Applies the schedules of called functions to those functions in this design.

        `id` picks the instance that was called as `f[..., "id"]`. A function that is in
        `KERNEL2SCHEDULE` stands for its own schedule, made with `instantiate`.
        """
        given = schs if isinstance(schs, list | tuple) else [schs]
        parts = [_schedule_of(part, instantiate) for part in given]
        if any(part.module is self.module for part in parts):
            raise ScheduleError("a schedule cannot be composed into itself")
        sources = [(part._scheduler, part.module) for part in parts]
        self._scheduler.compose(self.module, sources, None if id is None else str(id))


def _schedule_of(part: Any, instantiate: Sequence[Any] | None) -> Primitives:
    if isinstance(part, Primitives):
        return part
    if not callable(part):
        raise ScheduleError(f"`compose` takes schedules or functions, not {part!r}")
    if part not in KERNEL2SCHEDULE:
        name = getattr(part, "__name__", part)
        raise ScheduleError(f"`{name}` has no schedule of its own; compose `customize({name})`")
    from alluvion.schedule import customize  # That module imports this one.

    return KERNEL2SCHEDULE[part](customize(part, instantiate=instantiate))
