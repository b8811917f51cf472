"""The options and the output that `analyze` and `listen` share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wakeline.cli.output import print_json, print_table
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message, Record

if TYPE_CHECKING:
    from wakeline.jobs.acoustic import Analysis

Fields = dict[str, Any]
Signed = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
"""An option whose text may begin with a minus sign."""


@Parameter(name="*")
@dataclass(kw_only=True)
class PassageOptions:
    out: Path | None = None
    """Keep the results in this folder: a database, JSON lines, and a clip of each passage."""
    json: bool = False
    """Print JSON lines."""
    updates: bool = False
    """Also print passages that are under way."""
    false_per_day: float | None = None
    """The false passages a day and channel to allow. By default 0.2."""
    model: Path | None = None
    """A blade model from `wakeline blades train`."""
    clutter_model: Path | None = None
    """A classifier from `wakeline clutter train`, which has learnt this station's clutter."""
    prior: str | None = None
    """How common 3 to 7 blades are here: mixed, merchant, even, or five shares such as 2,7,1,0.3,0.1."""
    sensors: Path | None = None
    """A TOML file with each recorder's channels, position, calibration, time in the water and clock error."""
    full_scale_db: float | None = None
    """The level in dB re 1 µPa of a sample at full scale. Without it levels are relative."""
    position: Signed = None
    """The hydrophone's LATITUDE,LONGITUDE in degrees, for AIS."""
    reach_m: float | None = None
    """How far off the hydrophone hears a vessel, in metres. By default 10000."""

    def analysis(self, **for_all: object) -> "Analysis":
        """These choices for `acoustic_nodes`. `for_all` are further settings of every sensor."""
        from wakeline.formats.sensors import gather_sensors
        from wakeline.jobs.acoustic import Analysis

        try:
            position = None if self.position is None else tuple(map(float, self.position.split(",")))
        except ValueError:
            position = ()
        if position is not None and len(position) != 2:
            raise InputError(f"--position {self.position}: give decimal degrees, as in --position 48.56,-123.17")
        for_all |= {"full_scale_db": self.full_scale_db, "position": position, "reach_m": self.reach_m}
        return Analysis(
            false_per_day=self.false_per_day,
            model=self.model,
            clutter_model=self.clutter_model,
            prior=self.prior,
            sensors=gather_sensors(self.sensors, **for_all),
            out=self.out,
            updates=self.updates,
        )


def records(messages: Iterable[Message]) -> Iterator[Fields]:
    """The results among a graph's output."""
    return (message.fields for message in messages if isinstance(message, Record))


def print_passages(found: Iterable[Fields], *, json: bool) -> int:
    """JSON lines as they come, or tables at the end. Returns the number of passages that ended."""
    passages, unheard, count = [], [], 0
    for record in found:
        count += record["type"] == "passage" and record["state"] == "ended"
        if json:
            print_json([record])
        elif record["type"] == "passage":
            passages.append([cell(record) for cell in COLUMNS.values()] + [record.get("level_unit")])
        elif record["type"] == "unheard":
            unheard.append([record["sensor"], moment(record["closest"]), vessel(record)])
    if passages:
        # A column that says nothing, or the same in every row, only takes room from the others.
        dull: dict[str, set[Any]] = {name: {None} for name in COLUMNS}
        dull |= {"State": {"ended"}, "Ch": {0}, "Heard by": {"propeller"}}
        columns = {name: [row[i] for row in passages] for i, name in enumerate(COLUMNS)}
        shown = {name: cells for name, cells in columns.items() if set(cells) != dull[name]}
        print_table(list(shown), zip(*shown.values(), strict=True))
        units = " or ".join(sorted({row[-1] for row in passages if row[-1]}))
        notes = [f"Levels are in {units}."] if units else []
        notes += ["Excess is the level above the background, in dB."] * ("Excess" in shown)
        if any(str(cell).endswith("?") for cell in columns["Shaft Hz"] + columns["Blades"]):
            notes.append("A value with ? is the best candidate, where the evidence supports no answer.")
        if notes:
            print(" ".join(notes))
    if unheard:
        print_table(["Sensor", "Closest", "Vessel"], unheard, title="Within reach by AIS, and not heard")
    return count


def clock_face(seconds: float) -> str:
    """A length of time as H:MM:SS."""
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def moment(iso: str) -> str:
    """An ISO time, to the second."""
    return iso[:19].replace("T", " ") + "Z"


def _verdict(record: Fields, key: str, form: str) -> str | None:
    if record[key] is not None:
        return format(record[key], form)
    return f"{record['candidates'][0][key]:{form}}?" if record["candidates"] else None


def vessel(ais: Fields | None) -> str | None:
    """An AIS finding in a few words."""
    if not ais or not ais.get("mmsi"):
        return (ais and ais["status"]) or None
    speed = "" if ais["speed_kn"] is None else f", {ais['speed_kn']:.0f} kn"
    return f"{ais['name'] or ais['mmsi']}, {ais['range_m'] / 1000:.1f} km{speed}"


def _number(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


COLUMNS: dict[str, Callable[[Fields], Any]] = {
    "Sensor": lambda record: record["sensor"],
    "Ch": lambda record: record["channel"],
    "State": lambda record: record["state"],
    "Start": lambda record: moment(record["start"]) if record["start"] else clock_face(record["offset_s"]),
    "Length": lambda record: clock_face(record["duration_s"]),
    "Heard by": lambda record: ", ".join(record.get("cues", ["propeller"])),
    "Bearing": lambda record: _number(record.get("bearing_deg"), ".1f"),
    "Line Hz": lambda record: _number(record["line_hz"], ".2f"),
    "Shaft Hz": lambda record: _verdict(record, "shaft_hz", ".2f"),
    "Blades": lambda record: _verdict(record, "blades", "d"),
    "Tone Hz": lambda record: _number(record["tones"][0]["hz"], ".1f") if record.get("tones") else None,
    "Level": lambda record: _number(record.get("level_db"), ".1f"),
    "Excess": lambda record: _number(record.get("excess_db"), "+.1f"),
    "AIS": lambda record: vessel(record.get("ais")),
}
