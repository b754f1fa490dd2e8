"""Load the vision transformer DINOv2 (Oquab and others 2023), and run it on the processor.

This is the only module that imports PyTorch, and it does so only when the network is run.
"""

import hashlib
import importlib.util
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from texgauge.core import parallel
from texgauge.core.text import needs_extra
from texgauge.core.types import Array, PathName

DEFAULT = "facebook/dinov2-small"
#: The side of the square of pixels that each token stands for.
TOKEN = 14

_FILES = ("config.json", "model.safetensors")
#: Only this many of the 12 blocks are run. Later ones say what an object is, not how it is made.
_BLOCKS = 8
#: The mean and the standard deviation of each channel, in the images that it was trained on.
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
#: PyTorch has one number of threads for the whole process, so only one caller may run it at a time.
_running = threading.Lock()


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
    """Return ``(rows, cols, features)`` unit vectors, for sRGB floats of whole tokens a side."""
    with _torch() as torch:
        batch = torch.from_numpy((pixels - _MEAN) / _STD).permute(2, 0, 1)[None]
        features = _model(weights)(batch).last_hidden_state[0, 1:]
        unit = torch.nn.functional.normalize(features, dim=1).numpy()
    return np.asarray(unit.reshape(pixels.shape[0] // TOKEN, pixels.shape[1] // TOKEN, -1))


def nearest(vectors: Array, memory: Array) -> Array:
    """Return the distance from each of some unit vectors to the nearest row of `memory`."""
    with _torch() as torch:
        columns = torch.tensor(memory).float().T
        cosines = [(rows @ columns).amax(dim=1) for rows in torch.from_numpy(vectors).split(512)]
        return np.asarray(np.sqrt(np.maximum(2 - 2 * torch.cat(cosines).numpy(), 0)))


@contextmanager
def _torch() -> Iterator[Any]:
    """Yield PyTorch, set to inference and to the number of threads that are available."""
    import torch

    with _running, torch.inference_mode():
        before = torch.get_num_threads()
        torch.set_num_threads(parallel.available())
        try:
            yield torch
        finally:
            torch.set_num_threads(before)


@lru_cache(maxsize=2)
def _model(weights: NetworkWeights) -> Any:
    from transformers import Dinov2Model
    from transformers.utils import logging

    bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        model = Dinov2Model.from_pretrained(weights.verified(), use_safetensors=True)
    finally:
        if bars:
            logging.enable_progress_bar()
    del model.encoder.layer[_BLOCKS:]
    return model.float().eval()


def _locate(source: str) -> tuple[Path, str]:
    """Return the folder of some weights, and their SHA-256."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise ValueError(needs_extra("the network needs", "network"))
    folder = Path(source) if os.path.isdir(source) else _download(source)
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise ValueError(f"{source} has no {missing[0]}; name a folder with the files of {DEFAULT}")
    file = folder / "model.safetensors"
    status = file.stat()
    return folder, _sha256(file, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=8)
def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(name, file) for file in _FILES]
    except Exception as error:  # its HTTP client has errors of its own
        raise ValueError(
            f"the weights {name} are no folder, and could not be fetched from Hugging Face "
            f"({str(error).strip().splitlines()[0]}); name a folder that holds "
            f"{' and '.join(_FILES)} (weights=, or --weights)"
        ) from error
    return Path(paths[-1]).parent


@lru_cache(maxsize=8)
def _sha256(path: Path, *stamp: int) -> str:
    """Hash a file. `stamp` is only for the cache, so that a file that changed is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
