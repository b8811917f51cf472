"""Measures of a model on labelled chips: retrieval, and the faithfulness of its explanations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wakeline.nodes.imagery.backbone import CELL_PX, GRID
from wakeline.nodes.imagery.chips import SOURCES, Chip, make_chip, turn
from wakeline.nodes.imagery.heads import Parts, global_distances
from wakeline.nodes.imagery.images import read_image
from wakeline.nodes.imagery.labelled import Skip, read_labelled, refuse
from wakeline.nodes.imagery.losses import REGION_CELLS
from wakeline.nodes.imagery.model import BATCH, Model, Seen
from wakeline.numerics.threads import blocks
from wakeline.pipeline.progress import Progress, quiet

RANKS = (1, 5, 10)
# Explanations are tested on the matches that a user is shown by default.
_SHOWN = 5


def retrieval(distances: NDArray[Any], queries: NDArray[Any], gallery: NDArray[Any]) -> dict[str, Any]:
    """mAP and precision at k of `distances` (queries, gallery), where a hit is a chip with the query's label."""
    hits = gallery[distances.argsort(axis=1, kind="stable")] == queries[:, None]
    precision = hits.cumsum(axis=1) / np.arange(1, len(gallery) + 1)
    return {
        "map": float(((precision * hits).sum(axis=1) / hits.sum(axis=1)).mean()),
        "precision": {str(k): float(precision[:, k - 1].mean()) for k in RANKS if k <= len(gallery)},
    }


def evaluate(
    model: Model,
    folder: Path,
    *,
    turned: bool = False,
    faithfulness: bool = False,
    seed: int = 0,
    skip: Skip = refuse,
    report: Progress = quiet,
) -> Iterator[dict[str, Any]]:
    """Records for both directions and both modules on `folder/{pan,ms}/CLASS/NAME`.

    With `turned`, each image is first turned to a random heading. With `faithfulness`, explanations are tested too.
    """
    rng = np.random.default_rng(seed)
    examples = read_labelled(folder, skip)
    chips = [model.check(_turned(one.path, rng) if turned else one.chip, one.path) for one in examples]
    # To test faithfulness, each chip is seen again with each of two regions hidden in two ways.
    done, total = 0, len(chips) * (5 if faithfulness else 1)

    def see(chips: Sequence[Chip]) -> Seen:
        nonlocal done
        pieces = []
        for block in blocks(len(chips), BATCH):
            pieces.append(model.see(chips[block]))
            report(done := done + len(pieces[-1].familiar), total)
        return Seen.join(pieces)

    seen = see(chips)
    labels, sources = np.array([one.label for one in examples]), np.array([one.source for one in examples])
    for source in 0, 1:
        rows, others = np.flatnonzero(sources == source), np.flatnonzero(sources != source)
        queries, gallery = seen.take(torch.from_numpy(rows)), seen.take(torch.from_numpy(others))
        direction = {"query": SOURCES[source], "gallery": SOURCES[1 - source]}
        distances = model.heads.distances(queries.parts, gallery.parts)
        for module, table in (
            ("global", global_distances(queries.embeddings, gallery.embeddings)),
            ("interpretable", distances),
        ):
            scores = retrieval(table.numpy(), labels[rows], labels[others])
            yield {"type": "retrieval", **direction, "module": module, "queries": len(rows), **scores}
        if faithfulness:
            ranks = rng.integers(min(_SHOWN, len(others)), size=len(rows))
            shown = distances.argsort(1)[torch.arange(len(rows)), torch.from_numpy(ranks)]
            for fields in _hiding(model, [chips[i] for i in rows], queries.parts, gallery.parts.take(shown), see, rng):
                yield {"type": "faithfulness", **direction, **fields}


def _turned(path: Path, rng: np.random.Generator) -> Chip:
    return make_chip(turn(read_image(path), rng.uniform(0, 360)), str(path))


def _hiding(
    model: Model,
    chips: Sequence[Chip],
    queries: Parts,
    matches: Parts,
    see: Callable[[Sequence[Chip]], Seen],
    rng: np.random.Generator,
) -> Iterator[dict[str, Any]]:
    """How far each query's distance from its match moves, on average, when a region of the query is hidden."""
    before = model.heads.shares(queries, matches)[0]
    regions = [region(maps[part].numpy()) for maps, part in zip(queries.attention, before.argmax(1), strict=True)]
    controls = [random_region(cells, rng) for cells in regions]
    for how in "no data", "painted":
        moves = []
        for hidden in regions, controls:
            after = see([hide(*pair, painted=how == "painted") for pair in zip(chips, hidden, strict=True)])
            moves.append(float((model.heads.shares(after.parts, matches)[0] - before).sum(1).abs().mean()))
        yield {
            "hidden_as": how,
            "largest": moves[0],
            "random": moves[1],
            "ratio": moves[0] / moves[1] if moves[1] else None,
        }


def region(attention: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The cells (`GRID`) that a part attends to most."""
    cells = np.zeros(attention.size, bool)
    cells[attention.argsort()[-REGION_CELLS:]] = True
    return cells.reshape(GRID)


def random_region(cells: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.bool_]:
    """A block as large as `cells`, anywhere along the ship's middle half, where no water makes it easy."""
    columns = -(-int(cells.sum()) // 2)
    first = rng.integers(GRID[1] - columns + 1)
    block = np.zeros(GRID, bool)
    block[1:3, first : first + columns] = True
    return block


def hide(chip: Chip, cells: NDArray[np.bool_], *, painted: bool = False) -> Chip:
    """`chip` with no data in `cells` or, where `painted`, with its mean colour there and no word of it to the model."""
    hidden = cells.repeat(CELL_PX, axis=0).repeat(CELL_PX, axis=1)
    colour = chip.pixels.mean(axis=(0, 1)).astype(np.uint8) if painted else np.uint8(0)
    return replace(
        chip, pixels=np.where(hidden[..., None], colour, chip.pixels), valid=chip.valid & (painted | ~hidden)
    )
