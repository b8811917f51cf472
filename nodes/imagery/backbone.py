"""Backbones: networks that turn chips into maps of features."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor, nn
from torch.nn import functional

from wakeline.formats.models import Arrays
from wakeline.nodes.imagery.chips import LENGTH_PX, WIDTH_PX, Chip, softened
from wakeline.numerics.device import side_by_side
from wakeline.numerics.threads import blocks
from wakeline.pipeline.errors import InputError, require

BUILTIN = "builtin"
CELL_PX = 14
GRID = WIDTH_PX // CELL_PX, LENGTH_PX // CELL_PX
# Every way to mirror a chip. The first two are the ship with its bow to either side.
MIRRORS = ((), (-1, -2), (-1,), (-2,))
# The chips that one thread takes at a time. With fewer, the matrix products are too small to be quick.
_BLOCK_CHIPS = 8
# ImageNet's grey level and spread, which pretrained networks expect.
_MEAN, _SPREAD = 0.45, 0.226
# The layers of a transformer that are read, as shares of its depth. Middle layers carry over best to ships from above.
_DEPTHS = (1 / 3, 1 / 2, 2 / 3, 5 / 6)
_TRANSFORMERS = ("dinov2", "dinov2_with_registers")
_CONVOLUTIONAL = ("resnet", "regnet", "convnext", "convnextv2")


class Stack(NamedTuple):
    """Chips as a backbone takes them."""

    pixels: Tensor
    """(chips, 3, rows, columns), from 0 to 1."""
    valid: Tensor
    """(chips, *GRID): the share of each cell that holds data."""
    scales: Tensor
    """(chips,): the ship's length in its image over that in its chip, and at most 1."""


def stack(chips: Sequence[Chip], device: torch.device) -> Stack:
    """The `chips`, on `device`."""
    pixels = torch.from_numpy(np.stack([softened(chip) for chip in chips])).to(device).permute(0, 3, 1, 2) / 255
    valid = torch.from_numpy(np.stack([chip.valid for chip in chips])).to(device)
    scales = pixels.new_tensor([min(chip.length_px / LENGTH_PX, 1) for chip in chips])
    return Stack(pixels, functional.avg_pool2d(valid.float(), CELL_PX), scales)


class Backbone(nn.Module):
    """Takes the arrays of a `Stack`, and gives features (chips, *GRID, channels)."""

    def mirrored(self, chips: Stack, axes: Sequence[int]) -> Tensor:
        """Features (chips, cells, channels) of the chips mirrored along `axes` (−1, −2), each back in its place."""
        features: Tensor = self(chips.pixels.flip(list(axes)), chips.valid.flip(list(axes)), chips.scales)
        return features.flip([axis - 1 for axis in axes]).flatten(1, 2)

    def features(self, chips: Stack, axes: Sequence[int], *, bfloat16: bool = False) -> Tensor:
        """`mirrored`, with no gradients, on all cores. The result is in the processor's memory."""

        def of_block(block: slice) -> Tensor:
            with torch.no_grad(), torch.autocast("cpu", enabled=bfloat16):
                return self.mirrored(Stack(*(array[block] for array in chips)), axes).cpu()

        count = len(chips.pixels)
        return torch.cat(side_by_side(of_block, blocks(count, _BLOCK_CHIPS if chips.pixels.is_cpu else count)))

    def export(self) -> tuple[Arrays, dict[str, Any] | None]:
        """The weights and the configuration that `restore_backbone` takes."""
        return {}, None


class Filters(Backbone):
    """Fixed cosine filters at two scales, and a soft histogram. It needs no download, and serves for drawn ships."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        waves = torch.cos(torch.pi * torch.arange(4)[:, None] * (torch.arange(7) + 0.5) / 7)
        self.register_buffer("filters", torch.einsum("ay,bx->abyx", waves, waves).reshape(16, 1, 7, 7)[1:] / 12)

    def forward(self, pixels: Tensor, valid: Tensor, scales: Tensor) -> Tensor:
        grey = functional.avg_pool2d(pixels.mean(1, keepdim=True), 2)
        maps = [functional.relu(1 - (7 * grey - torch.arange(8, device=grey.device)[:, None, None]).abs())]
        for scale in grey, functional.avg_pool2d(grey, 2):
            response = functional.conv2d(functional.pad(scale, (3, 3, 3, 3), "replicate"), self.filters)
            maps += [functional.relu(response), functional.relu(-response)]
        return torch.cat([functional.adaptive_avg_pool2d(m, GRID) for m in maps], 1).permute(0, 2, 3, 1)


class Pretrained(Backbone):
    """A network of the transformers library."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def export(self) -> tuple[Arrays, dict[str, Any] | None]:
        # The library renames its layers between releases, and keeps only the form that it saves readable.
        with tempfile.TemporaryDirectory() as folder:
            self.network.save_pretrained(folder)
            arrays = {
                name: array for path in Path(folder).glob("*.safetensors") for name, array in load_file(path).items()
            }
            return arrays, json.loads(Path(folder, "config.json").read_bytes())


