"""The passages whose ship's noise was measured, and what they add up to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import median

from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.rows import Fields

# The lists of a passage's `noise`, which have a value for each band of its `hz`.
BAND_LEVELS = ("radiated_db", "radiated_sd_db", "source_db", "source_sd_db", "reference_db")
SPEED_STEP_KN = 5


def measured(store: Store, where: Filter) -> Iterator[Fields]:
    """Those that were matched to a ship, are not rejected, and whose levels are not withheld."""
    if where.ais in (None, "matched") and store.has_spectra():
        passages = store.passages(replace(where, ais="matched", standing=True))
        yield from (passage for passage in passages if (passage.get("noise") or {}).get("hz"))


def by_ship(passages: Iterable[Fields]) -> list[Fields]:
    """Each ship's `mmsi`, `name` and `ship_class`, with the medians of its passages. The loudest is first."""
    groups = defaultdict(list)
    for passage in passages:
        groups[passage["ais"]["mmsi"]].append(passage)
    ships = (
        {
            "mmsi": mmsi,
            "name": own[-1]["ais"].get("name"),
            "ship_class": own[-1]["noise"]["ship_class"],
            **_medians(own),
        }
        for mmsi, own in groups.items()
    )
    return sorted(ships, key=lambda ship: -ship["broadband_db"])


def by_class_and_speed(passages: Iterable[Fields]) -> list[Fields]:
    """The medians of each `ship_class` at speeds from `slowest_kn` to `SPEED_STEP_KN` more."""
    groups = defaultdict(list)
    for passage in passages:
        slowest_kn = (passage["ais"].get("speed_kn") or 0) // SPEED_STEP_KN * SPEED_STEP_KN
        groups[passage["noise"]["ship_class"] or "unknown", slowest_kn].append(passage)
    return [{"ship_class": key[0], "slowest_kn": key[1], **_medians(own)} for key, own in sorted(groups.items())]


def _medians(passages: list[Fields]) -> Fields:
    def of(part: str, name: str) -> float | None:
        values = [passage[part][name] for passage in passages if passage[part].get(name) is not None]
        return median(values) if values else None

    levels = {name: of("noise", name) for name in ("broadband_db", "over_reference_db")}
    return {"passages": len(passages), "speed_kn": of("ais", "speed_kn"), **levels}
