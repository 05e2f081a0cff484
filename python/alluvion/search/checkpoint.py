"""The file of finished points: a heading, then a line of JSON for each."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from numbers import Real
from pathlib import Path

from alluvion import _files
from alluvion.search.environment import Digests
from alluvion.search.isolation import Outcome

_HEADING = {"format": "alluvion.explore", "version": 1}


def _is_heading(line: bytes) -> bool:
    with suppress(ValueError):
        return bool(json.loads(line) == _HEADING)
    return False


class Checkpoint:
    """A point's key is a digest of the design and its parameters, so stale lines never match."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._successes: dict[str, list[Outcome]] = {}
        data = self.path.read_bytes() if self.path.exists() else b""
        heading = f"{json.dumps(_HEADING)}\n".encode()
        lines = [line for line in data.splitlines() if line.strip()]
        if heading.startswith(data):
            _files.write(self.path, heading)
            return
        if not lines or not _is_heading(lines[0]):
            raise ValueError(f"{self.path} is not a checkpoint of `explore`; name another file")
        for line in lines[1:]:
            # A search that was killed may have left half a line.
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                entry = json.loads(line)
                outcome = Outcome(**entry["outcome"])
                are_numbers = all(isinstance(each, Real) for each in outcome.measures.values())
                if are_numbers and not outcome.failure:
                    self._successes.setdefault(entry["key"], []).append(outcome)
        if not data.endswith(b"\n"):
            _files.append(self.path, "\n")

    def variables(self) -> set[str]:
        """The names of the environment variables that any point read."""
        outcomes = (outcome for own in self._successes.values() for outcome in own)
        return {name for outcome in outcomes for name in outcome.environment or ()}

    def find(self, key: str, environment: Digests, may_read_environment: bool) -> Outcome | None:
        """The latest success of a point that read nothing but what `environment` has now."""
        for outcome in reversed(self._successes.get(key, [])):
            if outcome.environment is None:
                # The first release did not record what was read.
                if not may_read_environment:
                    return outcome
            elif outcome.environment.items() <= environment.items():
                return outcome
        return None

    def record(self, key: str, label: str, outcome: Outcome) -> None:
        line = json.dumps({"key": key, "point": label, "outcome": asdict(outcome)})
        _files.append(self.path, f"{line}\n")
