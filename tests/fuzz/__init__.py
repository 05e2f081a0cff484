"""Seeded mutation fuzzers for what alluvion reads: IR text and saved programs.

A case passes if its input is refused with a message, or goes through every later stage. It fails
on a panic, a crash, too much processor time or too much memory.

    python -m tests.fuzz text --seconds 60      # a long run, from seed 0
    python -m tests.fuzz text --show 1234       # the input of one case

The auto-discovery string's fuzzer is in `crates/board/tests/discovery.rs`.
"""
