"""Runs cases in a child process, so that a crash or a hang ends only the one case."""

import multiprocessing
import resource
import signal
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field

CASE_SECONDS = 10
"""Of processor time, which a busy machine does not stretch."""
SPARE_BYTES = 2 << 30


@dataclass
class Findings:
    outcomes: Counter[str] = field(default_factory=Counter)
    failures: dict[int, str] = field(default_factory=dict)
    """By seed."""

    def __str__(self):
        counts = [f"{count} {outcome}" for outcome, count in self.outcomes.most_common()]
        lines = [f"seed {seed}: {failure}" for seed, failure in self.failures.items()]
        return "\n".join([*lines, f"{self.outcomes.total()} cases: {', '.join(counts)}"])


def _work(target, seeds, parent):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    limit = used + target.RESERVED_BYTES + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
        try:
            parent.send((target.check(target.case(seed)), None))
        except BaseException as error:  # A panic that reaches Python is not an `Exception`.
            parent.send(("failed", "".join(traceback.format_exception_only(error)).strip()))


def fuzz(target, seeds, seconds=float("inf")):
    """Checks the case of each seed, until the time is up."""
    findings, deadline = Findings(), time.monotonic() + seconds
    context, child = multiprocessing.get_context("fork"), None
    target.corpus()
    for position, seed in enumerate(seeds):
        if child is None:
            results, end = context.Pipe(duplex=False)
            child = context.Process(target=_work, args=(target, seeds[position:], end))
            child.start()
            end.close()
        try:
            outcome, failure = results.recv()
        except EOFError:
            child.join()
            hung = child.exitcode == -signal.SIGPROF
            outcome, failure = "failed", "it hung" if hung else f"it died with {child.exitcode}"
            child = None
        findings.outcomes[outcome] += 1
        if failure:
            findings.failures[seed] = failure
        if time.monotonic() > deadline:
            break
    if child is not None:
        child.kill()
        child.join()
    return findings
