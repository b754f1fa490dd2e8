"""The container of references and classifiers: a ZIP of one JSON header and plain NumPy arrays."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from texgauge import __version__
from texgauge.core.types import Array, PathName
from texgauge.core.validation import as_int, one_of

Stored = TypeVar("Stored")
#: The contents of each file in the ZIP, by name.
Members = Mapping[str, bytes]

_MAX_UNPACKED_BYTES = 1 << 28


class IncompatibleError(ValueError):
    """A file is sound, but this release cannot use it."""


def members_of(
    kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> dict[str, bytes]:
    members = {f"{kind}.json": json.dumps(header, indent=1).encode()}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    return members


def zipped(members: Members) -> bytes:
    """The same members give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_archive(
    path: PathName, kind: str, version: int, command: str, parse: Callable[[Any, Members], Stored]
) -> Stored:
    """Return ``parse(header, members)`` of a file of this `kind`, which `command` makes.

    Raises `ValueError` if it is damaged, or of a format after `version`.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                    raise ValueError("it is too large")
                members = {name: archive.read(name) for name in archive.namelist()}
            header = json.loads(members[f"{kind}.json"])
            one_of(header["format"], "format", [f"texgauge {kind}"])
            if as_int(header["version"], "version") > version:
                raise IncompatibleError(
                    f"a newer version wrote it, in format version {header['version']}, and "
                    f"texgauge {__version__} reads up to {version}; upgrade texgauge"
                )
            return parse(header, members)
        except IncompatibleError as error:
            raise ValueError(f"cannot use {path}: {error}") from None
        except Exception as error:  # Damage shows as errors of all kinds.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is damaged, or is not a texgauge {kind} ({cause}); "
                f"restore it, or make one with texgauge {command}"
            ) from error


def stored_array(members: Members, name: str, *shape: int, infinite: bool = False) -> Array:
    """Read an array of floats, and check its `shape` if one is given."""
    values: Array = np.load(io.BytesIO(members[f"{name}.npy"]), allow_pickle=False)
    valid = np.isfinite(values) | (infinite & (values == np.inf))
    if values.dtype.kind != "f" or (shape and values.shape != shape) or not valid.all():
        raise ValueError(f"{name} is not {shape or 'all'} numbers")
    return values
