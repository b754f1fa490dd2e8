"""Load DINOv2 (Oquab and others 2023) and run it on the processor. Only this imports PyTorch."""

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
_BLOCKS = 8  # of 12: later ones say what an object is, and no longer how it is made
#: Of the images that it was trained on.
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_running = threading.Lock()  # PyTorch has one number of threads for the whole process


class NetworkWeights(NamedTuple):
    """A name at Hugging Face or a folder, and the SHA-256 of its ``model.safetensors``."""

    source: str
    sha256: str

    @classmethod
    def of(cls, source: PathName) -> Self:
        """Find the weights, and download them if need be."""
        name = os.path.abspath(source) if os.path.isdir(source) else os.fspath(source)
        return cls(name, _located(name)[1])

    def verified(self) -> Path:
        """The folder, if it holds these very weights."""
        folder, found = _located(self.source)
        if found != self.sha256:
            raise ValueError(
                f"the weights in {self.source} are not those that the reference was learned with "
                f"(SHA-256 {found[:12]}…, not {self.sha256[:12]}…); name a folder with the "
                "right ones (weights=, or --weights), or learn again"
            )
        return folder


def tokens(weights: NetworkWeights, pixels: Array) -> Array:
    """Unit vectors ``(rows, cols, features)`` for sRGB floats whose sides are whole tokens."""
    with _torch() as torch:
        given = torch.from_numpy((pixels - _MEAN) / _DEVIATION).permute(2, 0, 1)[None]
        found = _model(weights)(given).last_hidden_state[0, 1:]
        unit = torch.nn.functional.normalize(found, dim=1).numpy()
    return np.asarray(unit.reshape(pixels.shape[0] // TOKEN, pixels.shape[1] // TOKEN, -1))


def nearest(found: Array, memory: Array) -> Array:
    """The distance from each unit row of `found` to the nearest of `memory`."""
    with _torch() as torch:
        known = torch.tensor(memory).float().T
        closest = [(rows @ known).amax(dim=1) for rows in torch.from_numpy(found).split(512)]
        return np.asarray(np.sqrt(np.maximum(2 - 2 * torch.cat(closest).numpy(), 0)))


@contextmanager
def _torch() -> Iterator[Any]:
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


def _located(source: str) -> tuple[Path, str]:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise ValueError(needs_extra("the network needs", "network"))
    folder = Path(source) if os.path.isdir(source) else _downloaded(source)
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise ValueError(f"{source} has no {missing[0]}; name a folder with the files of {DEFAULT}")
    status = (file := folder / _FILES[1]).stat()
    return folder, _sha256(file, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=8)
def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(name, file)).parent for file in _FILES][-1]
    except Exception as error:  # its HTTP client has errors of its own
        raise ValueError(
            f"the weights {name} are no folder, and could not be fetched from Hugging Face "
            f"({str(error).strip().splitlines()[0]}); name a folder that holds "
            f"{' and '.join(_FILES)} (weights=, or --weights)"
        ) from error


@lru_cache(maxsize=8)
def _sha256(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
