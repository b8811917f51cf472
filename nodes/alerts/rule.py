"""Which passages raise an alert, and what it says."""

import html
import json

from pydantic import Field, field_validator

from wakeline.formats.sensors import one_or_more
from wakeline.nodes.store import Fields
from wakeline.nodes.store.rows import AisStatus
from wakeline.pipeline.node import Settings

AIS_WORDS = {"none": "no AIS nearby", "no coverage": "no AIS coverage", "ambiguous": "no clear AIS match"}


class Rule(Settings):
    """Every condition that is given must hold. One on a value that a passage lacks does not."""

    ais: tuple[AisStatus, ...] = ()
    """The answers of the AIS match that count. `none` is a passage with no AIS nearby."""
    mmsi: tuple[int, ...] = ()
    """The matched vessels that count."""
    sensors: tuple[str, ...] = ()
    """The sensors that count."""
    blades: tuple[int, ...] = ()
    """The blade counts that count."""
    min_rpm: float | None = Field(None, gt=0)
    """The slowest shaft that counts."""
    min_level_db: float | None = None
    """The lowest level that counts, in the unit of the passage's `level_db`."""
    min_excess_db: float | None = None
    """The least that a passage must stand over the background."""
    min_duration_s: float | None = Field(None, ge=0)
    """The shortest passage that counts."""
    early: bool = False
    """Alert as soon as the rule holds, though its findings may yet change. Otherwise when it ends, or is stationary."""

    _listed = field_validator("ais", "mmsi", "sensors", "blades", mode="before")(one_or_more)

    def holds(self, passage: Fields) -> bool:
        """Whether a passage's record raises an alert."""
        ais = passage.get("ais") or {}
        among = [
            (self.ais, ais.get("status")),
            (self.mmsi, ais.get("mmsi")),
            (self.sensors, passage["sensor"]),
            (self.blades, passage["blades"]),
        ]
        at_least = [
            (self.min_rpm, passage["shaft_hz"] and 60 * passage["shaft_hz"]),
            (self.min_level_db, passage.get("level_db")),
            (self.min_excess_db, passage.get("excess_db")),
            (self.min_duration_s, passage["duration_s"]),
        ]
        return (
            bool(self.early or passage["state"] == "ended" or passage.get("stationary"))
            and all(not allowed or value in allowed for allowed, value in among)
            and all(least is None or (value is not None and value >= least) for least, value in at_least)
        )

    def lacks(self, passage: Fields) -> list[str]:
        """The kinds of node whose findings the rule needs, and which the passage has not been through."""
        needs = {
            "ais-match": (self.ais or self.mmsi) and "ais" not in passage,
            "loudness": (self.min_level_db, self.min_excess_db) != (None, None) and "level_db" not in passage,
        }
        return [kind for kind, lacking in needs.items() if lacking]


def sentence(passage: Fields, title: str) -> str:
    """An alert in words."""
    ais = passage.get("ais") or {}
    facts = [
        _sound(passage),
        passage["blades"] and f"{passage['blades']} blades",
        ais.get("name") or (ais.get("mmsi") and f"MMSI {ais['mmsi']}") or AIS_WORDS.get(ais.get("status", "")),
    ]
    when = f"{passage['start'][:19].replace('T', ' ')} UTC" if passage["start"] else f"{passage['offset_s']:.0f} s"
    return f"{title}: {passage['sensor']} channel {passage['channel']}, from {when}: {', '.join(filter(None, facts))}"


def body(passage: Fields, title: str) -> bytes:
    """The JSON to post: the record, and its sentence in `text`, which Slack shows."""
    # Chat services read <...> as a link or a call to everyone, and some do the same with @ and [...](...).
    text = html.escape(sentence(passage, title), quote=False).translate(str.maketrans("@[]", "＠［］"))
    return json.dumps({"type": "alert", "id": passage["id"], "title": title, "text": text, "passage": passage}).encode()


def _sound(passage: Fields) -> str:
    if passage["shaft_hz"]:
        return f"{60 * passage['shaft_hz']:.0f} RPM"
    return f"lines {passage['line_hz']:.2f} Hz apart" if passage["line_hz"] else "no propeller heard"