class Transformer(Pretrained):
    """A vision transformer's patch features from several layers. Patches with no data never enter it."""

    def forward(self, pixels: Tensor, valid: Tensor, scales: Tensor) -> Tensor:
        tokens = self.network.embeddings((pixels - _MEAN) / _SPREAD)
        extra = tokens.shape[1] - GRID[0] * GRID[1]
        present = functional.pad(valid.flatten(1) > 0, (extra, 0), value=True)
        whole = present.all(1)
        layers = self.network.config.wakeline_layers
        features: Tensor = tokens.new_zeros(*tokens.shape[:2], len(layers) * tokens.shape[2])
        if whole.any():
            features[whole] = self._read(tokens[whole], layers)
        for i in (~whole).nonzero()[:, 0]:
            features[i, present[i]] = self._read(tokens[i, present[i]][None], layers)[0]
        return torch.unflatten(features[:, extra:], 1, GRID)

    def _read(self, tokens: Tensor, layers: list[int]) -> Tensor:
        read = []
        for depth, layer in enumerate(self.network.encoder.layer, 1):
            tokens = layer(tokens)
            read += [functional.layer_norm(tokens, tokens.shape[2:])] * layers.count(depth)
        return torch.cat(read, 2)


class Convolutional(Pretrained):
    """A convolutional network's last map, of the chip padded with zeros to a square.

    Under the paper's recipe the ship keeps the size that it had in its image, so a coarse one is mostly padding.
    """

    def forward(self, pixels: Tensor, valid: Tensor, scales: Tensor) -> Tensor:
        cells, margin = LENGTH_PX // CELL_PX, (LENGTH_PX - WIDTH_PX) // 2
        own_size = getattr(self.network.config, "wakeline_own_size", False)
        square = functional.pad(pixels, (0, 0, margin, margin))
        square = _zoomed(square, scales) if own_size else square
        maps: Tensor = self.network((square - _MEAN) / _SPREAD).last_hidden_state
        maps = functional.interpolate(maps, (cells, cells), mode="bilinear")
        maps = _zoomed(maps, 1 / scales) if own_size else maps
        return maps[:, :, (cells - GRID[0]) // 2 : (cells + GRID[0]) // 2].permute(0, 2, 3, 1)


def _zoomed(images: Tensor, factors: Tensor) -> Tensor:
    """Each of `images` enlarged about its middle by its factor, in the same frame, with zeros around it."""
    maps_to_source = torch.eye(2, 3, device=images.device) / factors[:, None, None]
    grid = functional.affine_grid(maps_to_source, list(images.shape), align_corners=False)
    return functional.grid_sample(images.float(), grid.float(), align_corners=False)


def load_backbone(name: str, *, own_size: bool = False) -> Backbone:
    """`builtin`, a folder that holds a transformers model, or the name of one on the Hugging Face hub.

    With `own_size`, a convolutional network sees each ship at its size in the image.
    """
    if name == BUILTIN:
        return Filters()
    library = _library()
    try:
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        config.wakeline_own_size = own_size
        if config.model_type in _TRANSFORMERS and config.patch_size == CELL_PX:
            config.wakeline_layers = [max(round(config.num_hidden_layers * depth), 1) for depth in _DEPTHS]
            config.num_hidden_layers = config.wakeline_layers[-1]
            config.stage_names = config.stage_names[: config.num_hidden_layers + 1]
            config.out_features = config.stage_names[-1:]
        elif config.model_type not in _CONVOLUTIONAL:
            raise InputError(
                f"backbone {name}: a {config.model_type} network will not do; take DINOv2, ResNet, RegNet or ConvNeXt"
            )
        network, report = library.AutoModel.from_pretrained(
            name, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except InputError:
        raise
    except Exception as error:  # The hub's client, the library and the file readers each have errors of their own.
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"backbone {name} cannot be had: {cause} Check the name and the network, or give a folder that holds it"
        ) from error
    if report["missing_keys"]:
        raise InputError(f"backbone {name}: its weights lack {min(report['missing_keys'])}")
    return _wrap(network)


def restore_backbone(arrays: Arrays, config: dict[str, Any] | None) -> Backbone:
    """The backbone that gave these to `export`."""
    if config is None:
        return Filters()
    library = _library()
    settings = library.AutoConfig.for_model(**config)
    weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return _wrap(library.MODEL_MAPPING[type(settings)].from_pretrained(None, config=settings, state_dict=weights))


def _wrap(network: Any) -> Backbone:
    return (Transformer if network.config.model_type in _TRANSFORMERS else Convolutional)(network).eval()


def _library() -> Any:
    require("transformers", "imagery")
    import transformers

    library: Any = transformers
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    return library
