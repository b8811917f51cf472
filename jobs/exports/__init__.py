"""A result store as tables, labels and clips."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Literal

from wakeline.formats.sheets import write_csv
from wakeline.nodes.store import Filter, Store
from wakeline.nodes.store.tables import TABLES, Step, table

Format = Literal[
    "csv", "presence", "effort", "levels", "unheard", "contacts", "raven", "audacity", "clips", "reviews",
    "decidecades", "share", "ships", "netcdf", "geojson",
]  # fmt: skip
_USUAL: tuple[Format, ...] = ("csv", "presence", "effort", "levels", "unheard", "contacts", "raven", "audacity")
_OF_SPECTRA: tuple[Format, ...] = ("decidecades", "share", "ships")


def table_name(format: Format) -> str:
    """The store's name for the table of a format."""
    return "passages" if format == "csv" else format


def export(
    store: Store,
    out: Path,
    formats: Collection[Format] | None = None,
    where: Filter | None = None,
    *,
    step: Step | None = None,
    clip_s: float = 30,
    missed: Callable[[str], object] = lambda cause: None,
) -> Iterator[tuple[Format, Path]]:
    """Write each format into the folder `out`, and yield each file. `missed` is told of a clip that cannot be made.

    By default it writes the labels and the tables, those of spectra where the store has any.
    """
    where = where or Filter()
    out.mkdir(parents=True, exist_ok=True)
    for format in dict.fromkeys(formats or _USUAL + _OF_SPECTRA * store.has_spectra()):
        if (name := table_name(format)) in TABLES:
            yield format, write_csv(out / f"{name}.csv", *table(store, name, where, step))
        elif format == "clips":
            from wakeline.jobs.exports.clips import write_clips

            yield from ((format, path) for path in write_clips(store, where, out / format, clip_s, missed))
        elif format == "netcdf":
            from wakeline.jobs.exports.netcdf import write_netcdf

            yield from ((format, path) for path in write_netcdf(store, where, out / format))
        elif format == "geojson":
            from wakeline.jobs.exports.trails import write_trails

            yield format, write_trails(store, where, out / "contacts.geojson")
        elif format == "reviews":
            from wakeline.jobs.exports.training import write_training

            yield from ((format, path) for path in write_training(store, out / format))
        else:
            from wakeline.jobs.exports.labels import write_audacity, write_raven

            write = write_raven if format == "raven" else write_audacity
            yield from ((format, path) for path in write(store, where, out / format))
