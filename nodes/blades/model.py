"""A blade model, its file, and the reading that it gives on a spectrum."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import load_model, save_model
from wakeline.nodes.blades.machines import Machines, distances
from wakeline.nodes.blades.network import RIGHT_WITHIN, Layers, probabilities
from wakeline.nodes.blades.settings import BladesSettings
from wakeline.nodes.blades.shafts import Shafts, blade_line_shares, shows_shaft
from wakeline.nodes.blades.tones import tone_odds
from wakeline.nodes.messages.acoustic import BLADE_COUNTS, Candidate
from wakeline.numerics import harmonics
from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.numerics.jit import Floats

KIND, FORMAT = "blades", 1
SHIPPED = Path(__file__).with_name("shipped.safetensors")
LISTED = 5  # candidates
# An answer is stated only if it would be this probable with an even prior: what is common is not what was heard.
UNAIDED = 0.4
# Of the strongest line's amplitude.
FAINT_BLADE_LINE = 0.3
# Few merchant shafts are faster.
SMALL_BOAT_HZ = 8.0
VARIANCES = slice(FEATURE_NAMES.index("shaft_variance"), FEATURE_NAMES.index("amplitude_variance") + 1)
_COUNTS = np.array(BLADE_COUNTS)


class Reading(NamedTuple):
    """The rates and the count are None unless the evidence supports them."""

    shaft_hz: float | None
    blade_hz: float | None
    blades: int | None
    candidates: list[Candidate]

    def record(self) -> dict[str, Any]:
        """As plain JSON values."""
        return self._asdict() | {"candidates": [vars(candidate).copy() for candidate in self.candidates]}


class Model(NamedTuple):
    """Both classifiers, and the fleet that they were trained for."""

    layers: Layers
    machines: Machines
    sharpness: float
    """MECOC's probabilities go as exp(−sharpness × distance)."""
    prior: tuple[float, ...]
    vessels: tuple[str, ...] = ()
    """The real vessels that it was trained on."""

    @classmethod
    def load(cls, path: Path | None = None) -> "Model":
        """The model at `path`, or the one that ships."""
        arrays, facts = load_model(path or SHIPPED, KIND, FORMAT)
        layers = [arrays[f"network.{i}"] for i in range(facts["layers"])]
        machines = Machines(*(arrays[f"mecoc.{name}"] for name in Machines._fields))
        return cls(layers, machines, facts["sharpness"], tuple(facts["prior"]), tuple(facts["vessels"]))

    def save(self, path: Path) -> None:
        """Write it as safetensors."""
        arrays: dict[str, NDArray[Any]] = {f"network.{i}": layer for i, layer in enumerate(self.layers)}
        arrays |= {f"mecoc.{name}": part for name, part in self.machines._asdict().items()}
        facts = {"layers": len(self.layers), "sharpness": self.sharpness, "prior": self.prior, "vessels": self.vessels}
        save_model(path, KIND, FORMAT, arrays, facts)

    def read(
        self,
        shafts: Shafts,
        settings: BladesSettings,
        variances: Sequence[float] | None = None,
        tones_hz: Sequence[float] = (),
    ) -> Reading:
        """The reading of one spectrum.

        Args:
            variances: The two features that only a run of spectra has.
            tones_hz: The narrowband tones that were heard with it.
        """
        prior = np.array(settings.prior or self.prior)
        prior /= prior.sum()
        odds = prior * tone_odds(shafts.hz, tones_hz) if tones_hz else prior
        p = probabilities(self.layers, shafts.inputs, odds)
        p = _merged(shafts.hz, p)
        if settings.method == "mecoc" and len(p):
            # The paper takes the shaft rate as known, so that much still comes from the network.
            best = p.sum(1).argmax()
            row = features_at(shafts, float(shafts.hz[best]), variances)
            apart = distances(self.machines.margins(row[None]), self.machines.code)
            odds = np.exp(-self.sharpness * (apart[0] - apart.min())) * prior
            p = np.outer(np.arange(len(p)) == best, p[best].sum() * odds / odds.sum()).astype(np.float32)
        return _reading(shafts, p, prior, settings.sure)


def features_at(shafts: Shafts, shaft_hz: float, variances: Sequence[float] | None) -> Floats:
    """The paper's 33 features, for this shaft rate."""
    row = harmonics.features(shafts.ratio, shafts.floor, shaft_hz)
    if variances is not None:
        row[VARIANCES] = variances
    return row


def _merged(shafts_hz: Floats, p: Floats) -> Floats:
    """Of candidates that a user would call one shaft rate, the likeliest takes all the probability."""
    near = (np.abs(shafts_hz / shafts_hz[:, None] - 1) < RIGHT_WITHIN).tolist()
    takes, free = np.zeros((len(p), len(p)), np.float32), set(range(len(p)))
    for row in np.argsort(-p.sum(1), kind="stable").tolist():
        for other in [other for other in free if near[row][other]] if row in free else ():
            takes[row, other] = 1
            free.remove(other)
    return takes @ p


def _reading(shafts: Shafts, p: Floats, prior: NDArray[np.float64], sure: float) -> Reading:
    shafts_hz = shafts.hz
    pairs = [divmod(it, len(BLADE_COUNTS)) for it in np.argsort(-p, None, kind="stable")[:LISTED].tolist()]
    candidates = [
        Candidate(
            shaft_hz=round(float(shafts_hz[row]), 3), blades=BLADE_COUNTS[column], p=round(float(p[row, column]), 3)
        )
        for rank, (row, column) in enumerate(pairs)
        if rank == 0 or p[row, column] >= 0.001
    ]
    if not candidates:
        return Reading(None, None, None, [])
    best = candidates[0]
    blade_hz = best.shaft_hz * best.blades
    same_blade_rate = np.abs(shafts_hz[:, None] * _COUNTS / blade_hz - 1) < RIGHT_WITHIN
    # A clean comb may be a blade rate, or the shaft of a small boat whose blade line is too faint to name. It is stated
    # as the first. Among slow shafts such faint blade lines are common, and there they do count against it.
    faint = (blade_line_shares(shafts) < FAINT_BLADE_LINE) & (shafts_hz[:, None] > SMALL_BOAT_HZ)
    unnamed = p[faint & ~same_blade_rate].sum()
    unaided = p / np.maximum(prior, 1e-9)
    unaided *= p.sum() / unaided.sum()
    shaft, pair = pairs[0][0], pairs[0]
    shown = shows_shaft(shafts, best.shaft_hz, best.blades)
    return Reading(
        best.shaft_hz if shown and p[shaft].sum() >= sure and unaided[shaft].sum() >= UNAIDED else None,
        round(blade_hz, 3) if p[same_blade_rate].sum() >= sure * (1 - unnamed) else None,
        best.blades if shown and p[pair] >= sure and unaided[pair] >= UNAIDED else None,
        candidates,
    )
