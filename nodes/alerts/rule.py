"""Which passages or contacts raise an alert."""

from functools import cached_property
from typing import Self

from pydantic import Field, FilePath, field_validator, model_validator

from wakeline.formats.geojson import Area
from wakeline.formats.sensors import one_or_more
from wakeline.formats.validators import as_value_error
from wakeline.nodes.store import Fields
from wakeline.nodes.store.rows import AisStatus
from wakeline.pipeline.node import Settings

OF_CONTACTS = ("dark", "min_speed_kn", "area")
OF_PASSAGES = ("ais", "blades", "min_rpm", "min_level_db", "min_excess_db")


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

    dark: bool = False
    """Only contacts that radar or sound has, and AIS does not. This and the next two make it a rule for contacts."""
    min_speed_kn: float | None = Field(None, gt=0)
    """The slowest contact that counts."""
    area: FilePath | None = None
    """A GeoJSON file with the polygons that a contact must have entered."""

    _listed = field_validator("ais", "mmsi", "sensors", "blades", mode="before")(one_or_more)

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_passages = [name for name in OF_PASSAGES if getattr(self, name) not in (None, ())]
        if self.subject == "contact" and of_passages:
            of_contacts = ", ".join(OF_CONTACTS)
            raise ValueError(f"{of_passages[0]} is for passages, and {of_contacts} are for contacts: use two nodes")
        with as_value_error():
            _ = self._area  # read now, so that a bad file is reported before the run
        return self

    @property
    def subject(self) -> str:
        """The type of record that it judges."""
        return "contact" if any(getattr(self, name) for name in OF_CONTACTS) else "passage"

    @cached_property
    def _area(self) -> Area | None:
        return Area(self.area) if self.area else None

    def holds(self, record: Fields) -> bool:
        """Whether a record raises an alert."""
        if record["type"] != self.subject or record["state"] == "withdrawn":
            return False
        return self._holds_for_contact(record) if self.subject == "contact" else self._holds_for_passage(record)

    def _holds_for_contact(self, contact: Fields) -> bool:
        area = self._area
        return (
            (contact["dark"] or not self.dark)
            and (not self.mmsi or contact["mmsi"] in self.mmsi)
            and (not self.sensors or not set(self.sensors).isdisjoint(contact["sensors"]))
            and (contact["speed_kn"] or 0) >= (self.min_speed_kn or 0)
            and contact["duration_s"] >= (self.min_duration_s or 0)
            and (area is None or any(area.holds(*point[1:]) for point in reversed(contact["trail"])))
        )

    def _holds_for_passage(self, passage: Fields) -> bool:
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
