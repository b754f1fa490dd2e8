"""The features of a pretrained network, for inspection, search and classifiers.

`NetworkWeights.of` finds and checks the weights, and `tokens` runs them on an image.
"""

import hashlib
import importlib.util
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from texgauge.core import parallel
from texgauge.core.text import needs_extra
from texgauge.core.types import Array, PathName
from texgauge.descriptors.dinov2 import TOKEN, Architecture, Dinov2
from texgauge.descriptors.runtime import dot_products

DEFAULT = "facebook/dinov2-small"

#: `mean_token` shows the network at most this many tokens a side at once.
_MAX_TILE_SIDE = 37
_CONFIG, _TENSORS = "config.json", "model.safetensors"
_PACKAGES = ("huggingface_hub", "ml_dtypes", "onnx", "onnxruntime", "safetensors")
#: Callers that start together wait for one copy of the network, and do not each load their own.
_loading = threading.Lock()


class NetworkWeights(NamedTuple):
    """A name at Hugging Face or a folder, and the SHA-256 of its ``model.safetensors``."""

    source: str
    sha256: str

    @classmethod
    def of(cls, source: PathName) -> Self:
        """Find the weights, and download them if need be."""
        name = os.path.abspath(source) if os.path.isdir(source) else os.fspath(source)
        return cls(name, _locate(name)[1])

    def verified(self) -> Path:
        """Return the folder of the weights, or raise if it holds others than these."""
        folder, sha256 = _locate(self.source)
        if sha256 != self.sha256:
            raise ValueError(
                f"the weights in {self.source} are not those that the reference was learned with "
                f"(SHA-256 {sha256[:12]}…, not {self.sha256[:12]}…); name a folder with the "
                "right ones (weights=, or --weights), or learn again"
            )
        return folder


def tokens(weights: NetworkWeights, pixels: Array) -> Array:
    """Return ``(rows, cols, features)``: a vector for each square of `TOKEN` pixels a side.

    `pixels` is ``(height, width, 3)`` sRGB from 0 to 1. It is not resized, and the last rows and
    columns are left out if they fill no square. The vectors are the patch tokens of block 8, after
    the network's last layer norm.
    """
    if pixels.shape[2:] != (3,) or min(pixels.shape[:2]) < TOKEN:
        raise ValueError(
            f"the network cannot see an array of shape {pixels.shape}; "
            f"pass RGB of at least {TOKEN} × {TOKEN} pixels"
        )
    rows, cols = pixels.shape[0] // TOKEN, pixels.shape[1] // TOKEN
    with _loading:
        model = _load(weights)
    return model(pixels[: rows * TOKEN, : cols * TOKEN])


def mean_token(weights: NetworkWeights, pixels: Array, inside: Array | None = None) -> Array:
    """Return the mean of the `tokens` of a region, each weighted by its share inside.

    Attention takes time with the square of the tokens, so a large image is seen in tiles.
    """
    inside = np.ones(pixels.shape[:2], bool) if inside is None else inside
    if not inside.all():
        pixels = np.where(inside[..., None], pixels, pixels[inside].mean(axis=0))
    sides = (max(side // TOKEN, 1) for side in inside.shape)
    spans = [np.array_split(np.arange(side), -(-side // _MAX_TILE_SIDE)) for side in sides]
    total, weight = np.zeros(width(weights)), 0.0
    for rows, cols in product(*spans):
        box = tuple(slice(span[0] * TOKEN, (span[-1] + 1) * TOKEN) for span in (rows, cols))
        if inside[box].any() or not weight:
            tile = tokens(weights, pixels[box])
            shares = inside[box].reshape(len(rows), TOKEN, -1, TOKEN).mean(axis=(1, 3)) + 1e-9
            total, weight = total + np.einsum("yx,yxf->f", shares, tile), weight + shares.sum()
    return total / weight


@lru_cache(maxsize=8)
def width(weights: NetworkWeights) -> int:
    """Return the number of features in a token."""
    return Architecture.read(weights.verified() / _CONFIG).width


def nearest(vectors: Array, memory: Array) -> Array:
    """Return the distance from each of some unit vectors to the nearest row of `memory`."""

    def search(block: tuple[tuple[int, int], tuple[int, int]], best: Array) -> None:
        some, remembered = (slice(*span) for span in block)
        cosines = dot_products(vectors[some], memory[remembered])
        np.maximum(best[some], cosines.max(axis=1), out=best[some])

    # Blocks of this size stay in the processor's cache.
    blocks = list(product(parallel.spans(len(vectors), 512), parallel.spans(len(memory), 1024)))
    by_thread = parallel.accumulate(search, blocks, lambda: np.full(len(vectors), -1, np.float32))
    return np.asarray(np.sqrt(np.maximum(2 - 2 * np.max(by_thread, axis=0), 0)))


@lru_cache(maxsize=2)
def _load(weights: NetworkWeights) -> Dinov2:
    folder = weights.verified()
    return Dinov2(Architecture.read(folder / _CONFIG), folder / _TENSORS)


def _locate(source: str) -> tuple[Path, str]:
    """Return the folder of some weights and their SHA-256, or raise if they cannot be run."""
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        raise ValueError(needs_extra("the network needs", "network"))
    # The config comes first, so that the tensors of another architecture are not downloaded.
    config = _file(source, _CONFIG)
    with _refusing(source):
        architecture = Architecture.read(config)
    tensors = _file(source, _TENSORS)
    with _refusing(source):
        architecture.find_tensors(tensors)
    status = tensors.stat()
    return tensors.parent, _sha256(tensors, status.st_size, status.st_mtime_ns)


@contextmanager
def _refusing(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"the weights {source} are not a DINOv2 that texgauge can run ({error}); "
            f"name {DEFAULT}, or a folder with its files (weights=, or --weights)"
        ) from error


def _file(source: str, name: str) -> Path:
    if not os.path.isdir(source):
        return _download(source, name)
    if not (path := Path(source, name)).is_file():
        raise ValueError(f"{source} has no {name}; name a folder with the files of {DEFAULT}")
    return path


@lru_cache(maxsize=8)
def _download(source: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # Its HTTP client has errors of its own.
        raise ValueError(
            f"the weights {source} are no folder, and could not be fetched from Hugging Face "
            f"({str(error).strip().splitlines()[0]}); name a folder that holds "
            f"{_CONFIG} and {_TENSORS} (weights=, or --weights)"
        ) from error


@lru_cache(maxsize=8)
def _sha256(path: Path, *stamp: int) -> str:
    """Hash a file. `stamp` is only for the cache, so that a file that changed is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
