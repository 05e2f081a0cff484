"""Reads what a vendor's synthesis says of a design."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from alluvion._forks import delaying_forks
from alluvion.errors import ToolError


@dataclass(frozen=True)
class Report:
    """Estimates from synthesis. A figure that the tool does not give is `None`."""

    path: Path
    latency: int | None = None
    interval: int | None = None
    period_ns: float | None = None
    resources: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        rows = {"Latency (cycles)": self.latency, "Interval (cycles)": self.interval}
        figures = {**rows, "Clock period (ns)": self.period_ns, **self.resources}
        lines = [f"{name:20}{value}" for name, value in figures.items() if value is not None]
        return "\n".join([*lines, f"Full report: {self.path}"])


def _number(text: str | None) -> float | None:
    """Tools write `undef` or `?` for a latency that depends on the data."""
    if not re.fullmatch(r"\s*\d+(\.\d+)?\s*", text or ""):
        return None
    return float(text or 0) if "." in (text or "") else int(text or 0)


def _cycles(text: str | None) -> int | None:
    return None if (number := _number(text)) is None else int(number)


def _newest(project: Path, pattern: str) -> Path:
    paths = sorted(project.glob(pattern), key=lambda path: path.stat().st_mtime)
    if not paths:
        raise ToolError(f"the tool finished, but left no {pattern} in {project}")
    return paths[-1]


def read_amd(project: Path) -> Report:
    with delaying_forks:
        from xml.etree import ElementTree  # Slow to import, and rarely needed.

    path = _newest(project, "out.prj/solution1/syn/report/csynth.xml")
    try:
        root = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise ToolError(f"the report {path} is damaged: {error}") from error
    overall = "PerformanceEstimates/SummaryOfOverallLatency"
    used = {each.tag: _number(each.text) for each in root.iterfind("AreaEstimates/Resources/*")}
    return Report(
        path,
        _cycles(root.findtext(f"{overall}/Worst-caseLatency")),
        _cycles(root.findtext(f"{overall}/Interval-max")),
        _number(root.findtext("PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod")),
        {name: count for name, count in used.items() if count is not None},
    )


def read_catapult(project: Path) -> Report:
    path = _newest(project, "out*/*/rtl.rpt")
    text = path.read_text(errors="replace")
    totals = re.search(r"Design Total:\s+\S+\s+(\S+)\s+(\S+)", text)
    latency, interval = map(_cycles, totals.groups()) if totals else (None, None)
    # Each block has such a line, and the whole design's comes last.
    areas = re.findall(r"TOTAL AREA \(After Assignment\):\s+(\d+(?:\.\d+)?)", text)
    return Report(path, latency, interval, None, {"Area": float(areas[-1])} if areas else {})


def read_tapa(project: Path) -> Report:
    path = _newest(project, "work.out/report.json")
    try:
        figures = json.loads(path.read_bytes())
        period, used = figures["performance"]["clock_period"], dict(figures["area"]["total"])
    except (ValueError, KeyError, TypeError) as error:
        raise ToolError(f"the report {path} is damaged: {error!r}") from error
    return Report(path, None, None, _number(str(period)), used)
