"""Signatures kept on disk while a calibration runs, so that an interrupted one can be completed."""

import contextlib
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from texgauge import __version__
from texgauge.core.types import Array, PathName
from texgauge.io.output import atomic, write_text

_SETTINGS = "texgauge-settings.json"
_PART = ".signatures.npz"


class Checkpoint:
    """A context that keeps finished work in `folder`, and removes it when left without an error.

    `settings` must state all that decides the signatures. Earlier work is completed with `resume`
    if they are the same, dropped with `overwrite`, and otherwise refused.
    """

    def __init__(
        self,
        folder: PathName,
        settings: Mapping[str, Any],
        *,
        resume: bool = False,
        overwrite: bool = False,
    ) -> None:
        if resume and overwrite:
            raise ValueError("resume keeps earlier work and overwrite drops it; choose one")
        self.folder = Path(folder)
        self._settings = json.loads(json.dumps({**settings, "version": __version__}, default=repr))
        self._resume, self._overwrite = resume, overwrite
        self._lock = filelock.FileLock(self.folder / ".lock", thread_local=False)

    @property
    def started(self) -> bool:
        """Whether the folder holds an unfinished run."""
        return (self.folder / _SETTINGS).exists()

    def get(self, key: str) -> list[Array] | None:
        """The arrays saved under `key`; a missing or damaged part is just computed again."""
        try:
            with (self.folder / f"{key}{_PART}").open("rb") as file, np.load(file) as saved:
                return [saved[f"arr_{index}"] for index in range(len(saved))]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def put(self, key: str, arrays: Sequence[Array]) -> None:
        """Save arrays, whole or not at all."""
        with atomic(self.folder / f"{key}{_PART}", overwrite=True) as draft:
            np.savez(draft, *arrays)

    def __enter__(self) -> Self:
        self._made = [parent for parent in self.folder.parents if not parent.exists()]
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"another run is using {self.folder}; wait for it to end") from None
        try:
            if self.started and not self._overwrite:
                self._check_earlier()
            else:
                self._drop()
                write_text(self.folder / _SETTINGS, json.dumps(self._settings, indent=1))
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if kind is not None and any(self.folder.glob(f"*{_PART}")):
            self._lock.release()
            return
        self._drop()
        self._lock.release()
        with contextlib.suppress(OSError):  # a folder that holds anything else stays
            Path(self._lock.lock_file).unlink(missing_ok=True)
            for folder in (self.folder, *self._made):
                folder.rmdir()

    def _check_earlier(self) -> None:
        if not self._resume:
            raise FileExistsError(
                f"{self.folder} holds an unfinished run; pass --resume or --overwrite"
            )
        try:
            earlier = dict(json.loads((self.folder / _SETTINGS).read_bytes()))
        except (TypeError, ValueError):
            earlier = {}
        if changed := [key for key, value in self._settings.items() if earlier.get(key) != value]:
            raise ValueError(
                f"cannot resume {self.folder}: it was started with other settings "
                f"({', '.join(changed)}); repeat them, or pass --overwrite"
            )

    def _drop(self) -> None:
        # The hidden files are the drafts of a run that was killed while saving.
        for pattern in (f"*{_PART}", f".{'[0-9a-f]' * 12}.npz", _SETTINGS):
            for path in self.folder.glob(pattern):
                path.unlink()
