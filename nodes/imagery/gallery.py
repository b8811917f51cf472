"""A gallery of chips, embedded once, and the ranking of it for a query."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from wakeline.formats.models import load_model, save_model
from wakeline.nodes.imagery.chips import Chip, make_chip
from wakeline.nodes.imagery.files import find_images, read_bytes
from wakeline.nodes.imagery.images import decode_image
from wakeline.nodes.imagery.labelled import Skip, refuse
from wakeline.nodes.imagery.model import BATCH, Model, Seen
from wakeline.numerics.threads import blocks
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress, quiet

_INDEX, _INDEX_VERSION = "an imagery gallery", 1
# The parts of an unfamiliar query mean little, so it is as far from every chip as another class would be.
UNFAMILIAR_DISTANCE = 1.0


@dataclass(frozen=True)
class Answer:
    """A query's nearest chips, best first."""

    file: str
    query: Seen
    matches: list[str]
    seen: Seen
    """What the model sees in the matches."""
    shares: Tensor
    """(matches, parts). With `unfamiliar`, a row sums to the match's distance."""
    effects: Tensor
    """(matches, parts): below zero where the part drew the two ships together."""

    @property
    def unfamiliar(self) -> float:
        """What each distance has beyond the parts' shares."""
        return 0.0 if self.query.familiar[0] else UNFAMILIAR_DISTANCE

    def record(self, model: Model) -> dict[str, Any]:
        """The answer as users see it. Attributes are in order of their share."""
        label, candidates = model.verdict(self.query)
        names, matches = model.part_names, []
        doubt = {"unfamiliar": self.unfamiliar} if self.unfamiliar else {}
        for file, shares, effects in zip(self.matches, self.shares.tolist(), self.effects.tolist(), strict=True):
            order = sorted(range(len(names)), key=shares.__getitem__, reverse=True)
            matches.append(
                {
                    "file": file,
                    "distance": self.unfamiliar + sum(shares),
                    "attributes": doubt | {names[i]: shares[i] for i in order},
                    "effects": doubt | {names[i]: round(effects[i], 6) for i in order},
                }
            )
        return {
            "type": "match",
            "file": self.file,
            "label": label,
            "candidates": [{"label": name, "p": p} for name, p in candidates.items()],
            "familiar": bool(self.query.familiar[0]),
            "matches": matches,
        }


class Gallery:
    """Chips to match against, as one model sees them."""

    def __init__(self, model: Model, files: Sequence[str], seen: Seen) -> None:
        self.model, self.files, self.seen = model, list(files), seen
        self._parts = seen.parts.precise()
        self._real_paths = [Path(file).resolve() for file in files]

    @classmethod
    def read(
        cls, model: Model, folder: Path, *, index: Path | None = None, skip: Skip = refuse, report: Progress = quiet
    ) -> Self:
        """The chips in `folder`. The file `index` keeps them between runs, so that only new ones are embedded."""
        paths = find_images(folder)
        known = _read_index(index, model) if index and index.exists() else {}
        before, files, digests = set(known), [], []
        for block in blocks(len(paths), BATCH):
            new: dict[str, Chip] = {}
            for path in paths[block]:
                try:
                    content = read_bytes(path)
                    digest = hashlib.sha256(content).hexdigest()
                    if digest not in known:
                        new[digest] = usable_chip(model, content, str(path))
                except InputError as error:
                    skip(error)
                    continue
                files.append(str(path))
                digests.append(digest)
            if new:
                known |= _by_key(list(new), model.see(list(new.values())))
            report(min(block.stop, len(paths)), len(paths))
        if not files:
            raise InputError("the gallery is empty: it has no PNG, JPEG or TIFF chip that can be used", place=folder)
        seen = Seen.join([known[digest] for digest in digests])
        if index and set(digests) != before:
            arrays = {str(i): array.numpy() for i, array in enumerate(seen.arrays())}
            save_model(index, _INDEX, _INDEX_VERSION, arrays, {"model": model.fingerprint, "chips": digests})
        return cls(model, files, seen)

    def rank(self, file: str, query: Seen, top: int) -> Answer:
        """The `top` chips nearest to one query, which is called `file`. A file is not its own match."""
        heads, parts, itself = self.model.heads, query.parts.precise(), Path(file).resolve()
        order = heads.distances(parts, self._parts)[0].argsort(stable=True)[: top + 1].tolist()
        nearest = torch.tensor([i for i in order if self._real_paths[i] != itself][:top], dtype=torch.long)
        shares, effects = heads.shares(parts, self._parts.take(nearest))
        return Answer(file, query, [self.files[i] for i in nearest.tolist()], self.seen.take(nearest), shares, effects)

    def match(
        self, queries: Sequence[Path], top: int = 5, *, skip: Skip = refuse, report: Progress = quiet
    ) -> Iterator[Answer]:
        """An answer for each file that can be used, in order."""
        for block in blocks(len(queries), BATCH):
            chips = {}
            for path in queries[block]:
                try:
                    chips[str(path)] = usable_chip(self.model, read_bytes(path), str(path))
                except InputError as error:
                    skip(error)
            if chips:
                for file, query in _by_key(list(chips), self.model.see(list(chips.values()))).items():
                    yield self.rank(file, query, top)
            report(min(block.stop, len(queries)), len(queries))


def usable_chip(model: Model, content: bytes, place: str) -> Chip:
    """The chip in an image file's bytes, if `model` takes its bands."""
    return model.check(make_chip(decode_image(content, place), place), place)


def _read_index(index: Path, model: Model) -> dict[str, Seen]:
    """What `model` saw, by the digest of each file. Another model's index holds nothing of use."""
    arrays, facts = load_model(index, _INDEX, _INDEX_VERSION)
    if facts["model"] != model.fingerprint:
        return {}
    return _by_key(facts["chips"], Seen.of(*(torch.from_numpy(arrays[name]) for name in sorted(arrays))))


def _by_key(keys: Sequence[str], seen: Seen) -> dict[str, Seen]:
    return {key: seen.take(slice(i, i + 1)) for i, key in enumerate(keys)}
