"""What alerts, labels and the report all say of a passage."""

from typing import Any

from wakeline.nodes.store.rows import Fields


def reviewed(passage: Fields, name: str) -> Any:
    """A field such as `shaft_hz` or `blades`: the value that a person's review gives, or else the machine's."""
    return (passage["review"] or {}).get(name) or passage[name]


def propeller_words(shaft_hz: float | None, line_hz: float | None, *, unit: str = "RPM") -> str:
    """The shaft rate or, where that is not known, the spacing of the lines."""
    if shaft_hz:
        return f"{60 * shaft_hz:.0f} {unit}"
    return f"lines {line_hz:.2f} Hz apart" if line_hz else "no propeller heard"
