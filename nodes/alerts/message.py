"""What an alert says."""

import html
import json

from wakeline.nodes.store import Fields
from wakeline.nodes.store.wording import propeller_words

AIS_WORDS = {"none": "no AIS nearby", "no coverage": "no AIS coverage", "ambiguous": "no clear AIS match"}


def sentence(record: Fields, title: str) -> str:
    """An alert in words."""
    return f"{title}: {_of_contact(record) if record['type'] == 'contact' else _of_passage(record)}"


def _of_contact(contact: Fields) -> str:
    name = contact["name"] or (contact["mmsi"] and f"MMSI {contact['mmsi']}") or f"contact {contact['id']}"
    facts = [
        contact["dark"] and "no AIS",
        contact["position"] and "at {:.5f}, {:.5f}".format(*contact["position"]),
        contact["speed_kn"] is not None and f"{contact['speed_kn']:.0f} kn",
        contact["course_deg"] is not None and f"course {contact['course_deg']:.0f}°",
    ]
    return f"{name}, from {_when(contact['start'], contact['time'])}: {', '.join(fact for fact in facts if fact)}"


def _when(start: str | None, offset_s: float) -> str:
    return f"{start[:19].replace('T', ' ')} UTC" if start else f"{offset_s:.0f} s"


def _of_passage(passage: Fields) -> str:
    ais = passage.get("ais") or {}
    facts = [
        propeller_words(passage["shaft_hz"], passage["line_hz"]),
        passage["blades"] and f"{passage['blades']} blades",
        ais.get("name") or (ais.get("mmsi") and f"MMSI {ais['mmsi']}") or AIS_WORDS.get(ais.get("status", "")),
    ]
    when = _when(passage["start"], passage["offset_s"])
    return f"{passage['sensor']} channel {passage['channel']}, from {when}: {', '.join(filter(None, facts))}"


def body(record: Fields, title: str) -> bytes:
    """The JSON to post: the record, and its sentence in `text`, which Slack shows."""
    # Chat services read <...> as a link or a call to everyone, and some do the same with @ and [...](...).
    text = html.escape(sentence(record, title), quote=False).translate(str.maketrans("@[]", "＠［］"))
    return json.dumps(
        {"type": "alert", "id": record["id"], "title": title, "text": text, record["type"]: record}
    ).encode()
