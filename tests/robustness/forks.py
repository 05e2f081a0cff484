"""Runs things in a forked process, and waits for other processes."""

import contextlib
import multiprocessing
import time

import psutil

PATIENCE_SECONDS = 120


class Fork:
    """A copy of this process as it is now. It calls `function` once its result is asked for."""

    def __init__(self, function):
        context = multiprocessing.get_context("fork")
        self._connection, theirs = context.Pipe()

        def serve():
            theirs.recv()
            try:
                theirs.send(function())
            except BaseException as error:
                theirs.send(error)

        self._process = context.Process(target=serve, daemon=True)
        self._process.start()

    def result(self):
        try:
            self._connection.send(None)
            assert self._connection.poll(PATIENCE_SECONDS), "the forked process hangs"
            result = self._connection.recv()
        finally:
            self._process.kill()
            self._process.join()
        if isinstance(result, BaseException):
            raise result
        return result


def wait_until(condition, complaint):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, complaint
        time.sleep(0.01)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
