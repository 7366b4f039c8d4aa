"""Numbers as people read them."""

from __future__ import annotations

from collections.abc import Sequence

_SECONDS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    rounded = float(f"{value:.3g}")  # Round first, or 999.7 µs would print as 1e+03 µs.
    scale, unit = next((pair for pair in units if rounded >= pair[0]), units[-1])
    return f"{rounded / scale:g} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds, _SECONDS) if seconds else "0 s"


def rate(per_second: float, unit: str) -> str:
    return f"{_scaled(per_second, _PREFIXES)}{unit}/s"


def size_text(size: int | str) -> str:
    return size if isinstance(size, str) else f"{size:,}"


def table(rows: Sequence[Sequence[str]], words: int = 0) -> str:
    """Rows as aligned text: the first `words` columns to the left, and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'<' if index < words else '>'}{width}" for index, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)) for row in rows)
