"""A store's results, in the shapes that the page draws."""

import base64

import numpy as np
from numpy.typing import NDArray

from wakeline.console.pictures import sound_pictures
from wakeline.console.sound import clip_path
from wakeline.nodes.store import Fields, Filter, Store

MOST_UNDER_WAY = 50
LATEST = 4
MOST_CHANNELS = 2000


def under_way(store: Store) -> Fields:
    """The passages and contacts that are open, and the passages that began last among the ended ones."""
    contacts = store.records("contact", under_way=True, descending=True, limit=MOST_UNDER_WAY)
    return {
        "passages": list(store.passages(Filter(state="open"), descending=True, limit=MOST_UNDER_WAY)),
        "contacts": [with_rivals(store, contact) for contact in contacts],
        "latest": list(store.passages(Filter(state="ended"), descending=True, limit=LATEST)),
    }


def summary(store: Store, where: Filter) -> Fields:
    """The totals of the chosen passages, the effort behind them, the store's channels, and its unplaced reviews."""
    effort_s = sum(listened_s(store, where).values())
    of_store = {"channels": store.channels()[:MOST_CHANNELS], "unplaced_reviews": store.unplaced_reviews()}
    return store.totals(where) | {"effort_s": effort_s} | of_store


def listened_s(store: Store, where: Filter) -> dict[tuple[str, int], float]:
    """Each channel's effort within the filter's times."""
    found: dict[tuple[str, int], float] = {}
    for stretch in store.effort(where):
        key = stretch["sensor"], stretch["channel"]
        found[key] = found.get(key, 0) + stretch["duration_s"]
    return found


def with_rivals(store: Store, record: Fields) -> Fields:
    """A contact with its `name` and `mmsi`, and as `rivals` those that it could be."""
    if "could_be" not in record:
        return record
    others = {id: contact(store, id) or {} for id in record["could_be"]}
    rivals = [{"id": id, "type": other.get("type"), **_identity(other)} for id, other in others.items()]
    return record | _identity(record) | {"rivals": rivals}


def _identity(contact: Fields) -> Fields:
    """A contact of format 1 has its name and MMSI only among its evidence."""
    if contact.get("mmsi"):
        return {"name": contact["name"], "mmsi": contact["mmsi"]}
    ships = (
        {"name": piece["label"], "mmsi": piece["track"]}
        if piece["kind"] == "ais"
        else piece["details"].get("ais") or {}
        for piece in contact.get("evidence", ())
    )
    ship = next((ship for ship in ships if ship.get("mmsi")), {})
    return {"name": contact.get("name") or ship.get("name"), "mmsi": ship.get("mmsi")}


def contact(store: Store, id: str) -> Fields | None:
    """The contact, or the unassigned report, that has this id."""
    return store.record("contact", id) or store.record("unassigned", id)


def pictures(store: Store, passage: Fields) -> Fields:
    """The pictures of its sound, by name."""
    return {
        name: {"quarter_db": encoded_rows(picture.levels), "duration_s": duration_s}
        | {"low_hz": picture.low_hz, "high_hz": picture.high_hz, "logarithmic": picture.logarithmic}
        for name, (picture, duration_s) in sound_pictures(store, passage).items()
    }


def encoded_rows(levels: NDArray[np.uint8]) -> list[str]:
    """Each row in base64."""
    return [base64.b64encode(row.tobytes()).decode() for row in levels]


def detail(store: Store, passage: Fields) -> Fields:
    """A passage with its spectrum and waterfall, and whether its clip is still there."""
    arrays = store.arrays(passage["id"]) or {}
    spectrum, waterfall = arrays.get("spectrum"), arrays.get("waterfall")
    demon: Fields = {"step_hz": arrays.get("step_hz"), "top_hz": arrays.get("waterfall_hz")}
    demon["level_db"] = None if spectrum is None else level_db(spectrum).round(2).tolist()
    demon["quarter_db"] = [] if waterfall is None else encoded_rows(waterfall)
    return passage | {"demon": demon, "audio": clip_path(store.folder, passage) is not None}


def level_db(power: NDArray[np.float32]) -> NDArray[np.float64]:
    """A power spectrum (bins,) in dB over its median. An empty or unknown bin lies at the median."""
    known = np.isfinite(power) & (power > 0)
    levels = np.zeros(len(power))
    if known.any():
        levels[known] = 10 * np.log10(power[known].astype(float) / np.median(power[known]))
    return levels
