"""A sign of life from an outside tool."""

import sys
import time

QUIET_SECONDS = 3.0


class Progress:
    """Says how a long job is going, once it has taken long enough to wonder."""

    def __init__(self, title: str) -> None:
        self.title, self.started = title, time.monotonic()
        self.due = self.started + QUIET_SECONDS

    def show(self, step: str) -> None:
        if (now := time.monotonic()) >= self.due:
            print(f"{self.title}: {step} ({now - self.started:.0f} s)", file=sys.stderr, flush=True)
            self.due = now + QUIET_SECONDS + (now - self.started) / 4
