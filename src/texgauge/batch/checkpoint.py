"""Arrays kept on disk while a run lasts, so that an interrupted one can be completed."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from texgauge import __version__
from texgauge.batch import resuming
from texgauge.core.types import Array, PathName
from texgauge.io.output import atomic, write_text

_SETTINGS = "texgauge-settings.json"
_PART = ".signatures.npz"


class Checkpoint:
    """A context that keeps finished work in `folder`, and removes it when left without an error.

    `settings` must state all that decides the arrays, and `inputs` the files that they come from.
    Earlier work is resumed only if the settings are the same and none of its inputs is lost.
    """

    def __init__(
        self,
        folder: PathName,
        settings: Mapping[str, Any],
        inputs: Iterable[PathName | None] = (),
        *,
        resume: bool = False,
        overwrite: bool = False,
        drop_missing: bool = False,
    ) -> None:
        resuming.check_dropping(resume, drop_missing)
        self.folder = Path(folder)
        self._settings = json.loads(json.dumps({**settings, "version": __version__}, default=repr))
        self._inputs = {os.path.abspath(path) for path in inputs if path and os.path.exists(path)}
        self._policy, self._drop_missing = {"resume": resume, "overwrite": overwrite}, drop_missing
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
            if resuming.keeps_earlier(self.folder, self.started, **self._policy):
                self._check_earlier()
            else:
                self._drop()
            record = json.dumps({**self._settings, "inputs": sorted(self._inputs)}, indent=1)
            write_text(self.folder / _SETTINGS, record, overwrite=True)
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
        try:
            earlier = dict(json.loads((self.folder / _SETTINGS).read_bytes()))
        except (TypeError, ValueError):
            earlier = {}
        if changed := [key for key, value in self._settings.items() if earlier.get(key) != value]:
            raise ValueError(
                f"cannot resume {self.folder}: it was started with other settings "
                f"({', '.join(changed)}); repeat them, or pass --overwrite"
            )
        resuming.check_inputs(
            self.folder, earlier.get("inputs", []), self._inputs, self._drop_missing
        )

    def _drop(self) -> None:
        # The hidden files are the drafts of a run that was killed while saving.
        for pattern in (f"*{_PART}", f".{'[0-9a-f]' * 12}.npz", _SETTINGS):
            for path in self.folder.glob(pattern):
                path.unlink()
