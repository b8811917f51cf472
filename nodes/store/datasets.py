"""Spectra as xarray datasets, with CF metadata and the variables that MANTA and pbp write."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.formats.times import iso_utc
from wakeline.nodes.messages.soundscape import BAD, DOUBTFUL, GOOD, UNKNOWN
from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.soundscape import series_with_spectra
from wakeline.nodes.store.spectra import MINUTE_S, Levels, Series, minute_spectra
from wakeline.numerics.decades import millidecades
from wakeline.pipeline.errors import InputError, require

if TYPE_CHECKING:
    import xarray

METHOD = (
    "Welch's method, with one-second Hann windows that overlap by half and have their means removed, averaged over each"
    " minute and into hybrid millidecade bands (Martin et al. 2021, JASA Express Letters 1, 011203)."
)
# A dataset in memory holds at most this many values, which are 2 GB and about half a year at 48 kHz.
MOST_VALUES = 500_000_000


def spectra_dataset(store: Store, where: Filter) -> "xarray.Dataset":
    """The spectra of the one channel that the filter lets through."""
    found = series_with_spectra(store, where)
    if len(found) != 1:
        listed = ", ".join(f"{each.sensor} channel {each.channel}" for each in list(found)[:8])
        cause = f"choose one channel with Filter(sensor=..., channel=...): it has {listed}"
        raise InputError(cause if found else "it has no spectra of this channel and period", place=store.folder)
    ((series, (since, until)),) = found.items()
    bands = minute_spectra(store.query, series, since, since + 3600).level_db.shape[1]
    if (until - since) / MINUTE_S * bands > MOST_VALUES:
        mend = "choose a shorter period with Filter(since=..., until=...), or export daily files"
        raise InputError(f"these spectra are too many to hold in memory: {mend}", place=store.folder)
    return dataset(series, minute_spectra(store.query, series, since, until), sensor_of(store, series))


def sensor_of(store: Store, series: Series) -> Sensor | None:
    """What the last run that made spectra was told of the recorder."""
    for run in reversed(store.runs()):
        for node in run["graph"]["nodes"].values():
            if node["kind"] == "soundscape":
                sensors = {name: Sensor.model_validate(table) for name, table in node["sensors"].items()}
                return find_sensor(sensors, series.sensor)
    return None


def dataset(series: Series, minutes: Levels, sensor: Sensor | None) -> "xarray.Dataset":
    """Every minute from the first of `minutes` to the last. One that was not recorded has no effort."""
    require("xarray", "netcdf")
    import xarray

    time = np.arange(minutes.time[0], minutes.time[-1] + 1, MINUTE_S) if len(minutes.time) else minutes.time
    rows, bands = time.searchsorted(minutes.time), millidecades(minutes.level_db.shape[1])
    psd = np.full((len(time), len(bands.hz)), np.nan, np.float32)
    effort_s, flag = np.zeros(len(time), np.float32), np.full(len(time), UNKNOWN, np.int8)
    psd[rows], effort_s[rows], flag[rows] = minutes.level_db, minutes.effort_s, minutes.flag
    quality = np.where(np.isnan(psd) & (flag[:, None] != BAD), np.int8(UNKNOWN), flag[:, None])

    flags = {
        "flag_values": np.array([GOOD, UNKNOWN, DOUBTFUL, BAD], np.int8),
        "flag_meanings": "good unknown doubtful bad",
    }
    flags["comment"] = "2: not recorded, or beyond the calibration. 3: the recorder clipped. 4: the channel was dead."
    psd_names = {"long_name": f"Single-sided mean-square sound pressure spectral density, {series.density_unit}"}
    psd_names |= {"units": "dB re 1 uPa^2/Hz" if series.calibrated else "dB re full scale^2/Hz", "comment": METHOD}
    variables: dict[str, Any] = {
        "psd": (("time", "frequency"), psd, psd_names | {"ancillary_variables": "quality_flag effort"}),
        "effort": ("time", effort_s, {"long_name": "Seconds of sound in the minute", "units": "s"}),
        "quality_flag": (("time", "frequency"), quality, {"standard_name": "quality_flag", **flags}),
        "frequency_bounds": (("frequency", "edge"), np.column_stack([bands.edges_hz[:-1], bands.edges_hz[1:]])),
    }
    full_scale_db = sensor.full_scale(series.channel, bands.hz) if sensor and series.calibrated else None
    if full_scale_db is not None:
        names = {"long_name": "Sensitivity of the whole recorder", "units": "dB re full scale/uPa"}
        variables["sensitivity"] = "frequency", -full_scale_db.astype(np.float32), names

    frequency_names = {"standard_name": "sound_frequency", "long_name": "Centre of the hybrid millidecade band"}
    coordinates: dict[str, Any] = {
        "frequency": ("frequency", bands.hz, frequency_names | {"units": "Hz", "bounds": "frequency_bounds"}),
        "time": ("time", time, {"long_name": "Start of the minute, from the start of the recording", "units": "s"}),
    }
    if series.clock:
        names = {"standard_name": "time", "long_name": "Start of the minute, in UTC"}
        coordinates["time"] = "time", time.astype("datetime64[s]").astype("datetime64[ns]"), names
    return xarray.Dataset(variables, coordinates, _attributes(series, time, sensor))


def _attributes(series: Series, time: Any, sensor: Sensor | None) -> dict[str, Any]:
    found: dict[str, Any] = {
        "Conventions": "CF-1.8, ACDD-1.3",
        "title": f"One-minute hybrid millidecade spectra of {series.sensor}, in {series.density_unit}",
        "source": f"Wakeline {version('wakeline')}",
        "platform": series.sensor,
        "channel": np.int32(series.channel),
        "time_coverage_resolution": "PT1M",
    }
    if series.clock and len(time):
        found |= {"time_coverage_start": iso_utc(time[0]), "time_coverage_end": iso_utc(time[-1] + MINUTE_S)}
    if sensor and sensor.position:
        found["geospatial_bounds"] = "POINT ({} {})".format(*sensor.position)
    if sensor and sensor.depth_m:
        found |= {f"geospatial_vertical_{end}": sensor.depth_m for end in ("min", "max")}
        found["geospatial_vertical_positive"] = "down"
    return found
