"""The file of finished points: a heading, then a line of JSON for each."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from alluvion.search.isolation import Outcome

_HEADING = b'{"format": "alluvion.explore", "version": 1}\n'


class Checkpoint:
    """A point's key is a digest of the design and its parameters, so stale lines never match."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.outcomes: dict[str, Outcome] = {}
        data = self.path.read_bytes() if self.path.exists() else b""
        if _HEADING.startswith(data):
            self.path.write_bytes(_HEADING)
        elif not data.startswith(_HEADING):
            raise ValueError(f"{self.path} is not a checkpoint of `explore`; name another file")
        for line in data.splitlines()[1:]:
            # A search that was killed may have left half a line.
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                self.outcomes[entry["key"]] = Outcome(**entry["outcome"])
        if len(data) > len(_HEADING) and not data.endswith(b"\n"):
            self._append("")

    def _append(self, line: str) -> None:
        with self.path.open("a") as file:
            file.write(f"{line}\n")

    def record(self, key: str, label: str, outcome: Outcome) -> None:
        self._append(json.dumps({"key": key, "point": label, "outcome": asdict(outcome)}))
