"""Numbers as different countries write them: decimal commas, grouped digits and the typographic minus."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# "1,234" or "1.234": a fraction in one country, a thousand in another.
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark that the unmistakable fractions among a table's `cells` use, or else the one for its `separator`."""
    fractions = [match for cell in cells if (match := _FRACTION.fullmatch(cell))]
    sure = [match[1] for match in fractions if not _EITHER_WAY.fullmatch(match[0])]
    if sure:
        return Counter(sure).most_common(1)[0][0]
    return "," if separator == ";" and any(match[1] == "," for match in fractions) else "."


def spelled_number(cell: str, decimal: str) -> float:
    """A number with a decimal comma, grouped digits or a typographic minus, in a table with this `decimal` mark."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    if _EITHER_WAY.fullmatch(text):
        if decimal not in text:
            raise ValueError("can be a fraction or thousands; save the numbers without thousands separators")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        value = float(text.replace(",", ".").replace("_", "?"))
    except ValueError:
        raise ValueError("is not a number") from None
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value
