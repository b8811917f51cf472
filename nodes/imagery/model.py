"""A trained model: what it sees in chips, and its file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from wakeline.formats.models import load_model, prefixed, save_model, under
from wakeline.nodes.imagery.backbone import MIRRORS, Backbone, restore_backbone, stack
from wakeline.nodes.imagery.chips import Chip
from wakeline.nodes.imagery.heads import Heads, Parts, cell_weights, embed, pool
from wakeline.nodes.imagery.paper import PaperHeads
from wakeline.numerics.calibration import best_first
from wakeline.numerics.device import best_device
from wakeline.numerics.threads import blocks
from wakeline.pipeline.errors import InputError

KIND, VERSION = "imagery", 2  # In format 1, the paper's recipe ranked by class evidence.
# A class is named from this probability up.
SURE = 0.7
# The chips that are in memory at once.
BATCH = 16


class Seen(NamedTuple):
    """What a model sees in chips. Each array has one row a chip."""

    parts: Parts
    embeddings: Tensor
    """The global module's unit vectors."""
    familiar: Tensor
    """Whether the chip shows one ship clear of all else, and looks like the training chips."""

    def take(self, which: Tensor | slice) -> "Seen":
        """Some of the chips."""
        return Seen(self.parts.take(which), self.embeddings[which], self.familiar[which])

    def arrays(self) -> tuple[Tensor, ...]:
        """The arrays, in the order that `of` takes."""
        return *self.parts, self.embeddings, self.familiar

    @classmethod
    def of(cls, *arrays: Tensor) -> Self:
        """The inverse of `arrays`."""
        return cls(Parts(*arrays[:3]), *arrays[3:])

    @classmethod
    def join(cls, pieces: Sequence["Seen"]) -> Self:
        """One after the other."""
        return cls.of(*map(torch.cat, zip(*(piece.arrays() for piece in pieces), strict=True)))


@dataclass(frozen=True)
class Model:
    """The backbones and both modules. Only the backbones run on a GPU."""

    backbones: Sequence[Backbone]
    """One frozen backbone for both sources, or a tuned one for each."""
    heads: Heads
    labels: list[str]
    attributes: list[str]
    ms_bands: int

    @property
    def part_names(self) -> list[str]:
        """The attributes, then a number for each part that has none."""
        return self.attributes + [f"part {i + 1}" for i in range(len(self.attributes), self.heads.parts)]

    @property
    def fingerprint(self) -> str:
        """Differs between any two models."""
        return hashlib.sha256(
            b"".join(array.numpy().tobytes() for array in self.heads.state_dict().values())
        ).hexdigest()

    def check(self, chip: Chip, place: object) -> Chip:
        """`chip`, unless the model was not trained for its band count."""
        if chip.bands not in (1, self.ms_bands):
            cause = f"the image has {chip.bands} bands, and the model was trained on 1 and {self.ms_bands}"
            raise InputError(cause, place=place)
        return chip

    @torch.no_grad()
    def see(self, chips: Sequence[Chip]) -> Seen:
        """Look at one or more chips, each with its bow to either side."""
        order = sorted(range(len(chips)), key=lambda i: chips[i].source)
        pieces = []
        for source in 0, 1:
            own = [chips[i] for i in order if chips[i].source == source]
            pieces += [self._see(own[block], source) for block in blocks(len(own), BATCH)]
        return Seen.join(pieces).take(torch.tensor(order).argsort())

    def _see(self, chips: Sequence[Chip], source: int) -> Seen:
        heads, tuned = self.heads, len(self.backbones) > 1
        stacked = stack(chips, best_device())
        views = [self.backbones[source * tuned].features(stacked, axes) for axes in MIRRORS[:2]]
        weights, sources = cell_weights(stacked.valid.cpu()), torch.full((len(chips),), source)
        ahead, astern = (heads.cells(features, weights, sources)[0] for features in views)
        parts = Parts(*((one + other) / 2 for one, other in zip(ahead, astern, strict=True)))
        pooled = (pool(views[0], weights) + pool(views[1], weights)) / 2
        standard = heads.standard(pooled, sources)
        embeddings = functional.normalize(pooled) if tuned else embed(heads.logits(standard))
        clear = torch.tensor([chip.clear for chip in chips])
        return Seen(parts, embeddings, clear & (heads.strangeness(standard) <= heads.reach))

    def verdict(self, seen: Seen) -> tuple[str | None, dict[str, float]]:
        """The first chip's class, or None where it is in doubt or unfamiliar, and each class's probability."""
        chances = self.heads.part_logits(seen.parts)[0].double().softmax(0).numpy()
        candidates = best_first(self.labels, chances)
        return next(iter(candidates)) if seen.familiar[0] and max(chances) >= SURE else None, candidates

    def save(self, path: Path) -> None:
        """Write the model, with its backbones, so that it needs no download where it is used."""
        arrays = prefixed("heads", {name: array.numpy() for name, array in self.heads.state_dict().items()})
        configs = []
        for i, backbone in enumerate(self.backbones):
            weights, config = backbone.export()
            arrays |= prefixed(f"backbone{i}", weights)
            configs.append(config)
        facts = {"labels": self.labels, "attributes": self.attributes, "ms_bands": self.ms_bands, "backbones": configs}
        save_model(path, KIND, VERSION, arrays, facts | {"part_features": isinstance(self.heads, PaperHeads)})

    @classmethod
    def load(cls, path: Path) -> Self:
        """The model that `save` wrote."""
        arrays, facts = load_model(path, KIND, VERSION)
        kind = PaperHeads if facts.get("part_features") else Heads
        heads = kind(len(arrays["heads/spread"]), len(facts["labels"]), len(facts["attributes"]))
        heads.load_state_dict({name: torch.from_numpy(array) for name, array in under("heads", arrays).items()})
        backbones = [
            restore_backbone(under(f"backbone{i}", arrays), config).to(best_device())
            for i, config in enumerate(facts["backbones"])
        ]
        return cls(backbones, heads.requires_grad_(False), facts["labels"], facts["attributes"], facts["ms_bands"])
