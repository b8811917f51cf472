"""The library of known classes: its rows, its file, and the answer for a batch."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import load_model, save_model
from wakeline.formats.tables import column_key
from wakeline.nodes.identify.answer import Answer, Method
from wakeline.nodes.identify.density import Densities
from wakeline.nodes.identify.discriminant import Rows
from wakeline.nodes.identify.paper import Signatures
from wakeline.nodes.identify.tones import KnownTones, with_tones
from wakeline.numerics.calibration import spread_evenly
from wakeline.numerics.feature_names import FEATURE_HARMONICS, FEATURE_NAMES
from wakeline.numerics.grouping import members_by, split_like
from wakeline.pipeline.errors import InputError

KIND = "identify"
VERSION = 2  # format 1 has no tones
# With fewer rows a class shows no spread.
FEWEST_ROWS = 5
# The fit takes the cube of the rows in time, and is done each time that a library is opened.
MOST_ROWS = 1200
MOST_CLASSES = 100
MOST_FEATURES = 500
# Each set of blank columns needs a fit of its own. This many are kept.
MOST_MATCHERS = 16
# In standard deviations. Wilder values change no answer, and their squares would lose the others' precision.
FARTHEST = 1e4
# Of the tracker's features, the harmonics' amplitudes belong to the vessel. Widths, variances and prominence follow
# its speed and range, which one passage cannot show.
VESSEL_FEATURES = FEATURE_NAMES[:FEATURE_HARMONICS]
# How far an amplitude, as a share of the largest, is taken to move between passages.
PASSAGE_DRIFT = 0.05


@dataclass(frozen=True)
class Library:
    """Labelled rows (rows, features), NaN where missing. Make one with `of`, which checks them."""

    names: tuple[str, ...]
    rows: Rows
    labels: NDArray[np.str_]
    groups: NDArray[np.intp]
    """Rows of one group, such as one passage, are near copies of each other."""
    reference: str
    method: Method = "default"
    tones: KnownTones = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        rows: Rows,
        labels: Sequence[str],
        reference: str,
        *,
        batches: Sequence[str] | None = None,
        method: Method = "default",
    ) -> "Library":
        """A library of a table's rows, without the classes that have too few, as long as one to compare with is left.

        `batches` names the passage or track of each row, where they have one.
        """
        known, kinds, counts = np.unique(np.asarray(labels, str), return_inverse=True, return_counts=True)
        if reference not in known:
            shown = ", ".join(known[:20]) + ", ..." * (len(known) > 20)
            raise InputError(f"no row has the reference label {reference!r}; the labels are {shown}")
        enough, own = counts >= FEWEST_ROWS, known.tolist().index(reference)
        if not enough[own] or enough.sum() == 1 < len(known):
            short = counts.argmin() if enough[own] else own
            raise InputError(f"class {known[short]} has {counts[short]} of the {FEWEST_ROWS} rows it needs")
        if enough.sum() > MOST_CLASSES or len(names) > MOST_FEATURES:
            limits = f"{MOST_CLASSES} classes and {MOST_FEATURES} features"
            raise InputError(f"a library holds at most {limits}, and these are {enough.sum()} and {len(names)}")
        groups = np.arange(len(kinds)) if batches is None else np.unique(batches, return_inverse=True)[1]
        kept = np.flatnonzero(enough[kinds])
        kept = kept[spread_evenly(kinds[kept], MOST_ROWS)]
        rows = np.where(np.isfinite(rows), rows, np.nan).astype(np.float64)[kept]
        library = cls(tuple(names), rows, known[kinds[kept]], groups[kept], reference, method)
        if not library.used:
            raise InputError("no feature varies, so nothing tells the rows apart")
        return library

    def enrol(self, label: str, names: Sequence[str], batches: Sequence[Rows]) -> "Library":
        """The library with further rows of a new class, or of one that it has. A batch that it holds is not doubled."""
        held = {row.tobytes() for row in self.rows[self.labels == label]}
        batches = [rows[:, self.columns(names, self.names)].astype(np.float64) for rows in batches]
        batches = [rows for rows in batches if not any(row.tobytes() in held for row in rows)]
        groups = [*map(str, self.groups), *(f"new {at}" for at, rows in enumerate(batches) for _ in rows)]
        labels = [*self.labels, *[label] * (len(groups) - len(self.rows))]
        rows = np.concatenate([self.rows, *batches])
        grown = Library.of(self.names, rows, labels, self.reference, batches=groups, method=self.method)
        return replace(grown, tones=self.tones)

    @cached_property
    def used(self) -> tuple[str, ...]:
        """The features that can tell classes apart. A batch need not have the others."""
        return tuple(name for name in (VESSEL_FEATURES if self._drift else self.names) if name not in self.constant)

    @cached_property
    def constant(self) -> tuple[str, ...]:
        """The features that never vary, or are always missing."""
        varies = np.fmax.reduce(self.rows) - np.fmin.reduce(self.rows) + self._drift > 0
        return tuple(name for name, kept in zip(self.names, varies, strict=True) if not kept)

    @property
    def matcher(self) -> Densities | Signatures:
        """The method, fitted to all features."""
        return self._matchers((True,) * len(self.used))

    @cached_property
    def _matchers(self) -> Callable[[tuple[bool, ...]], Densities | Signatures]:
        return lru_cache(MOST_MATCHERS)(self._fitted)

    def _fitted(self, given: tuple[bool, ...]) -> Densities | Signatures:
        """The method, fitted to those of the `used` features that a batch has."""
        order = sorted(set(self.labels.tolist()), key=lambda label: (label != self.reference, label))
        values, names = self._standard(self.rows[:, self.columns(self.names)])[:, given], [*compress(self.used, given)]
        classes = {label: _filled(_borrowing(values[self.labels == label], values)) for label in order}
        if self.method == "paper":
            return Signatures(classes, names)
        groups = np.concatenate([self.groups[self.labels == label] for label in order])
        return Densities(classes, groups, names, self._drift / self._scale[1][list(given)])

    def identify(self, rows: Rows, names: Sequence[str] | None = None, tones_hz: Sequence[float] = ()) -> Answer:
        """What one object is, from its rows and tones. The columns are `names`, in any order, or the library's own."""
        [answer] = self.identify_all([rows], names)
        return with_tones(answer, tones_hz, self.tones, self.reference)

    def identify_all(self, batches: Sequence[Rows], names: Sequence[str] | None = None) -> list[Answer]:
        """What each of many objects is, from its rows. This is several times as fast as one by one."""
        names = self.names if names is None else names
        for rows in batches:
            if rows.ndim != 2 or rows.shape[1] != len(names):
                raise InputError(f"the rows are shaped {rows.shape}, and there are {len(names)} features")
        if not batches:
            return []
        values = self._standard(np.concatenate(batches)[:, self.columns(names)])
        standard = [_Batch.of(rows) for rows in split_like(values, batches)]
        answers: dict[int, Answer] = {}
        for given, alike in members_by(batch.given for batch in standard).items():
            complete = [standard[at].rows for at in alike]
            found = self._matchers(given).identify(complete) if any(given) else [self._no_answer() for _ in alike]
            answers.update(zip(alike, found, strict=True))
        return [batch.with_empty_rows(answers[at]) for at, batch in enumerate(standard)]

    def _no_answer(self) -> Answer:
        """For a batch that has no value at all."""
        labels = np.unique(self.labels).tolist()
        candidates = dict.fromkeys(labels, 1 / len(labels))
        return Answer(None, candidates, unknown=True, reference=None, membership=0.5, features=[], outliers=[])

    def describe(self) -> list[dict[str, Any]]:
        """One record a class, with its count of modes or, by the paper's method, its signature."""
        matcher, records = self.matcher, []
        for label, count in Counter(self.labels.tolist()).items():
            record = {"type": "class", "label": label, "reference": label == self.reference, "rows": count}
            if isinstance(matcher, Densities):
                records.append(record | {"modes": matcher.modes[label]})
            else:
                records.append(record | {"signature": [self.used[at] for at in matcher.signatures.get(label, ())]})
        return records

    def columns(self, names: Sequence[str], wanted: Sequence[str] | None = None) -> list[int]:
        """Where among `names` each feature is that the library uses."""
        places = {column_key(name): at for at, name in enumerate(names)}
        exact = {name: at for at, name in enumerate(names)}
        wanted = self.used if wanted is None else wanted
        found = [exact.get(name, places.get(column_key(name), -1)) for name in wanted]
        for name, at in zip(wanted, found, strict=True):
            if at < 0 or (name not in exact and found.count(at) > 1):
                raise InputError(f"the library needs the feature {name!r}, which these rows lack")
        return found

    def save(self, path: Path) -> None:
        """Write the model file. It holds the rows, so that classes can be added."""
        facts = {"names": self.names, "labels": self.labels.tolist(), "reference": self.reference}
        arrays = {"rows": self.rows, "groups": self.groups.astype(np.int64)}
        save_model(path, KIND, VERSION, arrays, facts | {"method": self.method, "tones": self.tones})

    @classmethod
    def load(cls, path: Path) -> "Library":
        """The library in a file."""
        arrays, facts = load_model(path, KIND, VERSION)
        names, labels, tones = tuple(facts["names"]), np.array(facts["labels"]), facts.get("tones", {})
        return cls(names, arrays["rows"], labels, arrays["groups"], facts["reference"], facts["method"], tones)

    @property
    def _drift(self) -> float:
        """Zero unless the rows are the tracker's."""
        return PASSAGE_DRIFT if self.method == "default" and set(self.names) >= set(FEATURE_NAMES) else 0.0

    @cached_property
    def _scale(self) -> tuple[Rows, Rows]:
        values = self.rows[:, self.columns(self.names)]
        return np.nanmean(values, 0), np.hypot(np.nanstd(values, 0), self._drift)

    def _standard(self, rows: Rows) -> Rows:
        mean, deviation = self._scale
        return np.where(np.isfinite(rows), np.clip((rows - mean) / deviation, -FARTHEST, FARTHEST), np.nan)


