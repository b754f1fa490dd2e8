"""The reference file: a ZIP of one JSON header and plain NumPy arrays, without pickles.

Format 1 has only the filters and one color, and reads images otherwise: see `Reference.as_shown`.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from texgauge import __version__, glossary
from texgauge.core.types import Array, PathName
from texgauge.core.validation import as_int, as_real, check_pixels, one_of
from texgauge.descriptors import pyramid
from texgauge.inspection import capture
from texgauge.inspection.conformal import HeldOut
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.base import Detector
from texgauge.inspection.detectors.calibrated import Calibrated, peaks
from texgauge.inspection.detectors.filters import Filters
from texgauge.inspection.detectors.registry import DETECTORS
from texgauge.inspection.faults import Fault
from texgauge.inspection.framing import PARTS, Framing, PackedMask, Rectangle
from texgauge.inspection.model import TESTS, TYPICAL, Model, Pooling
from texgauge.inspection.part_finder import POINTS, Outline
from texgauge.inspection.photos import Measured, Photo, measure
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.web import SIDES
from texgauge.io.output import atomic

FORMAT, VERSION = "texgauge reference", 2

_HEADER = "reference.json"
_LARGEST = 1 << 28  # bytes, unpacked
_DESCRIPTOR = {
    "name": "Multiscale",
    "space": "lab",
    "levels": pyramid.LEVELS,
    "local_levels": Filters.LEVELS,
    "local_filters": list(Filters.FINDS),
    "local_zones": Filters.ZONES,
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


@glossary.documented(glossary.CHECKING)
def load_reference(path: PathName, *, weights: PathName | None = None) -> Reference:
    """Read a reference file, of this version or any earlier one.

    Parameters
    ----------
    path : path
        A file that `learn`, `Reference.save` or ``texgauge learn`` wrote.

    Returns
    -------
    Reference
        It gives the scores that it gave when it was saved.

    Raises
    ------
    ValueError
        If the file is damaged, from a newer version, or would now give other scores.
    OSError
        If it cannot be opened.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> reference.save("product.ref")
    >>> tg.load_reference("product.ref").threshold == reference.threshold
    True
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                    raise ValueError("it is too large")
                reference = _parsed({name: archive.read(name) for name in archive.namelist()})
        except _RefusalError as error:
            raise ValueError(f"cannot use {path}: {error}") from None
        except Exception as error:  # damage shows as errors of all kinds
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is damaged, or is not a texgauge reference ({cause}); "
                "restore it, or make one with texgauge learn"
            ) from error
    return reference.with_weights(weights)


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
        "mask_shape": framing.mask and framing.mask.shape,
        **{name: getattr(framing, name) for name in _FRAMING},
    }
    arrays = {
        "mean": model.overall.means[0] if reference.as_shown else model.overall.means,
        "covariance": model.overall.covariance,
        "limits": model.limits,
        "features": reference.features,
        "probe": _probe(model),
    }
    for each in model.local:
        own = {"usual": each.usual, "spread": each.spread, **each.detector.learned}
        arrays |= {_folder(each.detector) + name: array for name, array in own.items()}
    if reference.held_out:
        header |= {name: getattr(framing, name) for name in ("outline", "edges", "bits")}
        header |= {"inspected": reference.inspected, "spacing": reference.spacing}
        header["detectors"] = {each.NAME: each.settings for each in model.detectors}
        arrays["pooling"] = np.hstack([model.pooling.each, model.pooling.sums])
        arrays["held_out"] = np.array(reference.held_out, float)
    members = {_HEADER: json.dumps(header, indent=1).encode()}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    return members | ({"mask.bits": framing.mask.data} if framing.mask else {})


_RATES = ("false_reject", "expected_rate", "threshold")
_COUNTS = ("images", "parts")
_LISTS = ("interval", "sensitivity", "odd", "left_out")
_FRAMING = ("part", "convex", "crop", "gray_card", "card_color")
#: What format 1 stands for, in the entries of the header that it lacks.
_FORMAT_1: dict[str, Any] = {
    "detectors": {Filters.NAME: {}},
    "outline": None,
    "edges": [],
    "bits": 16,
    "inspected": None,
    "spacing": None,
}


def _folder(detector: Detector) -> str:
    return "" if isinstance(detector, Filters) else f"{detector.NAME}/"


def _array(members: Mapping[str, bytes], name: str, *shape: int, infinite: bool = False) -> Array:
    values: Array = np.load(io.BytesIO(members[f"{name}.npy"]), allow_pickle=False)
    sound = np.isfinite(values) | (infinite & (values == np.inf))
    if values.dtype.kind != "f" or (shape and values.shape != shape) or not sound.all():
        raise ValueError(f"{name} is not {shape or 'all'} numbers")
    return values


