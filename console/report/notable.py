"""The pictures of a passage that the report shows."""

import math

import numpy as np

from wakeline.console.pictures import sound_pictures
from wakeline.console.report import charts
from wakeline.console.views import level_db
from wakeline.nodes.store import Fields, Store
from wakeline.nodes.store.wording import reviewed

# A picture reaches this far past the blade rate, or past the fourth line where that is not known.
BLADE_LINES = 4.4


def pictured(store: Store, passage: Fields) -> Fields:
    """A passage with its `demon` view, its `lofar` view and its `spectrogram`, each where it has one."""
    shown = passage | {"demon": _demon(store.arrays(passage["id"]) or {}, passage)}
    pictures = sound_pictures(store, passage)
    if "lofar" in pictures:
        picture = pictures["lofar"].picture
        band_hz = picture.low_hz, picture.high_hz
        hertz = charts.log_ticks(*band_hz) if picture.logarithmic else charts.ticks(*band_hz, 5, " Hz")
        axes = charts.Chart(hertz, [(100, "start"), (0, "end")])
        shown["lofar"] = {"uri": charts.waterfall_uri(picture.levels), "axes": axes}
    if "spectrogram" in pictures:
        picture, duration_s = pictures["spectrogram"]
        kilohertz = charts.ticks(picture.low_hz / 1000, picture.high_hz / 1000, 3, " kHz")
        axes = charts.Chart(charts.ticks(0, duration_s, 6, " s"), kilohertz)
        shown["spectrogram"] = {"uri": charts.waterfall_uri(picture.levels.T[::-1]), "axes": axes}
    return shown


def _demon(arrays: Fields, passage: Fields) -> Fields | None:
    """The spectrum's `chart`, the `marks` of its lines and the waterfall's `uri`, all over the same frequencies."""
    spectrum, waterfall = arrays.get("spectrum"), arrays.get("waterfall")
    shaft_hz, blades = reviewed(passage, "shaft_hz"), reviewed(passage, "blades")
    line_hz = shaft_hz or passage["line_hz"]
    if spectrum is None or len(spectrum) < 2 or not (arrays["step_hz"] and line_hz):
        return None
    widest_hz = min(len(spectrum) * arrays["step_hz"], arrays["waterfall_hz"] or math.inf)
    top_hz = min(BLADE_LINES * line_hz * (blades or 4), widest_hz)
    levels = charts.peaks(level_db(spectrum)[: max(2, round(top_hz / arrays["step_hz"]))]).astype(float)
    x = np.arange(len(levels)) * 100 / len(levels)
    orders = range(1, math.ceil(top_hz / line_hz))
    demon: Fields = {
        "chart": charts.line_chart(x, np.maximum(levels, 0)[None], charts.ticks(0, top_hz, 6, " Hz")),
        "marks": [(100 * order * line_hz / top_hz, bool(blades and order % blades == 0)) for order in orders],
    }
    if waterfall is not None and arrays["waterfall_hz"]:
        columns = max(1, round(waterfall.shape[1] * top_hz / arrays["waterfall_hz"]))
        demon["uri"] = charts.waterfall_uri(waterfall[:, :columns])
    return demon
