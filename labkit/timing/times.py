"""A time with its origin, and a table of such times."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from labkit.core.operation import Bound
from labkit.timing.units import duration, rate, size_text, table

Clock = Literal["gpu", "wall", "host"]
Size = int | str


@dataclass(frozen=True)
class Origin:
    kind: Literal["measured", "recorded", "modelled"]
    device: str
    #: Whether it is a board that was reached by `--on`.
    is_remote: bool = False
    #: Whether it is a model of a board that has never been compared with a real one.
    is_unverified: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        if self.is_remote:
            return f"{self.kind} on your {self.device.removeprefix('Jetson ')}"
        verb = {"measured": "measured here on", "recorded": "recorded on", "modelled": "modelled for"}
        return f"{verb[self.kind]} {self.device}"


class Time(float):
    """Seconds, as a float that prints its origin. Of repeated runs: the median, between its quartiles."""

    origin: Origin
    quartiles: tuple[float, float]
    runs: int
    #: What bounds a modelled time. None for any other.
    bound: Bound | None = None

    def __new__(
        cls,
        seconds: float,
        origin: Origin,
        quartiles: tuple[float, float] | None = None,
        runs: int = 1,
        bound: Bound | None = None,
    ) -> Time:
        time = super().__new__(cls, seconds)
        time.origin = origin
        time.quartiles = quartiles or (seconds, seconds)
        time.runs, time.bound = runs, bound
        return time

    def __getnewargs__(self) -> tuple:
        return float(self), self.origin, self.quartiles, self.runs

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, in seconds."""
        return (self.quartiles[1] - self.quartiles[0]) / 2

    def __repr__(self) -> str:
        if self.runs == 1:
            caveat = ", unverified" * self.origin.is_unverified
            bound = f", bound by {self.bound.name}" if self.bound else ""
            return f"{duration(self)} ({self.origin}{caveat}{bound})"
        return f"{duration(self)} ± {duration(self.spread)} (median of {self.runs}, {self.origin})"

    def with_advice(self) -> str:
        return f"{self!r}\n  Why: {self.bound.advice}" if self.bound else repr(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        # Among the items of a list or a dict, the advice would be in the way.
        printer.text(self.with_advice() if len(printer.stack) == 1 else repr(self))


@dataclass(frozen=True)
class Measurement:
    """One case at one size, with the least traffic and arithmetic that the job needs, where known."""

    case: str
    size: Size
    time: Time
    clock: Clock = "gpu"
    bytes_moved: float | None = None
    flops: float | None = None
    reference: bool = False


@dataclass(frozen=True)
class Ceilings:
    """The most that a card reached in kernels that only read, or only multiply and add in float32."""

    bytes_per_second: float
    flops_per_second: float


@dataclass(frozen=True, repr=False)
class Timings:
    """An experiment's times on one machine. `timings[case, size]` is a Time."""

    name: str
    title: str
    size_label: str
    measurements: tuple[Measurement, ...]
    card: str
    cpu: str
    date: str
    ceilings: Ceilings
    fingerprint: str
    versions: Mapping[str, str] = field(default_factory=dict)
    #: The cases that the GPU or board could not time, each with the reason.
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(m.case for m in self.measurements))

    @property
    def sizes(self) -> list[Size]:
        return list(dict.fromkeys(m.size for m in self.measurements))

    @property
    def origins(self) -> list[Origin]:
        """The card's first, then the processor's if a case ran there."""
        card_first = sorted(self.measurements, key=lambda m: m.clock == "host")
        return list(dict.fromkeys(m.time.origin for m in card_first))

    def series(self, case: str) -> list[Measurement]:
        if case in self.left_out:
            raise KeyError(f"{case!r} was left out: {self.left_out[case]}")
        if case not in self.cases:
            raise KeyError(f"{self.name} has no case {case!r}; it has {self.cases}")
        return [m for m in self.measurements if m.case == case]

    def rate_of(self, m: Measurement) -> str | None:
        """Its bandwidth or its arithmetic rate, whichever limits that job on this card."""
        memory_seconds = (m.bytes_moved or 0) / self.ceilings.bytes_per_second
        if m.flops and m.flops / self.ceilings.flops_per_second > memory_seconds:
            return rate(m.flops / m.time, "FLOP")
        return rate(m.bytes_moved / m.time, "B") if m.bytes_moved else None

    def only(self, *cases: str) -> Timings:
        """The same times, for just these cases, in this order."""
        left_out = {case: reason for case, reason in self.left_out.items() if case in cases}
        timed = [case for case in cases if case not in left_out] or cases
        return replace(
            self, measurements=tuple(m for case in timed for m in self.series(case)), left_out=left_out
        )

    @property
    def omissions(self) -> list[str]:
        """A sentence for each reason for which cases were left out."""
        cases: dict[str, list[str]] = {}
        for case, reason in self.left_out.items():
            cases.setdefault(reason, []).append(f'"{case}"')
        return [f"Left out {', '.join(names)}: {reason}." for reason, names in cases.items()]

    def __getitem__(self, key: str | tuple[str, Size]) -> Time:
        """With no size, the time at the last size that every case reached, so that two may be compared."""
        case, size = (key, last_shared_size(self)) if isinstance(key, str) else key
        by_size = {m.size: m.time for m in self.series(case)}
        if size not in by_size:
            raise KeyError(f"{case!r} was not timed at {size!r}; it was at {list(by_size)}")
        return by_size[size]

    def __repr__(self) -> str:
        cell = {(m.case, m.size): duration(m.time) for m in self.measurements}
        rows = [[self.size_label, *self.cases]]
        rows += [[size_text(s), *(cell.get((case, s), "-") for case in self.cases)] for s in self.sizes]
        return "\n".join(
            [f"{self.title} ({'; '.join(map(str, self.origins))})", table(rows), *self.omissions]
        )


def last_shared_size(*timings: Timings) -> Size:
    """The last size at which every case of all these was timed."""
    reached = [{m.size for m in one.series(case)} for one in timings for case in one.cases]
    shared = [size for size in timings[0].sizes if all(size in sizes for sizes in reached)]
    if not shared:
        listed = "; ".join(f"{one.name} on {one.card}: {one.sizes}" for one in timings)
        raise ValueError(f"There is no size at which every case was timed ({listed}).")
    return shared[-1]
