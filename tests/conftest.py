"""Set-up for every test."""

import signal

import pytest

from alluvion import passes
from tests.verilog.legality import check_every_design

# A shell starts background jobs with Ctrl-C ignored, and the tests that send one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

check_every_design()


@pytest.fixture(autouse=True, scope="session")
def verify_after_each_pass():
    with passes.watch(verify_each=True):
        yield
