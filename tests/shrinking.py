"""Shrinks a random program that fails, and keeps it as a file in `build/failures`.

    with shrinking("nest-7", source, check):    # `check(source)` raises for a failing source
        check(source)

A smaller program counts only if it fails in the same way: with the same kind of exception from the
same line of the tests, or by killing its process with the same signal. Each one runs in a child
process, because a program that has lost a line may well loop for ever.
"""

import ast
import contextlib
import faulthandler
import multiprocessing
import os
import signal
import time
import traceback
from pathlib import Path

TESTS = Path(__file__).parent
FAILURES = TESTS.parent / "build" / "failures"
SECONDS = 180
"""For shrinking one program, which then stays as small as it has become."""


@contextlib.contextmanager
def shrinking(name, source, check):
    """Adds the shrunk program and its path to an exception. `source` may be a function."""
    try:
        yield
    except Exception as error:
        original = source() if callable(source) else source
        shrunk = shrink(original, check)
        FAILURES.mkdir(parents=True, exist_ok=True)
        path = FAILURES / f"{name}.py"
        path.write_text(shrunk)
        path.with_suffix(".original.py").write_text(original)
        error.add_note(f"shrunk, and kept beside its original as {path}:\n{shrunk}")
        raise


def shrink(source, check, seconds=SECONDS):
    """A source that fails as this one does, and that no single edit makes smaller."""
    start = time.monotonic()
    wanted = _failure(source, check, seconds)
    if wanted is None:
        return source
    patience = 2 + 5 * (time.monotonic() - start)
    tree, tried, progressed = ast.parse(source), set(), True
    while progressed:
        progressed = False
        for edits in (_without_statements, _with_simpler_expressions):
            # After a success the search goes on from the same place, and not from the top.
            position = 0
            while position < len(nodes := list(ast.walk(tree))):
                for _ in edits(nodes[position]):
                    if time.monotonic() > start + seconds:
                        return source
                    text = ast.unparse(tree) + "\n"
                    if text not in tried and _failure(text, check, patience) == wanted:
                        source, progressed = text, True
                        tried.add(text)
                        break
                    tried.add(text)
                else:
                    position += 1
    return source


def _trying(node, field, candidates):
    """Yields with each candidate in place. The one at which the caller stops stays."""
    original = getattr(node, field)
    for candidate in candidates:
        setattr(node, field, candidate)
        yield
    setattr(node, field, original)


def _without_statements(node):
    for field in ("body", "orelse"):
        block = getattr(node, field, None)
        if isinstance(block, list) and block:
            yield from _trying(node, field, _smaller_blocks(block, may_be_empty=field == "orelse"))


def _smaller_blocks(block, may_be_empty):
    """Without runs of statements, the longest first, and then with a loop or an `if` opened up."""
    length = len(block)
    while length:
        for start in range(0, len(block), length):
            rest = block[:start] + block[start + length :]
            if rest or may_be_empty:
                yield rest
            elif not isinstance(block[0], ast.Pass):
                yield [ast.Pass()]
        length //= 2
    for position, statement in enumerate(block):
        if isinstance(statement, ast.For | ast.While | ast.If):
            for inner in filter(None, (statement.body, statement.orelse)):
                yield block[:position] + inner + block[position + 1 :]


def _with_simpler_expressions(node):
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.expr):
            yield from _trying(node, field, _simpler(value))
        elif isinstance(value, list):
            for position, item in enumerate(value):
                options = _simpler(item) if isinstance(item, ast.expr) else []
                lists = ([*value[:position], each, *value[position + 1 :]] for each in options)
                yield from _trying(node, field, lists)


def _simpler(expression):
    """Its operands, and then a constant. Names and types stay as they are."""
    match expression:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            operands = [left, right]
        case ast.UnaryOp(_, operand):
            operands = [operand]
        case ast.BoolOp(_, operands) | ast.Call(_, operands):
            pass
        case ast.Compare() | ast.Subscript(ctx=ast.Load()):
            operands = []
        case _:
            return []
    return [*operands, ast.Constant(1)]


def _failure(source, check, seconds):
    """How `check` fails in a child process. `None` if it passes, or takes too long."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        os.setpgid(0, 0)
        faulthandler.disable()
        try:
            with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
                check(source)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [(f.filename, f.lineno) for f in frames if TESTS in Path(f.filename).parents]
            sender.send((type(error).__name__, str(getattr(error, "code", "")), lines[-1]))
        else:
            sender.send(None)

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else None
    except EOFError:
        child.join()
        return "died", child.exitcode
    finally:
        # The child's own group holds any simulator or compiler that it started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()
        receiver.close()
