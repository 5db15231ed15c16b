"""Which models are allowed."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Footprint(NamedTuple):
    """What it takes to serve a model."""

    megabytes: float  # Pickled.
    seconds: float  # To predict one row.

    def plus(self, *others: "Footprint") -> "Footprint":
        return Footprint(*map(sum, zip(self, *others, strict=True)))

    def fits_in(self, room: "Footprint | None") -> bool:
        return room is None or (self.megabytes <= room.megabytes and self.seconds <= room.seconds)


@dataclass(frozen=True)
class Constraints:
    monotone: dict[str, int] = field(default_factory=dict)  # By the user's column, 1 or -1.
    signs: dict[str, int] = field(default_factory=dict)  # The same by feature, after the features file.
    readable: bool = False
    max_columns: int | None = None
    max_size: float | None = None  # Megabytes.
    max_latency: float | None = None  # Milliseconds.

    def __bool__(self) -> bool:
        return bool(self.change_fits or self.max_size or self.max_latency)

    @property
    def change_fits(self) -> bool:
        """Whether a model is fitted differently under them. Limits on its footprint only filter."""
        return bool(self.monotone or self.readable or self.max_columns)

    @property
    def flags(self) -> list[str]:
        """Each constraint as it is written on the command line."""
        signs = ",".join(f"{name}:{'+' if sign > 0 else '-'}" for name, sign in sorted(self.monotone.items()))
        limits = {"columns": self.max_columns, "size": self.max_size, "latency": self.max_latency}
        return [
            *([f"--monotone {signs}"] if signs else []),
            *(["--readable"] if self.readable else []),
            *(f"--max-{name} {limit:g}" for name, limit in limits.items() if limit),
        ]

    @property
    def largest(self) -> Footprint:
        """The largest footprint that is allowed, which is infinite where there is no limit."""
        return Footprint(self.max_size or float("inf"), (self.max_latency or float("inf")) / 1_000)

    def excess(self, footprint: Footprint) -> float:
        """Return the footprint as a multiple of the limit that binds most."""
        return max(own / limit for own, limit in zip(footprint, self.largest, strict=True))

    def room(self, overhead: Footprint) -> Footprint | None:
        """Return what the limits leave for the fitted models, once the rows are read."""
        if not (self.max_size or self.max_latency):
            return None
        size, seconds = self.largest
        return Footprint(size - overhead.megabytes, seconds - overhead.seconds)