def _parsed(members: Mapping[str, bytes]) -> Reference:
    header = json.loads(members[_HEADER])
    one_of(header["format"], "format", [FORMAT])
    if as_int(header["version"], "version") > VERSION:
        raise _RefusalError(
            f"a newer version wrote it, in format version {header['version']}, and texgauge "
            f"{__version__} reads up to {VERSION}; upgrade texgauge"
        )
    held_out = None
    if header["version"] == 1:
        header |= _FORMAT_1
    else:
        scores, parts, refused = _array(members, "held_out")
        held_out = HeldOut(scores, parts.astype(int), refused > 0)
    model = _model(header, members)
    then, now = _array(members, "probe"), _probe(model)
    same = then.shape == now.shape and np.allclose(then, now, rtol=1e-3, atol=1e-3)
    if header["descriptor"] != _DESCRIPTOR or not same:
        raise _RefusalError(
            f"it was altered, or {header['written_by']} measured images in another way, so its "
            "scores would change; learn it again from its samples"
        )
    numbers: dict[str, Any] = {n: as_real(header[n], n, 0, math.inf, strict=True) for n in _RATES}
    if spacing := header["spacing"]:
        spacing = tuple(as_real(spacing[k], "spacing", 0, strict=True) for k in (0, 1))
    low, high = map(float, header["interval"])
    return Reference(
        **numbers,
        **{name: as_int(header[name], name) for name in _COUNTS},
        interval=(low, high),
        framing=_framing(header, members),
        inspected=header["inspected"] and as_real(header["inspected"], "inspected", 0),
        spacing=spacing,
        sensitivity=tuple(Fault(*fault) for fault in header["sensitivity"]),
        odd=tuple(Remark(*remark) for remark in header["odd"]),
        left_out=tuple(Remark(*remark) for remark in header["left_out"]),
        model=model,
        ranges={
            one_of(name, "capture", capture.NAMES): [as_real(low, name), as_real(high, name)]
            for name, (low, high) in header["capture"].items()
        },
        features=_array(members, "features", header["images"], overall.FEATURES),
        held_out=held_out,
        as_shown=header["version"] == 1,
    )


def _model(header: Mapping[str, Any], members: Mapping[str, bytes]) -> Model:
    array, count, local = partial(_array, members), overall.FEATURES, []
    for name, settings in header["detectors"].items():
        detector = DETECTORS[name](**settings)
        folder = _folder(detector)
        own = (PurePosixPath(m).stem for m in members if folder and m.startswith(folder))
        learned = {name: array(folder + name) for name in own if name not in ("usual", "spread")}
        usual = array(f"{folder}usual", *detector.shape, infinite=True)
        spread = array(f"{folder}spread", *detector.shape)
        local.append(Calibrated(replace(detector, learned=learned), usual, spread))
    alone = np.array([[TYPICAL, 0, 0], [1, 1, 1]])  # which leaves the filters' statistic as it is
    pooling = alone if header["version"] == 1 else array("pooling", 2, len(local) + 2)
    return Model(
        overall.OverallModel(
            array("mean").reshape(-1, count),
            array("covariance", count, count),
            as_int(header["fitted"], "fitted"),
        ),
        tuple(local),
        Pooling(pooling[:, :-2], pooling[:, -2:]),
        array("limits", len(TESTS)),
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
    if outline := header["outline"]:
        points = np.array(outline[0], float).reshape(POINTS, 2).tolist()
        outline = Outline(tuple(map(tuple, points)), as_real(outline[1], "outline", 0))
    edges = tuple(one_of(side, "edges", SIDES) for side in header["edges"])
    if bool(edges) != (part == "web"):
        raise ValueError("only a web has edges, and it has at least one")
    crop, bits = Rectangle.of(header["crop"], "crop"), as_int(header["bits"], "bits", 8, 16)
    return Framing(part, mask, crop, card, color, bool(header["convex"]), outline, edges, bits)


def _probe(model: Model) -> Array:
    """What this code and this model make of one fixed image: any change of method shows here.

    The network is left out, so that a reference opens without it; its weights have their hash.
    """
    measured, found, excesses = _probe_image(), [], model.pooling.typical.copy()
    for at, each in enumerate(model.local):
        if not each.detector.SLOW:
            own = peaks(each.detector, each.detector.scan(measured.scene))
            found.append(np.nan_to_num(own).sum(axis=2).ravel())
            excesses[at] = each.excess(own[None])[0]
    features = measured.sample.features
    scores = *model.global_scores(features), model.local_scores(excesses)
    return np.concatenate([features, *found, scores])


@cache
def _probe_image() -> Measured:
    noise = np.frombuffer(hashlib.shake_128(b"texgauge").digest(56 * 72 * 3), np.uint8)
    waves = np.indices((56, 72, 3)).prod(axis=0) % 97
    pixels = (40 + waves + noise.reshape(waves.shape) // 4).astype(np.uint8)
    return measure(Photo(pixels, None, {}), Framing())
