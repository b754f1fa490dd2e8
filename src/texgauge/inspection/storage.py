"""The reference file: a ZIP of one JSON header and plain NumPy arrays, without pickles.

Formats 1 and 2 hold the same, and differ in how image files are read; see `Reference.as_shown`.
"""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from texgauge import __version__
from texgauge.core.checks import as_int, as_real, one_of
from texgauge.core.limits import check_pixels
from texgauge.core.types import Array, PathName
from texgauge.descriptors import pyramid
from texgauge.inspection import capture
from texgauge.inspection.detectors import local, overall
from texgauge.inspection.detectors.filters import FILTERS
from texgauge.inspection.framing.surface import PARTS, Framing, PackedMask, Rectangle
from texgauge.inspection.model import TESTS, Model
from texgauge.inspection.photos import Observation, Photo, measure
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.sensitivity import Fault
from texgauge.io.output import atomic

FORMAT, VERSION = "texgauge reference", 2

_HEADER = "reference.json"
_LARGEST = 1 << 28  # bytes, unpacked
_DESCRIPTOR = {
    "name": "Multiscale",
    "space": "lab",
    "levels": pyramid.LEVELS,
    "local_levels": local.LEVELS,
    "local_filters": list(FILTERS),
    "local_zones": local.ZONES,
}


class _RefusalError(ValueError):
    """A sound file that this version cannot use."""


def save_reference(reference: Reference, path: PathName, *, overwrite: bool = False) -> None:
    """Write atomically. The same reference gives the same bytes."""
    with atomic(path, overwrite=overwrite) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, data in _members(reference).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def digest(reference: Reference) -> str:
    """Equal for references that are stored alike."""
    return hashlib.sha256(b"".join(_members(reference).values())).hexdigest()


def load_reference(path: PathName) -> Reference:
    """Read a file that `Reference.save` or ``texgauge learn`` wrote.

    A file that is damaged, from a newer version, or that would not give the scores it gave when it
    was saved, raises `ValueError`.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                    raise ValueError("it is too large")
                return _parsed({name: archive.read(name) for name in archive.namelist()})
        except _RefusalError as error:
            raise ValueError(f"cannot use {path}: {error}") from None
        except Exception as error:  # damage shows as errors of all kinds
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is damaged, or is not a texgauge reference ({cause}); "
                "restore it, or make one with texgauge learn"
            ) from error


def _members(reference: Reference) -> dict[str, bytes]:
    framing, model = reference.framing, reference.model
    header = {
        "format": FORMAT,
        "version": 1 if reference.as_shown else VERSION,
        "written_by": f"texgauge {__version__}",
        "descriptor": _DESCRIPTOR,
        **{name: getattr(reference, name) for name in (*_RATES, *_COUNTS, *_LISTS)},
        "fitted": model.overall.samples,
        "capture": reference.ranges,
        "part": framing.part,
        "convex": framing.convex,
        "mask_shape": framing.mask and framing.mask.shape,
        "crop": framing.crop,
        "gray_card": framing.gray_card,
        "card_color": framing.card_color,
    }
    arrays = {
        "mean": model.overall.mean,
        "covariance": model.overall.covariance,
        "usual": model.local.usual,
        "spread": model.local.spread,
        "limits": model.limits,
        "features": reference.features,
        "probe": _probe(model),
    }
    members = {_HEADER: json.dumps(header, indent=1).encode()}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    return members | ({"mask.bits": framing.mask.data} if framing.mask else {})


_RATES = ("false_reject", "expected_rate", "threshold")
_COUNTS = ("images", "parts")
_LISTS = ("interval", "sensitivity", "odd", "left_out")


def _parsed(members: Mapping[str, bytes]) -> Reference:
    header = json.loads(members[_HEADER])
    one_of(header["format"], "format", [FORMAT])
    if as_int(header["version"], "version") > VERSION:
        raise _RefusalError(
            f"a newer version wrote it, in format version {header['version']}, and texgauge "
            f"{__version__} reads up to {VERSION}; upgrade texgauge"
        )

    def array(name: str, *shape: int, infinite: bool = False) -> Array:
        values: Array = np.load(io.BytesIO(members[f"{name}.npy"]), allow_pickle=False)
        sound = np.isfinite(values) | (infinite & (values == np.inf))
        if values.dtype.kind != "f" or (shape and values.shape != shape) or not sound.all():
            raise ValueError(f"{name} is not {shape or 'all'} numbers")
        return values

    count = overall.FEATURES
    model = Model(
        overall.OverallModel(
            array("mean", count),
            array("covariance", count, count),
            as_int(header["fitted"], "fitted"),
        ),
        local.LocalModel(
            array("usual", *local.SHAPE, infinite=True), array("spread", *local.SHAPE)
        ),
        array("limits", len(TESTS)),
    )
    then, now = array("probe"), _probe(model)
    same = then.shape == now.shape and np.allclose(then, now, rtol=1e-3, atol=1e-3)
    if header["descriptor"] != _DESCRIPTOR or not same:
        raise _RefusalError(
            f"it was altered, or {header['written_by']} measured images in another way, so its "
            "scores would change; learn it again from its samples"
        )
    numbers: dict[str, Any] = {n: as_real(header[n], n, 0, math.inf, strict=True) for n in _RATES}
    low, high = map(float, header["interval"])
    return Reference(
        **numbers,
        **{name: as_int(header[name], name) for name in _COUNTS},
        interval=(low, high),
        framing=_framing(header, members),
        sensitivity=tuple(Fault(*fault) for fault in header["sensitivity"]),
        odd=tuple(Remark(*remark) for remark in header["odd"]),
        left_out=tuple(Remark(*remark) for remark in header["left_out"]),
        model=model,
        ranges={
            one_of(name, "capture", capture.NAMES): [as_real(low, name), as_real(high, name)]
            for name, (low, high) in header["capture"].items()
        },
        features=array("features", header["images"], count),
        as_shown=header["version"] == 1,
    )


def _framing(header: Mapping[str, Any], members: Mapping[str, bytes]) -> Framing:
    part, mask, color = one_of(header["part"], "part", PARTS), None, None
    if part == "mask":
        rows, cols = (as_int(side, "mask_shape") for side in header["mask_shape"])
        check_pixels(rows, cols)
        mask = PackedMask((rows, cols), members["mask.bits"])
        mask.unpacked()
    if card := Rectangle.of(header["gray_card"], "gray_card"):
        color = tuple(as_real(header["card_color"][k], "card_color", 0) for k in range(3))
    crop = Rectangle.of(header["crop"], "crop")
    return Framing(part, mask, crop, card, color, bool(header["convex"]))


def _probe(model: Model) -> Array:
    """What this code and this model make of one fixed image: any change of method shows here."""
    features, peaks, *_ = _probe_sample()
    scores = model.scores(features[None], peaks[None])[0]
    return np.concatenate([features, np.nan_to_num(peaks).sum(axis=2).ravel(), scores])


@cache
def _probe_sample() -> Observation:
    noise = np.frombuffer(hashlib.shake_128(b"texgauge").digest(56 * 72 * 3), np.uint8)
    waves = np.indices((56, 72, 3)).prod(axis=0) % 97
    pixels = (40 + waves + noise.reshape(waves.shape) // 4).astype(np.uint8)
    return measure(Photo(pixels, None, {}), Framing()).sample
