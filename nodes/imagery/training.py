"""Training, from a folder of labelled chips to a model file. An interrupted run goes on where it stopped."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wakeline.nodes.imagery.backbone import BUILTIN, MIRRORS, Backbone, load_backbone, stack
from wakeline.nodes.imagery.chips import Chip, vary
from wakeline.nodes.imagery.fitting import Views, fit_heads
from wakeline.nodes.imagery.heads import cell_weights
from wakeline.nodes.imagery.labelled import Example, Skip, read_attributes, read_labelled, refuse
from wakeline.nodes.imagery.model import BATCH, VERSION, Model
from wakeline.nodes.imagery.tuning import tune
from wakeline.numerics.device import best_device
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress, quiet

BACKBONES = {"frozen": "facebook/dinov2-small", "paper": "microsoft/resnet-18"}
PAPER_EPOCHS = 80
# Each chip is seen in up to six varied views, and in fewer where there are enough chips without them.
_FEWEST_VIEWS, _MOST_VIEWS, _ENOUGH_VIEWS = 2, 6, 7_000
_WORK_FILES = ("job", "backbones", "backbones.part", "features")


def train(
    folder: Path,
    out: Path,
    *,
    attributes: Path | None = None,
    recipe: Literal["frozen", "paper"] = "frozen",
    backbone: str | None = None,
    epochs: int = PAPER_EPOCHS,
    length: float = 1.0,
    seed: int = 0,
    skip: Skip = refuse,
    report: Progress = quiet,
) -> Model:
    """Train on `folder/{pan,ms}/CLASS/NAME`, and write the model to `out`.

    The `frozen` recipe trains both modules on a fixed backbone. The `paper` recipe first tunes a backbone for each
    source, for `epochs`. Unfinished work is kept in the folder `out` + `.training` until the model is written.
    A `length` below 1 takes that share of the views and the steps, which is enough for drawn ships.
    """
    name, tuned, device = backbone or BACKBONES[recipe], recipe == "paper", best_device()
    if tuned and name == BUILTIN:
        raise InputError("the builtin backbone has nothing to tune; the paper's recipe needs a pretrained one")
    examples = read_labelled(folder, skip)
    names, flags = (
        read_attributes(attributes, examples, skip) if attributes else ([], np.zeros((len(examples), 0), np.float32))
    )
    backbones = [load_backbone(name, own_size=tuned).to(device)]
    work = _open_work(out, examples, (VERSION, recipe, name, epochs, length, seed))
    # Progress is counted in passes of a backbone over the chips. One that learns costs three.
    count = max(round(length * min(_ENOUGH_VIEWS // len(examples), _MOST_VIEWS)), _FEWEST_VIEWS)
    tuning = 3 * epochs * tuned
    total = tuning + count + 1
    if tuned:
        backbones.append(copy.deepcopy(backbones[0]))
        tune(backbones, examples, epochs, seed, work / "backbones", lambda done: report(tuning * done, total))
    rows, features, weights = _store_views(
        backbones, examples, count, seed, work / "features", lambda done: report(tuning + count * done, total)
    )
    labels, numbers = np.unique([example.label for example in examples], return_inverse=True)
    sources = np.array([example.source for example in examples])
    views = Views(features, weights, *(torch.from_numpy(array[rows]).to(device) for array in (numbers, sources, flags)))
    heads = fit_heads(
        views, len(labels), tuned=tuned, length=length, seed=seed, report=lambda done: report(total - 1 + done, total)
    )
    model = Model(backbones, heads.cpu(), labels.tolist(), names, max(example.chip.bands for example in examples))
    model.save(out)
    del views, features  # Windows cannot remove a file that is still mapped.
    _clear(work)
    with suppress(OSError):  # Anything else in it is the user's.
        work.rmdir()
    return model


def _open_work(out: Path, examples: Sequence[Example], settings: tuple[object, ...]) -> Path:
    """The folder for unfinished work, emptied unless that is of the same chips and settings."""
    digest = hashlib.sha256(repr(settings).encode())
    for example in examples:
        digest.update(repr((example.label, example.source)).encode() + example.chip.pixels.tobytes())
    work = out.with_name(out.name + ".training")
    work.mkdir(parents=True, exist_ok=True)
    job = work / "job"
    if not job.exists() or job.read_bytes() != digest.digest():
        _clear(work)
        job.write_bytes(digest.digest())
    return work


def _clear(work: Path) -> None:
    for name in _WORK_FILES:
        (work / name).unlink(missing_ok=True)


def _store_views(
    backbones: Sequence[Backbone],
    examples: Sequence[Example],
    count: int,
    seed: int,
    path: Path,
    report: Callable[[float], None],
) -> tuple[NDArray[np.int64], NDArray[np.float16], Tensor]:
    """Append to `path` the features that it lacks of `count` views a chip.

    Returns each view's example, its features on disk, and its cell weights.
    """
    device = best_device()
    shape = backbones[0].features(stack([examples[0].chip], device), ()).shape[1:]
    view_bytes = 2 * shape.numel()
    # Where the processor has bfloat16 this is three times as fast, and its rounding is far below the views' variety.
    fast = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    rows: list[int] = []
    weights = []
    stored = path.stat().st_size if path.exists() else 0
    with path.open("ab") as file:
        for view, source in np.ndindex(count, 2):
            own = [i for i, example in enumerate(examples) if example.source == source]
            for first in range(0, len(own), BATCH):
                batch = own[first : first + BATCH]
                rng = np.random.default_rng([seed, view, source, first])
                chips: list[Chip] = [vary(examples[i].chip, rng) for i in batch]
                stacked = stack(chips, device)
                weights.append(cell_weights(stacked.valid))
                if (len(rows) + len(batch)) * view_bytes > stored:
                    features = backbones[source % len(backbones)].features(stacked, MIRRORS[view % 4], bfloat16=fast)
                    file.truncate(len(rows) * view_bytes)
                    file.write(features.half().numpy().tobytes())
                    file.flush()
                rows += batch
                report(len(rows) / (count * len(examples)))
    return np.array(rows), np.memmap(path, np.float16, "r", shape=(len(rows), *shape)), torch.cat(weights)
