"""What AIS says of a ship itself: its type, its size and its IMO number."""

import re
from collections.abc import Mapping
from typing import Any

Particulars = dict[str, float]
"""The `FIELDS` that are known."""

# Each field, the largest value that AIS can send, and its columns in the exports. 0 means unknown.
_FIELDS = {
    "ship_type": (99, ("shiptype", "vesseltype", "shipandcargotype")),
    "length_m": (1022, ("length", "lengthm", "loa")),
    "beam_m": (126, ("width", "beam", "breadth", "widthm", "beamm")),
    "draught_m": (25.5, ("draught", "draft", "draughtm")),
    "imo": (9_999_999, ("imo", "imonr", "imonumber")),
}
FIELDS = tuple(_FIELDS)
COLUMNS = {field: columns for field, (_, columns) in _FIELDS.items()}
# The Danish export has words for types. Each stands for the first code of its kind in ITU-R M.1371.
_TYPE_CODES = {
    "wig": 20,
    "fishing": 30,
    "towing": 31,
    "towing long/wide": 32,
    "dredging": 33,
    "diving": 34,
    "military": 35,
    "sailing": 36,
    "pleasure": 37,
    "hsc": 40,
    "pilot": 50,
    "sar": 51,
    "tug": 52,
    "port tender": 53,
    "anti-pollution": 54,
    "law enforcement": 55,
    "medical": 58,
    "passenger": 60,
    "cargo": 70,
    "tanker": 80,
    "other": 90,
}
_NUMBER = re.compile(r"(?:IMO ?)?(\d{1,9}(?:[.,]\d{1,9})?)", re.IGNORECASE | re.ASCII)


def from_message(message: Any) -> Particulars:
    """From a message of type 5, 19 or 24, as pyais decodes it."""

    def total(*names: str) -> float:
        return float(sum(getattr(message, name, None) or 0 for name in names))

    sizes = {"length_m": total("to_bow", "to_stern"), "beam_m": total("to_port", "to_starboard")}
    return known({"ship_type": total("ship_type"), **sizes, "draught_m": total("draught"), "imo": total("imo")})


def from_cells(cells: Mapping[str, str]) -> Particulars:
    """From an export's cells, by field. One that cannot be read is unknown, and does not spoil its row."""
    values = {
        field: float(found[1].replace(",", ".")) for field, cell in cells.items() if (found := _NUMBER.fullmatch(cell))
    }
    return known({"ship_type": _TYPE_CODES.get(cells.get("ship_type", "").lower(), 0)} | values)


def known(values: Mapping[str, float | None]) -> Particulars:
    """The values that AIS can send, with codes as whole numbers."""
    valid = {field: value for field, value in values.items() if value and value <= _FIELDS[field][0]}
    return {field: value if field.endswith("_m") else int(value) for field, value in valid.items()}
