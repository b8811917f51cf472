"""Spectra as a NetCDF file for each channel and UTC day."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wakeline.formats.sheets import write_file
from wakeline.formats.times import iso_utc
from wakeline.jobs.exports.names import Names
from wakeline.nodes.store import Filter, Store
from wakeline.nodes.store.datasets import dataset, sensor_of
from wakeline.nodes.store.soundscape import series_with_spectra
from wakeline.nodes.store.spectra import DAY_S, minute_spectra, periods
from wakeline.pipeline.errors import require

_COMPRESSED = {"zlib": True, "complevel": 1}
_NEVER_MISSING = {"_FillValue": None}
_SECONDS = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "standard", "dtype": "float64"}


def write_netcdf(store: Store, where: Filter, folder: Path) -> Iterator[Path]:
    """One day is in memory at a time. An undated recording's days are numbered from its start."""
    require("netCDF4", "netcdf")
    names = Names(folder)
    for series, span in series_with_spectra(store, where).items():
        stem = names.stem(f"{series.sensor}_ch{series.channel}{'' if series.calibrated else '_uncalibrated'}")
        sensor = sensor_of(store, series)
        encoding: dict[str, Any] = {"psd": _COMPRESSED | {"shuffle": False}, "quality_flag": _COMPRESSED}
        encoding |= dict.fromkeys(("frequency", "frequency_bounds", "effort"), _NEVER_MISSING)
        encoding["time"] = _NEVER_MISSING | (_SECONDS if series.clock else {})
        for since, until in periods(*span, DAY_S):
            minutes = minute_spectra(store.query, series, since, until)
            if len(minutes.time):
                day = iso_utc(since)[:10].replace("-", "") if series.clock else f"undated_{since // DAY_S:.0f}"
                with TemporaryDirectory() as scratch:
                    made = Path(scratch, "day.nc")
                    dataset(series, minutes, sensor).to_netcdf(made, engine="netcdf4", encoding=encoding)
                    yield write_file(folder / f"{stem}_{day}.nc", [made.read_bytes()])
