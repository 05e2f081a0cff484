"""Where an array lives in hardware: `A: int32[32] @ Memory(resource="URAM")`."""

from dataclasses import dataclass

# The positions are the codes in a memory space: 16 * resource + storage type.
RESOURCES = ("AUTO", "BRAM", "URAM", "LUTRAM", "SRL")
STORAGE_TYPES = (
    None,
    "RAM_1P",
    "RAM_2P",
    "RAM_T2P",
    "RAM_1WNR",
    "RAM_S2P",
    "ROM_1P",
    "ROM_2P",
    "ROM_NP",
)


@dataclass(frozen=True, repr=False)
class Memory:
    """The kind of memory for an array. It shapes hardware and never changes a result."""

    resource: str = "AUTO"
    """BRAM, URAM, LUTRAM, SRL, or AUTO to let the tool choose."""
    storage_type: str | None = None
    """The ports, such as RAM_2P or ROM_1P."""
    latency: int | None = None
    """Cycles for one access."""
    depth: int | None = None

    def __post_init__(self) -> None:
        for field, choices in (("resource", RESOURCES), ("storage_type", STORAGE_TYPES)):
            given = getattr(self, field)
            choice = given.upper() if isinstance(given, str) else given
            if choice not in choices:
                names = ", ".join(filter(None, choices))
                raise ValueError(f"Invalid {field} {given!r}; choose from {names}")
            object.__setattr__(self, field, choice)
        for field, least in (("latency", 0), ("depth", 1)):
            given = getattr(self, field)
            if given is not None and not (isinstance(given, int) and least <= given < 2**31):
                raise ValueError(f"Invalid {field} {given!r}; it must be an integer from {least}")

    def __repr__(self) -> str:
        shown = [
            f'{field}="{value}"' if isinstance(value, str) else f"{field}={value}"
            for field, value in vars(self).items()
            if value is not None
        ]
        return f"Memory({', '.join(shown)})"

    @property
    def space(self) -> int:
        """The number that stands for this memory in an MLIR `memref` type."""
        return 16 * RESOURCES.index(self.resource) + STORAGE_TYPES.index(self.storage_type)

    def get_memory_space(self) -> int:
        return self.space

    @staticmethod
    def decode_memory_space(memory_space: int) -> tuple[str, str | None]:
        """The resource and the storage type that a memory space stands for."""
        resource, storage_type = divmod(memory_space, 16)
        if not 0 <= resource < len(RESOURCES) or storage_type >= len(STORAGE_TYPES):
            raise ValueError(f"{memory_space} is not a memory space")
        return RESOURCES[resource], STORAGE_TYPES[storage_type]
