"""Builds designs for a chip, and places them. Text that was placed before is not placed again."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from alluvion._native import Part
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.synthesis.flow import Flow
from alluvion.errors import CompileError

KEPT = Path(__file__).parents[2] / "target" / "placements"
KINDS = ("lookup_tables", "flip_flops", "multipliers", "block_rams")
# For each family, a chip that is on a common board, and a slow, a usual and a fast clock for it.
CHIPS = {
    "ecp5": ("LFE5U-25F-6", (75, 100, 125)),
    "ice40": ("iCE40UP5K", (24, 36, 48)),
    "gw1n": ("GW1NR-LV9QN88PC6/I5", (54, 72, 90)),
    "gw2a": ("GW2AR-LV18QN88C8/I7", (100, 130, 160)),
    "xc7": ("xc7a35t-1", (100, 150, 200)),
    "xcup": ("xczu3eg-1", (200, 300, 400)),
}


@dataclass(frozen=True)
class Placed:
    name: str
    hardware: ScheduledHardware
    is_lowered: bool
    """Whether the clock was refused, and it was built for the highest that the refusal named."""
    counts: Mapping[str, int]
    megahertz: float | None


def _build(schedule: Any, part: Part, frequency: float) -> ScheduledHardware:
    try:
        return ScheduledHardware(schedule.module, frequency, part=part)
    except CompileError as refusal:
        if refusal.attainable is None:
            raise
        return ScheduledHardware(schedule.module, int(refusal.attainable), part=part)


def _leaves_room(name: str, hardware: ScheduledHardware) -> bool:
    """Placing a design that crowds its chip takes many minutes, and may fail."""
    capacity, resources = hardware.part.capacity or {}, vars(hardware.resources)
    is_crowded = any(resources[kind] > 0.4 * capacity[kind] for kind in KINDS[:2])
    if is_crowded:
        print(f"{name} takes over 40% of the {hardware.part.name}, and is left out")
    return not is_crowded


def _measure(hardware: ScheduledHardware) -> dict[str, Any]:
    texts = [re.sub(r"//.*", "", text) for _, text in hardware.hardware.modules()]
    flow = Flow.named(hardware.part.name)
    versions = [metadata.version(f"yowasp-{tool}") for tool in ("yosys", "nextpnr-ecp5")]
    key = repr((texts, flow.preamble + flow.command, flow.placement, hardware.frequency, versions))
    file = KEPT / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    if not file.exists():
        result = vars(hardware.synthesize(quiet=True)) | {"log": None}
        KEPT.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(result))
    return dict(json.loads(file.read_text()))


def place(
    builds: Iterable[tuple[str, Callable[[], Any], float]], part: Part, jobs: int = 2
) -> Iterator[Placed]:
    """Each build is a name, what gives its schedule, and a clock. Those too large are left out."""
    built = []
    for name, schedule, frequency in builds:
        try:
            built.append((name, _build(schedule(), part, frequency), frequency))
        except CompileError as refusal:
            if refusal.code != "capacity":
                raise
            print(f"{name} does not fit the {part.name}")
    built = [each for each in built if _leaves_room(*each[:2])]
    with ThreadPoolExecutor(jobs) as pool:
        results = pool.map(_measure, [hardware for _, hardware, _ in built])
        for (name, hardware, frequency), result in zip(built, results, strict=True):
            counts = {kind: result[kind] for kind in KINDS}
            yield Placed(
                name, hardware, hardware.frequency < frequency, counts, result["megahertz"]
            )
