"""Hands a grid's points to an executor, and gathers what comes back."""

import inspect
import itertools
import math
import os
import queue
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from alluvion._forks import delaying_forks
from alluvion._native import __version__
from alluvion.search import environment
from alluvion.search.checkpoint import Checkpoint
from alluvion.search.isolation import Outcome, run_point, stop
from alluvion.search.parcel import pack
from alluvion.search.reach import Reach
from alluvion.search.results import Exploration, Point, describe

Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]

# Each task carries the design, so a large grid is not handed over all at once.
_AT_ONCE = 256


def _points(design: Callable[..., Any], grid: Grid) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping):
        for name, values in grid.items():
            if isinstance(values, str | bytes) or not isinstance(values, Iterable):
                raise TypeError(f"the grid needs a list of values for `{name}`, not {values!r}")
        rows = itertools.product(*grid.values())
        grid = [dict(zip(grid, values, strict=True)) for values in rows]
    points = list(grid) if isinstance(grid, Iterable) else [grid]
    if not all(isinstance(point, Mapping) for point in points):
        raise TypeError("the grid is a dict of lists of values, or a list of dicts")
    if not points:
        raise ValueError("the grid has no points")
    signature = inspect.signature(design)
    for names in {tuple(point) for point in points}:
        try:
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            raise TypeError(f"the grid does not fit the design function: {error}") from None
    return [dict(point) for point in points]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _variables_now(names: set[str], executor: Executor | None) -> environment.Digests:
    """What points would find in the environment. An executor's may not be our own."""
    if executor is None or not names:
        return environment.digests(names)
    return executor.submit(environment.digests, names).result()


def _outcomes(
    design: Callable[..., Any],
    points: Mapping[str, Mapping[str, Any]],
    executor: Executor | None,
    workers: int | None,
    timeout: float | None,
) -> Generator[tuple[str, Outcome], None, None]:
    """Each point's key and outcome, as they finish."""
    search, parcel, waiting = uuid.uuid4().hex, pack(design), iter(points.items())
    running: dict[Future[Outcome], str] = {}
    finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
    with ExitStack() as stack:
        if executor is None:
            workers = workers or _cores()
            executor = stack.enter_context(ThreadPoolExecutor(workers))
        stack.callback(stop, search)
        stack.callback(lambda: [future.cancel() for future in running])
        while True:
            for key, point in itertools.islice(waiting, (workers or _AT_ONCE) - len(running)):
                try:
                    future = executor.submit(run_point, search, parcel, pack(point), timeout)
                except Exception as error:
                    future = Future()
                    future.set_exception(error)
                running[future] = key
                future.add_done_callback(finished.put)
            if not running:
                return
            future = finished.get()
            try:
                outcome = future.result()
            except (Exception, CancelledError) as error:
                outcome = Outcome(failure=f"it could not be run: {type(error).__name__}: {error}")
            yield running.pop(future), outcome


def explore(
    design: Callable[..., Any],
    grid: Grid,
    *,
    objectives: Sequence[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    timeout: float | None = 600,
    progress: bool = True,
) -> Exploration:
    """Calls `design(**point)` for each point of `grid`, each in a process apart from this one.

    `design` builds a module for target="timed", calls it, and returns it with its error or a
    dict of measures. `objectives` are the measures that the Pareto front makes small, or large
    for a name written as "-accuracy". With `checkpoint`, a file, a second call runs only the
    points that have not yet succeeded with the same design. `executor` is any
    `concurrent.futures.Executor` or a Dask client, `workers` is the most points to hand it at
    once, and `timeout` is the seconds that one point may take.
    """
    if not callable(design):
        raise TypeError(f"the design must be a function, not {design!r}")
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor()
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"expected a `concurrent.futures.Executor` or a Dask client: {executor!r}")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise ValueError(f"`workers` must be a positive integer, not {workers!r}")
    if timeout is not None and not 0 < timeout < math.inf:
        raise ValueError(f"`timeout` must be a positive number of seconds or None, not {timeout!r}")
    if isinstance(objectives, str):
        objectives = [objectives]
    points = _points(design, grid)

    reach = Reach()
    whole, keys = reach.digest((__version__, design)), []
    may_read_environment = reach.may_read_environment
    for point in points:
        reach = Reach()
        keys.append(reach.digest((whole, sorted(point.items()))))
        may_read_environment |= reach.may_read_environment
    saved = None if checkpoint is None else Checkpoint(checkpoint)
    outcomes: dict[str, Outcome] = {}
    if saved:
        variables = _variables_now(saved.variables(), executor)
        for key in keys:
            if earlier := saved.find(key, variables, may_read_environment):
                outcomes[key] = earlier
    resumed = set(outcomes)
    remaining = {key: point for key, point in zip(keys, points, strict=True) if key not in resumed}

    with delaying_forks:
        from tqdm import tqdm  # It would add a tenth to the time of `import alluvion`.

    # Its watching thread would live on, and a wait on a host pipe is known to be hopeless only
    # while no other thread exists.
    Bar = type("Bar", (tqdm,), {"monitor_interval": 0})
    total, failed = len(resumed) + len(remaining), 0
    with (
        Bar(total=total, initial=len(resumed), unit="point", disable=not progress) as bar,
        closing(_outcomes(design, remaining, executor, workers, timeout)) as arrivals,
    ):
        for key, outcome in arrivals:
            outcomes[key] = outcome
            if saved:
                saved.record(key, describe(remaining[key]), outcome)
            if outcome.failure:
                failed += 1
                bar.set_postfix(failed=failed, refresh=False)
            bar.update()
    results = []
    for key, point in zip(keys, points, strict=True):
        own = outcomes[key]
        results.append(
            Point(point, own.measures, own.failure, own.output, own.seconds, key in resumed)
        )
    return Exploration(getattr(design, "__name__", "design"), results, objectives)
