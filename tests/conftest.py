"""Set-up for every test."""

import signal

from tests.verilog.legality import check_every_design

# A shell starts background jobs with Ctrl-C ignored, and the tests that send one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

check_every_design()
