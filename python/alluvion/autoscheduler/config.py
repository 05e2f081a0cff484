"""The settings of `dataflow_optimization_pass`, under Allo's names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class AutoschedulerConfig:
    """Only `kind`, `debug_point`, `dsp_limit`, `dsp_factors` and `verify` change the outcome."""

    dsp_factors: Mapping[str, int] = field(default_factory=dict)
    """The DSP blocks of an operator, such as `"arith.mulf"`, where they are not the usual ones."""
    dsp_limit: int = 2560
    tiling_limit: int = 4
    mem_w_ports: int | None = None
    mem_r_ports: int | None = None
    kind: str | None = None
    debug_point: str | None = None
    debug_lp: bool = False
    verify: bool = False
    verbose: bool = True

    @classmethod
    def builder(cls) -> Self:
        return cls()

    def _with(self, **changes: Any) -> Self:
        vars(self).update(changes)
        return self

    def with_dsp_factors(self, factors: Mapping[str, int]) -> Self:
        return self._with(dsp_factors=factors)

    def with_dsp_limit(self, limit: int) -> Self:
        return self._with(dsp_limit=limit)

    def with_tiling_limit(self, limit: int) -> Self:
        return self._with(tiling_limit=limit)

    def with_mem_w_ports(self, ports: int) -> Self:
        return self._with(mem_w_ports=ports)

    def with_mem_r_ports(self, ports: int) -> Self:
        return self._with(mem_r_ports=ports)

    def with_kind(self, kind: str) -> Self:
        return self._with(kind=kind)

    def with_debug_point(self, point: str | None) -> Self:
        return self._with(debug_point=point)

    def with_verbose(self, verbose: bool = True) -> Self:
        return self._with(verbose=verbose)

    def enable_debug_lp(self) -> Self:
        return self._with(debug_lp=True)

    def disable_debug_lp(self) -> Self:
        return self._with(debug_lp=False)

    def enable_verify(self) -> Self:
        return self._with(verify=True)

    def disable_verify(self) -> Self:
        return self._with(verify=False)
