"""What limits a timed run, for people and for programs."""

from dataclasses import dataclass
from typing import Any, Literal

from alluvion._page import Page
from alluvion.backend.profile import Place


@dataclass(frozen=True)
class Bottleneck:
    cause: Literal[
        "deadlock", "shallow stream", "memory", "feedback", "chain", "interval", "trips", "latency"
    ]
    text: str
    advice: str | None
    place: Place | None
    kernels: list[str]
    """Those to blame, by their names in the module's `profile`."""
    streams: list[str]


class Report(Page):
    """It prints as a short summary, and shows in a notebook as the whole page."""

    def __init__(self, html: str, summary: str, bottleneck: dict[str, Any]) -> None:
        self._html, self._summary = html, summary
        place = bottleneck.pop("place")
        self.bottleneck = Bottleneck(**bottleneck, place=place and Place(*place))

    @property
    def html(self) -> str:
        return self._html

    def __str__(self) -> str:
        return self._summary