class _Batch(NamedTuple):
    """The standardised rows of one object, made complete."""

    rows: Rows
    """Without the rows and columns that have no value, and with other gaps filled."""
    given: tuple[bool, ...]
    """Which columns are left."""
    empty: NDArray[np.bool_]
    """Which rows were taken out."""

    @classmethod
    def of(cls, values: Rows) -> Self:
        present = ~np.isnan(values)
        given, empty = np.asarray(present.any(0)), np.asarray(~present.any(1))
        return cls(values if present.all() else _filled(values[~empty][:, given]), tuple(given.tolist()), empty)

    def with_empty_rows(self, answer: Answer) -> Answer:
        """The `answer` for `rows`, with its outliers numbered as in the whole batch. An empty row is one too."""
        if len(self.rows) == len(self.empty):
            return answer
        outliers = np.union1d(np.flatnonzero(self.empty), np.flatnonzero(~self.empty)[answer.outliers])
        return replace(answer, outliers=outliers.tolist())


def _filled(rows: Rows) -> Rows:
    """Rows of one class or batch, in which a missing value takes its column's median."""
    missing = np.isnan(rows)
    return np.where(missing, np.nanmedian(rows, axis=0), rows) if missing.any() else rows


def _borrowing(rows: Rows, library: Rows) -> Rows:
    """A class's rows. A column that it lacks takes values from the whole library, so that it tells nothing."""
    rows, rng = rows.copy(), np.random.default_rng(0)
    for column in np.flatnonzero(np.isnan(rows).all(0)):
        shares = (rng.permutation(len(rows)) + 0.5) / len(rows)
        rows[:, column] = np.nanquantile(library[:, column], shares, method="nearest")
    return rows
